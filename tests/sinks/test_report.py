import csv
import html
import re
import subprocess
import sys
from base64 import b64decode
from dataclasses import replace
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
import raw
from numpy.testing import assert_allclose

from neurill import sinks
from neurill.engine.models.estimators import Decoder, Encoder
from neurill.engine.models.solvers.boosting import Boosting
from neurill.engine.models.solvers.ridge import Ridge
from neurill.engine.pipeline import Pipeline
from neurill.engine.results.result import Result
from neurill.engine.run import Engine
from neurill.engine.stages import IIRFilter
from neurill.engine.streams import Chunk, Stream
from neurill.sinks.terminal.summary import verdict
from neurill.sources.simulations.meg import helmet
from neurill.workflows.report import report

NAMES = ("<b>x</b>", "$x$", "[red]", "=1+1", "M0", "M1", "M2", "M3")
BANDS = ("100 Hz", "200 Hz", "400 Hz", "800 Hz")


def signals():
    """The first channel follows the second band by 2 µV after 100 ms; the last band is faint."""
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((3000, 4)) * [1, 1, 1, 1e-4], rng.standard_normal((3000, 8))
    y[:, 0] *= 5
    y[5:, 0] += 2 * x[:-5, 1]
    y[:, 7] = 0
    return x, y * np.repeat([1e-6, 1e-13], 4)


def fitted(model, **options):
    kinds, units = ("eeg",) * 4 + ("mag",) * 4, ("V",) * 4 + ("T",) * 4
    brain = Stream("B", 50, NAMES, kinds, units, positions=(None,) * 4 + (*helmet(4),))
    streams = {"response": brain, "stimulus": Stream("S", 50, BANDS)}
    engine = Engine(Pipeline(model, **options), streams)
    engine.run(
        zip(("stimulus", "response"), (Chunk.regular(a, 50) for a in signals()), strict=True)
    )
    return engine.result()


@pytest.fixture(scope="module")
def result():
    return fitted(Encoder(0, 0.2, solver=Ridge(1e-3)))


def test_kernels_are_drawn_in_the_units_of_each_channel_type(result):
    eeg, meg = sinks.plot_kernels(result).axes
    lags, weights = eeg.lines[0].get_data()
    assert lags[weights.argmax()] == 100
    assert weights.max() == pytest.approx(2, abs=0.3)
    assert ("µV" in eeg.get_ylabel(), "fT" in meg.get_ylabel()) == (True, True)


def test_a_faint_band_does_not_drown_the_strf(result):
    axes = sinks.plot_strf(result).axes[0]
    image = np.abs(axes.collections[0].get_array())
    assert np.unravel_index(image.argmax(), image.shape) == (1, 5)
    assert [label.get_text() for label in axes.get_yticklabels()] == ["100", "200", "400", "800"]


def test_channels_get_a_map_only_where_positions_are_known(result):
    eeg, _, meg, _ = sinks.plot_maps(result).axes
    assert (len(eeg.images), len(meg.images)) == (0, 1)
    assert eeg.patches[0].get_width() == result.scores.r[0]


def test_a_small_prediction_is_enlarged_and_says_so(result):
    axes = sinks.plot_prediction(result, channels=["<b>x</b>"], start=10, duration=20).axes[1]
    measured, predicted = (line.get_ydata() for line in axes.lines)
    assert_allclose(measured, 1e6 * signals()[1][500:1500, 0], atol=1e-4)
    assert axes.get_legend().get_texts()[1].get_text() == "predicted × 2"
    assert predicted.std() == pytest.approx(2 * result.trace.predictions[500:1500, 0].std() * 1e6)
    with pytest.raises(ValueError, match="excerpt"):
        sinks.plot_prediction(result, start=100)


def test_the_report_stands_alone_and_shows_names_as_typed(result, tmp_path):
    settings = dict(dict.items(matplotlib.rcParams))
    runs = [{"response": "/home/jane/a.fif"}]
    sinks.save_result(replace(result, notes=["<script>"], runs=runs), tmp_path / "a.b.zarr")
    report(tmp_path / "a.b.zarr", scores=tmp_path / "scores.csv")
    page = (tmp_path / "a.b.html").read_text("utf-8")
    assert not re.search(r'<script|<b>|jane|(src|href)="(?!data:|#)', page)
    assert all(html.escape(name) in page for name in (*NAMES, "<script>", "a.fif"))
    images = [ElementTree.fromstring(b64decode(s)) for s in re.findall('base64,(.*?)"', page)]
    assert set(NAMES[:4]) <= {text for image in images for text in image.itertext()}
    assert dict(dict.items(matplotlib.rcParams)) == settings
    with pytest.raises(FileExistsError):
        report(tmp_path / "a.b.zarr")


