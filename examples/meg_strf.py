"""STRFs of MEG to multitone scenes, from the sound and the raw recording to the figures.

    python examples/meg_strf.py FOLDER [--quick] [--ridge]

Everything is simulated: for each tone density, four repeats of 50 s in 157 sensors and 3
references, with environmental, sensor and brain noise. The planted response follows the onsets.
"""

import argparse
import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.base import clone

from neurill import calibrated
from neurill.engine import Boosting, Choices, Encoder, analysis, default_pipeline
from neurill.engine.analysis.prediction import PredictivePower
from neurill.engine.denoising import DENOISERS, VirtualSensors, denoising_stages
from neurill.engine.frontend import Frontend
from neurill.engine.stages import Pick, Resample
from neurill.sources.runs import common_streams
from neurill.sources.simulations.meg import Simulation, simulate_meg

SFREQ = 100
FEATURES = ("filterbank-onsets", "filterbank")


@dataclass
class Condition:
    truth: Simulation
    density: float
    field: np.ndarray
    onsets: np.ndarray
    envelopes: np.ndarray
    average: np.ndarray
    power: PredictivePower

    @property
    def strf(self):
        return self.power.model.coef_[0]


def analyse(truth, density, model):
    """Denoise down to one virtual sensor, cut out the repeats, and fit their average."""
    streams = common_streams([truth.run])
    steps = [name for name in DENOISERS if name != "ica"]
    stages = denoising_stages(steps, streams["response"], [Pick(), Resample(SFREQ)])
    stages = calibrated(stages, [truth.run])
    pipeline = default_pipeline(streams, Choices(features=FEATURES))
    front = Frontend(replace(pipeline, response=stages), streams)
    chunks = [c for piece in truth.run.deliveries(front.inputs) for c in front.push(*piece)]
    rows = np.full((round(truth.run.duration * SFREQ) + 1, 21), np.nan)  # DSS's own time stays NaN
    for chunk in chunks + front.flush():
        rows[np.rint(chunk.times * SFREQ).astype(int)] = chunk.data
    n_times = round(len(truth.scene.sound) / truth.scene.sfreq * SFREQ)
    repeats = np.array([rows[round(onset * SFREQ) :][:n_times] for onset in truth.onsets])

    [sensors] = [stage for stage in stages if isinstance(stage, VirtualSensors)]
    field = sensors.to_evoked(streams["response"]).data[:, 0]
    sign = np.sign(field @ truth.field)  # a component's sign is arbitrary
    response, (onsets, envelopes) = sign * repeats[..., 0], np.split(repeats[0, :, 1:], 2, axis=1)
    power = analysis.predictive_power(model, onsets, response)
    return Condition(truth, density, sign * field, onsets, envelopes, response.mean(axis=0), power)


def draw_strf(axes, times, strf, frequencies, title):
    limit = np.abs(strf).max()
    axes.pcolormesh(1000 * times, range(len(strf)), strf, cmap="RdBu_r", vmin=-limit, vmax=limit)
    axes.set_yticks(range(0, len(strf), 3), [f"{f:.0f}" for f in frequencies[::3]])
    axes.set(xlabel="Lag (ms)", ylabel="Frequency (Hz)", title=title, xlim=(-100, 350))


def power_figure(conditions):
    figure = Figure(figsize=(13, 3.8), layout="constrained")
    trace, bounds, bend = figure.subplots(1, 3, width_ratios=[1.6, 1, 1])
    first, seconds = conditions[0], np.arange(len(conditions[0].average)) / SFREQ
    shown = slice(-5 * SFREQ, None)
    trace.plot(seconds[shown], first.average[shown], color="0.6", label="measured")
    trace.plot(seconds[shown], first.power.prediction[shown], color="C3", label="held out")
    trace.set(xlabel="Time (s)", ylabel="Virtual sensor", title="Response and prediction")
    noise, limits = np.ravel([c.power.noise for c in conditions]), {}
    for name, colour in [("training", "C0"), ("validated", "C3")]:
        power = [getattr(c.power, name) for c in conditions]
        line = limits[name] = analysis.extrapolate(noise, power)
        bounds.plot(noise, power, "o", color=colour, label=name)
        bounds.axline((0, line.limit), slope=line.slope, color=colour, lw=1)
        bounds.plot([0, 0], line.interval, color=colour, lw=5, alpha=0.4)
    bounds.set(xlabel="Noise / signal power", ylabel="Predictive power", title="Noise-free limit")
    curved = analysis.static_nonlinearity(first.power.model, first.onsets, first.average)
    bend.plot(first.power.prediction, first.average, ".", color="0.6", ms=2)
    bend.plot(*curved.curves[0].linspace(), color="C3")
    title = f"Held-out R² {curved.linear[0]:.3f}; quadratic {curved.nonlinear[0]:.3f}"
    bend.set(xlabel="Linear prediction", ylabel="Response", title=title)
    trace.legend(), bounds.legend()
    return figure, {name: [line.limit, *line.interval] for name, line in limits.items()}


