"""No command, and no flag, costs a recording or a finished output."""

import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

import nibabel
import numpy as np
import pytest
import zarr
from nibabel import cifti2

from neurill.cli.main import main
from neurill.engine.geometry import Grid
from neurill.engine.streams import Stream
from neurill.engine.timing.batches import Batch
from neurill.sinks import save_result, write_map, write_report, write_scores
from neurill.sinks.live.recorder import Recorder
from neurill.sources import load_result, open_recording

FORMAT1 = Path(__file__).parents[1] / "stores" / "format1"
FIT = "fit --response x.npz --tmin 0 --tmax 0.1"
WRITERS = [
    FIT,
    f"{FIT} --dry-run",
    "replay x.npz --speed max --no-gui",
    "demo --no-gui",
    "live --response lsl:EEG --no-gui",
    "live --response lsl:EEG --classify --no-gui",
    "categories --response x.npz",
    "words x.npz --embeddings x.npz",
    "import x.npz",
]
GRID = Grid((2, 2, 2), np.eye(4))
VOXELS = Stream("bold", 1, GRID.names(), grid=GRID)


def save(path, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=600)
    np.savez(path, stimulus=x, eeg=np.roll(x, 1)[:, None] + rng.normal(size=(600, 2)), sfreq=20)


def contents(folder="."):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


def run(command):
    return main(command.split())


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "pylsl", None)  # live is refused before it looks for streams
    save("x.npz", 0)


@pytest.fixture
def refused(neurill):
    """The message of a command that fails, and changes nothing."""

    def check(command):
        before = contents()
        message = neurill(*command.split(), fails=True)
        assert contents() == before
        return message

    return check


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    folder = tmp_path_factory.mktemp("result")
    shutil.unpack_archive(FORMAT1 / "encoder.zarr.zip", folder)
    return load_result(folder)


@pytest.mark.parametrize("name", ["live", "scan", "recording", "stamped"])
def test_no_command_replaces_a_recording_of_the_first_release(refused, name, result):
    shutil.unpack_archive(FORMAT1 / f"{name}.zarr.zip", "rec.zarr")
    for command in [*(f"{writer} --out" for writer in WRITERS), f"{FIT} --cleaned"]:
        assert "holds a recording" in refused(f"{command} rec.zarr --overwrite")
    assert "--overwrite" not in refused(f"{FIT} --out rec.zarr")
    with pytest.raises(FileExistsError, match="holds a recording"):
        save_result(result, "rec.zarr", overwrite=True)


def test_no_detour_leads_to_a_recording(refused, result):
    shutil.unpack_archive(FORMAT1 / "scan.zarr.zip", "day/sub-x.zarr")
    Path("link.zarr").symlink_to("day/sub-x.zarr")
    zarr.create_group("theirs.zarr", zarr_format=2)
    save_result(result, "result.zarr")
    shutil.copytree("result.zarr", "added.zarr")
    zarr.open_group("added.zarr")["raw"] = np.ones(3)
    shutil.copy("x.npz", "result.zarr/result")
    for out, cause in [
        ("link.zarr", "holds a recording"),
        ("day", "not a neurill store"),
        ("theirs.zarr", "not a neurill store"),
        ("theirs.zarr/new.zarr", "inside the store"),
        ("link.zarr/start", "inside the store"),
        ("day/sub-x.zarr/streams/new/a.zarr", "inside the store"),
        ("result.zarr", "holds result/x.npz"),
        ("added.zarr", "holds raw"),
        ("x" * 300, "name too long"),
    ]:
        assert cause in refused(f"{FIT} --out {out} --overwrite")
        assert "--overwrite" not in refused(f"{FIT} --out {out}")
    assert "holds a recording" in refused("fit --response {subject}.npz --out day --overwrite")
    assert "inside the store" in refused("live --response day --maps link.zarr/r.nii --no-gui")
    assert "inside the store" in refused("report link.zarr --out link.zarr/a.html")
    for command in ("categories --response", "import"):
        assert "is an input" in refused(f"{command} link.zarr --out link.zarr --overwrite")


def test_a_screenshot_never_replaces_a_folder(refused, result):
    pytest.importorskip("PySide6")
    shutil.unpack_archive(FORMAT1 / "live.zarr.zip", "rec.png")
    save_result(result, "result.zarr")
    assert "Cannot write rec.png" in refused("view result.zarr --screenshot rec.png")


def test_every_other_store_of_the_first_release_is_replaced(result):
    for archive in FORMAT1.glob("*.zarr.zip"):
        shutil.unpack_archive(archive, path := archive.stem)
        if zarr.open(path).attrs["kind"] != "recording":
            save_result(result, path, overwrite=True)
            assert [*zarr.open(path)] == ["result"]


def test_a_live_run_that_got_no_sample_is_replaced(result):
    shutil.unpack_archive(FORMAT1 / "scan.zarr.zip", "rec.zarr")
    for array in [*Path("rec.zarr").glob("streams/*/*/")]:
        shutil.rmtree(array)
    save_result(result, "rec.zarr", overwrite=True)
    assert sorted(path.name for path in Path("rec.zarr").iterdir()) == ["result", "zarr.json"]