@pytest.mark.parametrize(("suffix", "delimiter"), [("csv", ","), ("tsv", "\t")])
def test_the_table_of_scores_holds_no_formula(result, tmp_path, suffix, delimiter):
    sinks.write_scores(result, path := tmp_path / f"scores.{suffix}")
    rows = [*csv.DictReader(path.read_text("utf-8-sig").splitlines(), delimiter=delimiter)]
    assert [row["channel"] for row in rows[:4]] == ["<b>x</b>", "$x$", "[red]", "'=1+1"]
    assert (float(rows[0]["r"]), rows[7]["r"]) == (result.scores.r[0], "")


def test_a_high_r_that_chance_explains_is_too_early_and_points_to_the_timing(result):
    scores = replace(result.scores, r=np.full(8, 0.3), p=np.full(8, 0.4))
    early = replace(result, fit=replace(result.fit, scores=scores))
    assert early.headline == "Too early to tell" and "stimulus's timing" in verdict(early)
    assert result.headline == "Response found" and "timing" not in verdict(result)


def test_the_methods_follow_the_pipeline(result):
    other = fitted(Encoder(0, 0.1, solver=Boosting(0.01), cv=4), filters=[IIRFilter(None, 8)])
    first, second = map(sinks.methods_paragraph, (result, other))
    for phrase in ("ridge", "penalty of 0.001", "0 to 200 ms", "5-fold"):
        assert phrase in first
        assert phrase not in second
    for phrase in ("boosting (L2 error, step 0.01)", "low-pass filtered at 8 Hz", "4-fold"):
        assert phrase in second
        assert phrase not in first


def test_a_decoder_fitted_on_arrays_has_patterns_but_no_excerpt(tmp_path):
    x, y = signals()
    model = Decoder(0, 0.2, 50).fit(y[:, :4], x[:, 1])
    sinks.write_report(model, tmp_path / "model.html")
    page = (tmp_path / "model.html").read_text("utf-8")
    assert ("Patterns" in page, "Reconstruction" in page) == (True, False)
    assert_allclose(sinks.plot_kernels(model).axes[0].lines[0].get_ydata(), model.patterns_[0, 0])
    with pytest.raises(ValueError, match="keeps none"):
        sinks.plot_prediction(Result.of(model))


def test_reading_a_result_imports_nothing_heavy(result, tmp_path):
    sinks.save_result(result, tmp_path / "r.zarr")
    code = (
        "import sys; from neurill.sources.store.results import load_result;"
        "load_result(sys.argv[1]).summary();"
        "print({'sklearn', 'numba', 'mne', 'scipy.stats', 'matplotlib'} & set(sys.modules))"
    )
    output = subprocess.check_output([sys.executable, "-c", code, tmp_path / "r.zarr"], text=True)
    assert output.strip() == "set()"


@pytest.fixture(scope="module")
def raw_result():
    """Five labels, one that occurs once, a movement and a pop."""
    rng = np.random.default_rng(0)
    times = raw.onsets(rng, 60)
    y = 10 * raw.evoked(times, 6000, 100) * raw.field(4) + 5 * raw.slow_noise(rng, 6000, 4)
    y[2000:2200] += 300 * raw.slow_noise(rng, 200, 4)
    y[4000:4010, 2] += 900
    labels = ["start", *rng.choice(list("abcde"), len(times) - 1)]
    return raw.fitted(raw.run_of(1e-6 * y, raw.events(times, labels), 100, unit="V"))


def test_every_label_but_a_rare_one_is_drawn_with_its_band(raw_result):
    axes = sinks.plot_kernels(raw_result, channel="c0").axes
    assert sorted(own.get_title("left") for own in axes) == [f"EEG: {name}" for name in "abcde"]
    feature = raw_result.stimulus.ch_names.index(axes[0].get_title("left")[-1])
    top = raw_result.kernels[0, feature] + 1.96 * raw_result.kernel_errors[0, feature]
    assert axes[0].collections[1].get_paths()[0].vertices[:, 1].max() == pytest.approx(
        1e6 * top.max()
    )


def test_six_predictors_are_all_in_the_image():
    x = {name: np.random.default_rng(i).normal(size=(2000, 4)) for i, name in enumerate("abcdef")}
    model = Encoder(0, 0.1, 50, solver=Ridge(1.0)).fit(x, x["a"])
    assert len([axes for axes in sinks.plot_strf(model).axes if axes.get_title("left")]) == 6


def test_the_report_says_what_was_left_out(raw_result, tmp_path):
    sinks.write_report(raw_result, tmp_path / "a.html")
    page, quality = (tmp_path / "a.html").read_text(encoding="utf-8"), raw_result.trace.quality
    # The 2 s of movement, with margins of at most 0.4 s before it and 0.8 s after it.
    assert 2 < quality.artefact_seconds < 3.2 and f"c2 ({quality.masked_seconds[2]:.1f} s)" in page
    assert f"{quality.artefact_seconds:.1f} s in all channels, and" in page
    shaded = sinks.plot_prediction(raw_result, start=18, duration=6).axes[-1].collections[0]
    assert_allclose(
        np.ptp(shaded.get_paths()[0].vertices[:, 0]), quality.artefact_seconds, atol=0.1
    )