def strf_figure(conditions):
    figure = Figure(figsize=(13, 7), layout="constrained")
    (planted, fitted, other), (latency, trfs, field) = figure.subplots(2, 3)
    first, times = conditions[0], conditions[0].power.model.times_
    truth, frequencies = first.truth, first.truth.scene.frequencies
    amplitudes = truth.scene.amplitudes[:, None]  # so that weights are per tone, not per pascal
    kernel = amplitudes * [np.interp(times, truth.times, band, left=0) for band in truth.kernel]
    strfs = [amplitudes * c.strf for c in conditions]
    strf = np.mean([s / np.linalg.norm(s) for s in strfs], axis=0)
    draw_strf(planted, times, kernel, frequencies, "Planted")
    draw_strf(fitted, times, strf, frequencies, "From onsets, mean over densities")
    by_envelope = clone(first.power.model)
    by_envelope.partial_fit(first.envelopes, first.average)
    draw_strf(other, times, amplitudes * by_envelope.coef_[0], frequencies, "From envelopes")

    found = analysis.find_peaks(strf, times)["100"].latency
    latency.semilogx(frequencies, 1000 * truth.latencies, color="0.6", label="planted")
    latency.semilogx(frequencies, 1000 * found, "o", color="C3", label="fitted")
    latency.set_xticks(frequencies[::3], [f"{f:.0f}" for f in frequencies[::3]])
    latency.minorticks_off()
    latency.set(xlabel="Frequency (Hz)", ylabel="Latency (ms)", title="The 100 ms component")
    for condition, own in zip(conditions, strfs, strict=True):
        trf = analysis.collapse(own)
        trfs.plot(1000 * times, trf / np.abs(trf).max(), label=f"{condition.density} tones/s")
    lags, evoked = analysis.evoked_average(
        first.average, truth.scene.tones.onsets, SFREQ, tmax=0.35
    )
    trfs.plot(1000 * lags, evoked / np.abs(evoked).max(), "k:", label="evoked,\nfilter delay in")
    trfs.set(xlabel="Lag (ms)", ylabel="Scaled to the peak", title="TRFs")
    latency.legend(), trfs.legend(fontsize="x-small", loc="lower left")
    x, y, z = np.transpose(truth.run.response.stream.positions[: len(first.field)])
    spread, limit = np.arctan2(np.hypot(x, y), z) / np.hypot(x, y), np.abs(first.field).max() * 1e15
    levels = np.linspace(-limit, limit, 16)
    drawn = field.tricontourf(x * spread, y * spread, 1e15 * first.field, levels, cmap="RdBu_r")
    figure.colorbar(drawn, label="fT", format="%.0f")
    field.set(title="Field of the virtual sensor", aspect="equal")
    field.set_axis_off()

    valid = np.isfinite(first.average)
    delays = analysis.delay(first.onsets[valid], first.envelopes[valid], SFREQ)
    return figure, {
        "strf_r": np.corrcoef(strf.ravel(), kernel.ravel())[0, 1],
        "field_r": np.corrcoef(first.field, truth.field)[0, 1],
        "worst_latency_error": np.abs(found - truth.latencies).max(),
        "envelope_delay": np.median(delays),
    }


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="where the figures go")
    parser.add_argument("--quick", action="store_true", help="fewer, shorter, smaller recordings")
    parser.add_argument("--ridge", action="store_true", help="adaptive ridge in place of boosting")
    options = parser.parse_args(arguments)
    solver = None if options.ridge else Boosting(basis=0.07, selective_stopping=True)
    model = Encoder(-0.1, 0.35, SFREQ, solver=solver)
    size = {"duration": 50, "n_channels": 157, "sfreq": 1000}
    if options.quick:
        size = {"duration": 25, "n_channels": 40, "sfreq": 250, "audio_sfreq": 8000}
    room = {"repeats": 4, "n_references": 3, "environment": 10, "follows": "onsets"}
    conditions = []
    # Each band needs tones in every training set, which a short, sparse scene lacks.
    for seed, density in enumerate((5, 7, 10) if options.quick else (2, 4, 6, 8, 10)):
        truth = simulate_meg(**size, **room, density=density, sensor_noise=1 + seed, seed=seed)
        conditions.append(analyse(truth, density, model))
    options.folder.mkdir(parents=True, exist_ok=True)
    summary = {}
    for name, draw in [("power", power_figure), ("strf", strf_figure)]:
        figure, numbers = draw(conditions)
        figure.savefig(options.folder / f"{name}.png", dpi=100)
        summary |= numbers
    print(json.dumps(summary, indent=2))
    return summary


if __name__ == "__main__":
    main()
