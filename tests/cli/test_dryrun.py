import nibabel
import numpy as np
import pytest
import soundfile

from neurill.sources.base import Signal

RNG = np.random.default_rng(0)


@pytest.fixture
def speech(tmp_path):
    np.savez(tmp_path / "écoute 1.npz", eeg=RNG.standard_normal((6000, 4)), sfreq=200)
    soundfile.write(tmp_path / "le récit.wav", RNG.uniform(-0.5, 0.5, 8000 * 28), 8000)
    files = "--response", tmp_path / "écoute 1.npz", "--stimulus", tmp_path / "le récit.wav"
    return "fit", *files, "--stimulus-start", 5


@pytest.fixture
def story(tmp_path):
    image = nibabel.Nifti1Image(RNG.normal(100, 1, (7, 7, 6, 150)).astype("f4"), np.eye(4))
    image.header.set_zooms((1, 1, 1, 2))
    image.header.set_xyzt_units("mm", "sec")
    image.to_filename(tmp_path / "bold.nii")
    rows = [f"{onset:.2f},w{RNG.integers(50)}" for onset in np.sort(RNG.uniform(0, 290, 500))]
    (tmp_path / "words.csv").write_text("\n".join(["onset,word", *rows]))
    vectors = [f"w{i} " + " ".join(map(str, RNG.standard_normal(3))) for i in range(50)]
    (tmp_path / "vectors.txt").write_text("\n".join(vectors))
    return "fit", "--response", tmp_path / "bold.nii", "--stimulus", tmp_path / "words.csv"


def test_a_dry_run_describes_without_reading_or_writing(neurill, speech, tmp_path, monkeypatch):
    pending = [Signal]
    for kind in pending:
        pending += kind.__subclasses__()
        monkeypatch.setattr(kind, "read", lambda *_: pytest.fail("samples were read"))
    options = "--dry-run", "--out", tmp_path / "r.zarr"
    facts = neurill(*speech, *options)
    [run] = facts["runs"]
    assert run["overlap"] == 25 and [s["sfreq"] for s in run["streams"].values()] == [200, 8000]
    assert [facts[key] for key in ("n_channels", "n_features", "n_lags")] == [4, 1, 61]
    assert 0 < facts["lookahead"] < 1 and not (tmp_path / "r.zarr").exists()
    assert all(word in neurill.stderr for word in ("le récit.wav", "Resample", "look-ahead", "MB"))
    larger = neurill(*speech, *options, "--features", "spectrogram", "--denoise", "channels")
    assert larger["memory"] > 10 * facts["memory"]


@pytest.mark.parametrize(
    ("inputs", "options"),
    [
        ("speech", "--features envelope onsets --reference average --band 2 0 --tmax 0.2"),
        ("speech", "--backward --solver boosting --denoise channels sns --tmax 0.1"),
        ("story", "--embeddings vectors.txt --dummies 2 --regress-rate"),
    ],
)
def test_the_written_pipeline_gives_the_same_fit(
    neurill, request, tmp_path, monkeypatch, inputs, options
):
    monkeypatch.chdir(tmp_path)
    command, path = request.getfixturevalue(inputs), tmp_path / "à relire.toml"
    neurill(*command, *options.split(), "--dry-run", "--write-pipeline", path)
    assert neurill(*command, "--pipeline", path) == neurill(*command, *options.split())
    assert "add --overwrite" in neurill(*command, "--write-pipeline", path, fails=True)


PIPELINE = """\
# sfreq = 64 suits this type = "EEG"
[[response]]
type = "Pick"

[[response]]
type = "Resample"
sfreq = 64

[[features]]
name = "envelope"
stages = [
    { type = "Envelope" },
    { type = "PowerLaw" },
]

[model]
type = "Encoder"
solver = { type = "Ridge", criterion = "balanced" }
"""


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        (
            "\nsfreq",
            "\nsfrq",
            "line 7: response[2].sfrq is no setting of Resample. Did you mean 'sfreq'",
        ),
        ("= 64\n", '= "fast"\n', "line 7: response[2].sfreq cannot be 'fast'"),
        ("\nsfreq = 64", "", "line 6: response[2].sfreq is missing"),
        (
            "PowerLaw",
            "Powerlow",
            "line 13: features[1].stages[2].type cannot be 'Powerlow'. Did you mean 'PowerLaw'",
        ),
        ("[model]", "[modle]", "line 16: modle is no setting of Pipeline. Did you mean 'model'"),
        (
            "balanced",
            "balance",
            "line 18: model.solver.criterion cannot be 'balance'. Did you mean 'balanced'",
        ),
        ('"Pick"', "Pick", "line 3"),
    ],
)
def test_a_mistake_gets_its_line_before_any_file_is_opened(
    neurill, tmp_path, right, wrong, message
):
    (path := tmp_path / "study.toml").write_text(PIPELINE.replace(right, wrong), newline="\r\n")
    assert message in neurill("fit", "--response", "absent.fif", "--pipeline", path, fails=True)
