"""The commands that fit a model. Their imports wait, so that --help is instant."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from .options import Analysis, Inputs, LiveInputs, Online, Output

if TYPE_CHECKING:
    from ..sources.runs import Run


def fit(*, inputs: Inputs | None = None, analysis: Analysis | None = None) -> None:
    """Fit a model to recordings, as fast as possible and in bounded memory."""
    from . import batch

    inputs, analysis = inputs or Inputs(), analysis or Analysis()
    _check_output(inputs, analysis.output)
    runs = inputs.open()
    batch.deliver(batch.fit_runs(batch.start_engine(runs, analysis), runs), analysis.output)


def replay(
    recording: Path | None = None,
    /,
    *,
    speed: str = "1",
    inputs: Inputs | None = None,
    online: Online | None = None,
    analysis: Analysis | None = None,
) -> None:
    """Predict, score and learn from recordings, paced as they were made.

    Args:
        recording: A live run to repeat exactly. With other inputs or another pipeline, or for any
            other recording, this is short for --response.
        speed: Times real time, or `max`.
    """
    from ..sources.recorded import can_be_rerun
    from . import batch
    from .attachments import attachments
    from .pacing import Pacer, parse_speed
    from .replay import replay_runs, rerun

    inputs, online, analysis = inputs or Inputs(), online or Online(), analysis or Analysis()
    changed = inputs != Inputs(sounds=inputs.sounds) or analysis.shapes_the_pipeline
    changed |= online != Online(outlet=online.outlet, no_gui=online.no_gui)
    if recording:
        inputs = replace(inputs, response=[str(recording), *inputs.response])
    _check_output(inputs, analysis.output)
    pacer, attach = Pacer(parse_speed(speed)), attachments(online)
    if recording and not changed and can_be_rerun(recording, with_sounds=bool(inputs.sounds)):
        result = rerun(recording, speed=pacer, attach=attach, sounds=inputs.sounds, status=True)
    else:
        runs, online = _open_with_talkers(inputs, online)
        result = replay_runs(runs, analysis, online, pacer, attach)
    batch.deliver(result, analysis.output)


def live(
    *,
    inputs: LiveInputs | None = None,
    online: Online | None = None,
    analysis: Analysis | None = None,
) -> None:
    """Record LSL streams, and predict, score and learn as they arrive.

    Without --out, the recording gets a dated name in the present folder.
    """
    from .attachments import attachments
    from .live import live

    online = online or Online()
    live(inputs or LiveInputs(), analysis or Analysis(), online, attachments(online))


def demo(
    kind: Literal["meg", "attention"] = "meg",
    *,
    duration: float = 120.0,
    seed: int = 0,
    speed: str = "4",
    online: Online | None = None,
    analysis: Analysis | None = None,
) -> None:
    """Replay a seeded simulation with a planted response.

    Args:
        kind: What to simulate: MEG of a listener, or EEG of one who switches between two talkers.
        duration: Its length in seconds.
        seed: The seed of its stimulus and noise.
        speed: Times real time, or `max`.
    """
    from . import batch
    from .attachments import attachments
    from .pacing import Pacer, parse_speed
    from .replay import replay_runs

    online, analysis = online or Online(), analysis or Analysis()
    batch.check_output(analysis.output)
    pacer, preparation, model = Pacer(parse_speed(speed)), analysis.preparation, analysis.model
    shaped = preparation.pipeline is not None or online.saved is not None
    if kind == "attention":
        from ..sources.cocktail import CUED, TALKERS, simulate_cocktail

        run = simulate_cocktail(duration, seed=seed).run
        online.talkers, online.attended = online.talkers or [*TALKERS], online.attended or CUED
        if not shaped and model.tmin is None and model.tmax is None:
            model.tmin, model.tmax = 0.0, 0.25
    else:
        from ..sources.simulation import simulate_meg

        run = simulate_meg(duration, seed=seed).run
        if not shaped and not preparation.features:
            preparation.features = ["filterbank"]
    batch.deliver(replay_runs([run], analysis, online, pacer, attachments(online)), analysis.output)


def _check_output(inputs: Inputs, output: Output) -> None:
    from ..sources.opening import split_spec
    from . import batch

    paths = [split_spec(spec)[0].resolve() for spec in [*inputs.response, *inputs.stimulus]]
    if output.out and output.out.resolve() in paths:
        raise ValueError(f"{output.out} is an input, which the result would replace. Change --out.")
    batch.check_output(output)


def _open_with_talkers(inputs: Inputs, online: Online) -> "tuple[list[Run], Online]":
    """A talker that is a file is placed like the stimulus, and goes by the file's name."""
    from ..engine.pipeline import STIMULUS
    from ..sources.opening import split_spec

    named = [*online.talkers, *filter(None, [online.attended])]
    files = {spec: Path(spec).name for spec in named if split_spec(spec)[0].exists()}
    if len(set(files.values())) < len(files):
        raise ValueError("Talkers go by the names of their files, which must differ.")
    runs = replace(inputs, stimulus=inputs.stimulus or [*files][:1]).open()
    for spec, role in files.items():
        for run, other in zip(runs, replace(inputs, stimulus=[spec]).open(), strict=True):
            run.sources[role], run.names = other.sources[STIMULUS], run.names | {role: role}
    talkers = [files.get(spec, spec) for spec in online.talkers]
    attended = files.get(online.attended or "", online.attended)
    return runs, replace(online, talkers=talkers, attended=attended)
