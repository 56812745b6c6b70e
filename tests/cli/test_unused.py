"""An option that would change nothing is refused, or gets a note."""

import mne
import numpy as np
import pytest
import soundfile

from neurill.sources import open_runs


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    samples = np.random.default_rng(0).normal(size=(3, 3000))
    samples[2] = np.arange(3000) % 70 == 9
    info = mne.create_info(["Cz", "Pz", "STI"], 100, ["eeg", "eeg", "stim"])
    mne.io.RawArray(samples, info, verbose="error").save("a_raw.fif", verbose="error")
    np.save("x.npy", samples[0])
    soundfile.write("a.wav", np.zeros(30 * 8000), 8000)
    for name, heading in [("open", "onset"), ("stated", "onset_s"), ("counted", "sample")]:
        (tmp_path / f"{name}.csv").write_text(f"{heading},label\n2,a\n9,a\n20,b\n")


@pytest.mark.parametrize(
    ("stimulus", "options", "unused"),
    [
        ("a_raw.fif", {"sfreq": 250, "triggers": "idle=0"}, ["`sfreq`"]),
        (
            "a_raw.fif",
            {"sfreq": 100, "decimal": ",", "encoding": "latin1"},
            ["`decimal`", "`encoding`"],
        ),
        (
            "x.npy",
            {"sfreq": 100, "triggers": "idle=0", "time_unit": "s"},
            ["`time_unit`", "`triggers`"],
        ),
        ("open.csv", {"sfreq": 250, "time_unit": "ms", "decimal": "."}, ["`sfreq`"]),
        ("open.csv", {"sfreq": 250, "time_unit": "samples", "encoding": "latin1"}, []),
        ("stated.csv", {"time_unit": "ms"}, ["`time_unit`"]),
        ("stated.csv", {"allow_maxshield": True}, ["`allow_maxshield`"]),
        ("counted.csv", {"sfreq": 250}, []),
    ],
)
def test_options_for_reading_that_no_file_needs_get_a_note(stimulus, options, unused):
    (run,) = open_runs("a_raw.fif", stimulus, **options)
    assert [note.split()[0] for note in run.notes if "has no effect" in note] == unused


def test_the_commands_show_that_note(neurill):
    for command in (["info"], ["fit", "--dry-run", "--response"]):
        assert "--sfreq has no effect" in neurill(*command, "a_raw.fif", "--sfreq", 250)["notes"][0]
    neurill("fit", "--response", "a_raw.fif", "--permutations", 200)
    assert "--permutations has no effect" in neurill.stderr
    for gap, ignored in [(0.1, True), (2, False)]:
        notes = neurill("fit", "--dry-run", "--response", "a_raw.fif", "--gap", gap)["notes"]
        assert ("--gap" in str(notes)) == ignored


@pytest.mark.parametrize(
    "line",
    [
        "fit --n-bands 4",
        "fit --stimulus a.wav --n-bands 4",
        "fit --stimulus a.wav --labels 1",
        "fit --features rate --labels 1",
        "fit --reference average,Cz",
        "fit --alpha 3 --per-target",
        "fit --stimulus a_raw.fif:Pz --channels Cz,Pz",
        "replay --no-gui --window 5",
    ],
)
def test_options_that_the_pipeline_has_no_use_for_are_refused(neurill, line):
    command, *words = line.split()
    last = [word for word in words if word.startswith("--")][-1]
    assert last in neurill(command, "--response", "a_raw.fif", *words, fails=True)


@pytest.mark.parametrize("option", ["--montage=x", "--triggers=auto", "--encoding=latin1"])
def test_live_refuses_them_before_it_waits(neurill, option):
    refusal = neurill("live", "--no-gui", "--response", ".", option, fails=True)
    assert option.split("=")[0] in refusal