def test_an_import_gives_way_only_to_the_same_samples(refused):
    Path("a.csv").write_text("onset,label\n1,a\n2,b\n")
    assert not run("import x.npz a.csv --out rec.zarr")
    Path("a.csv").write_text("onset,label\n1,a\n3,b\n")
    assert not run("import x.npz a.csv --out rec.zarr --overwrite")
    assert open_recording("rec.zarr").streams["events"][0].events.onsets.tolist() == [1, 3]
    assert "lacks" in refused("import x.npz --out rec.zarr --overwrite")
    arrays = dict(np.load("x.npz"))
    arrays["eeg"][300, 1] += 1
    np.savez("x.npz", **arrays)
    assert "lacks" in refused("import x.npz a.csv --out rec.zarr --overwrite")


def test_a_cleaned_response_gives_way_only_to_its_own_runs(refused):
    assert not run(f"{FIT} --cleaned c.zarr")
    assert not run(f"{FIT} --cleaned c.zarr --overwrite --channels eeg0")
    assert open_recording("c.zarr").streams["signal"][0].stream.ch_names == ("eeg0",)
    save("x.npz", 1)
    for command in (FIT, f"{FIT} --dry-run", "replay x.npz --no-gui"):
        assert "other runs" in refused(f"{command} --out r.zarr --cleaned c.zarr --overwrite")


def test_a_cleaned_response_of_the_first_release_gives_way_to_the_same_samples(refused):
    def cleaned_without_digests():
        assert not run(f"{FIT} --cleaned c.zarr --overwrite")
        del zarr.open_group("c.zarr").attrs["originals"]

    cleaned_without_digests()
    cleaned_without_digests()
    save("x.npz", 1)
    assert "lacks" in refused(f"{FIT} --cleaned c.zarr --overwrite")


def test_a_store_that_is_being_written_is_left_alone(neurill):
    stream = Stream("EEG", 10, ("Cz",))
    with Recorder("rec.zarr", {"response": stream}) as recorder:
        for command in WRITERS:
            message = neurill(*command.split(), "--out", "rec.zarr", "--overwrite", fails=True)
            assert "is being written" in message
        recorder.write(Batch("EEG", np.ones((5, 1)), np.arange(5) / 10))
    assert open_recording("rec.zarr").streams["EEG"][0].n_times == 5
    assert sorted(path.name for path in Path().iterdir()) == ["rec.zarr", "x.npz"]


def test_tables_and_maps_replace_their_like_and_no_recording(result):
    Path("eeg.csv").write_text("time,Cz\n0,1\n0.1,2\n")
    for name, shape in [("bold.nii.gz", (2, 2, 2, 5)), ("T1.nii", (2, 2, 2))]:
        nibabel.Nifti1Image(np.ones(shape, "i2"), np.eye(4)).to_filename(name)
    Path("titled.csv").write_text("Session 1\n\ntime,Cz\n0,1\n")
    Path("long.csv").write_text("subject,channel,time,value\n1,Cz,0,1\n")
    Path("link.csv").symlink_to("x.npz")
    axes = cifti2.SeriesAxis(0, 2, 3), cifti2.BrainModelAxis.from_mask([1, 1], "cortex_left")
    cifti2.Cifti2Image(np.ones((3, 2), "f4"), axes).to_filename("a.dtseries.nii")
    before = contents()
    for name in ("eeg.csv", "titled.csv", "long.csv", "link.csv"):
        with pytest.raises((FileExistsError, ValueError), match="Choose another name\\."):
            write_scores(result, name, overwrite=True)
    for name in ("bold.nii.gz", "T1.nii", "a.dtseries.nii"):
        with pytest.raises(FileExistsError, match="never replaced"):
            write_map(name, VOXELS, np.zeros(8), overwrite=True)
    assert contents() == before

    unsigned = nibabel.Nifti1Image(np.ones((2, 2, 2), "f4"), np.eye(4))
    unsigned.header.set_xyzt_units("mm")
    unsigned.to_filename("r.nii")
    for value in (2, 3):
        write_map("r.nii", VOXELS, np.full((8, 2), value), overwrite=True)
        write_scores(result, "r.tsv", overwrite=True)
    assert (nibabel.load("r.nii").get_fdata() == 3).all()


def test_a_place_without_room_is_found_before_the_work(refused, monkeypatch):
    for command in WRITERS:
        assert "Cannot write x.npz/a.zarr" in refused(f"{command} --out x.npz/a.zarr")
    Path("a.html").mkdir()
    assert "a.html exists" in refused("demo --no-gui --duration 20 --out a.zarr --overwrite")
    usage = shutil.disk_usage(".")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=10**5))
    for command in WRITERS:
        assert "0.10 MB free" in refused(f"{command} --out new/a.zarr")
    np.savez("x.npz", stimulus=np.ones((600, 20)), eeg=np.ones((600, 500)), sfreq=20)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=5 * 10**5))
    for command in (FIT, f"{FIT} --dry-run", "import x.npz"):
        assert "0.50 MB free" in refused(f"{command} --out new/a.zarr")


@contextmanager
def files_limited_to(n_bytes):
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (n_bytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_disk_that_fills_leaves_each_earlier_output_whole(result, monkeypatch):
    writers = {
        "a.html": lambda path: write_report(result, path, sections=[], overwrite=True),
        "a.csv": lambda path: write_scores(result, path, overwrite=True),
        "a.nii": lambda path: write_map(path, VOXELS, np.ones(8), overwrite=True),
        "a.zarr": lambda path: save_result(result, path, overwrite=True),
    }
    for name, write in writers.items():
        write(name)
    before = contents()
    monkeypatch.setattr("neurill.sinks.protection._BLOCK_BYTES", 1)  # it fills after the check
    for name, write in writers.items():
        with pytest.raises(OSError, match=f"Cannot write .*{name}"), files_limited_to(100):
            write(name)
    assert contents() == before
