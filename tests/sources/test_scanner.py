import io
import shutil
import threading
import time
import uuid
from pathlib import Path

import nibabel as nib
import numpy as np
import pydicom
import pytest
from loopback import lsl, until
from numpy.testing import assert_allclose, assert_array_equal

from neurill.engine.fmri import Trim
from neurill.engine.frontend import Frontend
from neurill.engine.geometry import Grid
from neurill.engine.models.estimators import Encoder
from neurill.engine.pipeline import Pipeline
from neurill.engine.streams import Chunk, Events, Stream
from neurill.sinks.live.outlet import Outlet
from neurill.sinks.live.scanner import copied_volumes, export, next_series, nifti_volumes
from neurill.sources.base import EventList, ReadOptions
from neurill.sources.formats.arrays import ArraySignal
from neurill.sources.formats.scanner import read_scanner_folder
from neurill.sources.formats.series import Folder
from neurill.sources.live.scanning import ScannerAcquisition
from neurill.sources.live.stimulus_file import on_scan_clock, with_stimulus
from neurill.sources.nifti import read_volume

GRID = Grid((4, 3, 2), np.diag([-2, 2, 3, 1]), (0, 1))
BOLD = Stream("bold", 0.5, GRID.names(), grid=GRID, start_time=1)
ROWS = np.arange(6 * 24, dtype="f4").reshape(6, 24)


def only(folder):
    (signal,), *others = read_scanner_folder(folder, ReadOptions()).streams.values()
    assert not others
    return signal


def mosaic(data, number, series=13):
    """A real file with other numbers and a patient; its first pixel says which volume it is."""
    file = pydicom.dcmread(data / "dicom" / "mosaic" / "001_000013_000001.dcm")
    file.InstanceNumber, file.SeriesNumber, file.SeriesInstanceUID = number, series, f"1.{series}"
    file.PatientName = file.PatientID = "Lovelace"
    file.PixelData = np.uint16(number).tobytes() + file.PixelData[2:]
    file.save_as(buffer := io.BytesIO())
    return buffer.getvalue()


def chunks(deliveries):
    return [d[1] for d in deliveries if d and isinstance(d[1], Chunk)]


@pytest.mark.parametrize(
    ("kind", "shape", "tr"), [("mosaic", (6, 64, 64, 27), 1.5), ("enhanced", (4, 64, 64, 33), 1)]
)
def test_real_series_are_read_and_played(data, tmp_path, kind, shape, tr):
    signal, waits = only(data / "dicom" / kind), []
    grid = signal.stream.grid
    assert (signal.n_times, *grid.shape) == shape and signal.stream.sfreq == 1 / tr
    assert len(grid.slice_times) == shape[-1] and 0.8 * tr < max(grid.slice_times) < tr
    assert nib.aff2axcodes(grid.matrix)[:2] == ("P", "L")
    export(copied_volumes(signal.files(), 1), tmp_path, tr, clock=float, sleep=waits.append)
    assert_allclose(waits, tr * np.arange(1, shape[0] + 1))
    assert_array_equal(only(tmp_path).read(0, 9), signal.read(0, 9))
    assert next_series(tmp_path) == 2


def test_classic_slices_form_the_same_volumes(data, tmp_path):
    volume = read_volume(data / "dicom" / "mosaic")
    file = pydicom.dcmread(data / "dicom" / "mosaic" / "001_000013_000001.dcm")
    file.remove_private_tags()
    file.ImageType, file.Rows, file.Columns = ["ORIGINAL", "PRIMARY"], 64, 64
    for i, (t, k) in enumerate((t, k) for t in range(3) for k in (12, 10, 11)):
        place = np.diag([-1, -1, 1, 1]) @ volume.affine @ [0, 0, k, 1]
        file.InstanceNumber, file.ImagePositionPatient = i + 1, place[:3].round(4).tolist()
        file.PixelData = (volume.data[:, :, k] + t).astype("u2").tobytes()
        file.save_as(tmp_path / f"i{i}")
    (tmp_path / "i8").unlink()
    signal = only(tmp_path)
    assert_array_equal(signal.read(0, 9), volume.data[:, :, 10:13].ravel("F") + np.c_[0, 1].T)
    assert_allclose(
        signal.stream.grid.matrix @ [5, 6, 2, 1], volume.affine @ [5, 6, 12, 1], atol=0.01
    )


def test_par_rec_pairs_are_volumes(tmp_path):
    whole = Path(nib.__file__).parent / "tests" / "data" / "phantom_EPI_asc_CLEAR_2_1.PAR"
    expected, lines = nib.load(whole).get_fdata(), whole.read_text().splitlines()
    rows = [line for line in lines if line.strip()[:1].isdigit()]
    head = [
        line.replace(":   3", ":   1") if "dynamics" in line else line
        for line in lines
        if line not in rows
    ]
    pixels = np.fromfile(whole.with_suffix(".REC"), "u2").reshape(3, -1)
    for t in range(3):
        (tmp_path / f"Dump-{t:04}.par").write_text("\n".join(head + rows[:9]))
        pixels[t].tofile(tmp_path / f"Dump-{t:04}.rec")
    signal = only(tmp_path)
    assert (signal.stream.sfreq, signal.stream.start_time) == (0.5, 0)
    assert_allclose(signal.read(0, 3), expected.T.reshape(3, -1), rtol=1e-6)


def test_a_file_written_in_pieces_is_taken_once_and_whole(data, tmp_path):
    content, folder = mosaic(data, 1), Folder(tmp_path)
    for end in (900, len(content) // 2, len(content)):
        assert not folder.series
        (tmp_path / "1.dcm").write_bytes(content[:end])
        for _ in range(3):
            folder.poll()
    assert [(list(s.volumes), s.n_repeats) for s in folder.series] == [([1], 0)]


def test_series_are_told_apart_and_ordered_without_naming_the_patient(data, tmp_path):
    (folder := tmp_path / "Lovelace").mkdir()
    for name, number in [*((n, n) for n in (2, 3, 5, 6, 7, 8, 9, 10)), ("again", 5)]:
        (folder / f"Lovelace{name}.dcm").write_bytes(mosaic(data, number))
    for number in (1, 4):
        (folder / f"b{number}.dcm").write_bytes(mosaic(data, number, 14))
    (folder / "Lovelace.cut").write_bytes(mosaic(data, 4)[:-10])
    recording = read_scanner_folder(folder, ReadOptions())
    signal = recording.streams["13"][0]
    assert sorted(recording.streams) == ["13", "14"] and signal.stream.start_time == 1.5
    expected = [2, 3, np.nan, 5, 6, 7, 8, 9, 10]
    assert_array_equal(signal.read(0, 9)[:, 0], expected)
    with ScannerAcquisition(folder, series=13) as live:
        live.stop()
        got = chunks(live.deliveries(live.streams))
    assert [(1.5 * (c.data[0, 0] - 2)) for c in got] == pytest.approx([c.times[0] for c in got])
    assert sum(map(len, got)) == 8 and live.status()["response"].n_lost == 1
    for notes in (" ".join(recording.notes), " ".join(live.notes())):
        assert "lacks volume 4;" in notes and "repeats 1" in notes
        assert "Lovelace" not in notes + str(signal.stream.to_dict())
    with pytest.raises(ValueError, match="series 13") as error:
        read_volume(folder)
    assert "Lovelace" not in str(error.value)


def test_an_old_series_is_not_mistaken_for_the_scan(data, tmp_path):
    shutil.copytree(data / "dicom" / "enhanced", tmp_path / "old")
    with pytest.MonkeyPatch.context() as patch, pytest.raises(TimeoutError, match="series 7 "):
        patch.setattr("neurill.sources.live.scanning._RECENT", 0)
        ScannerAcquisition(tmp_path, timeout=0.1)


def test_the_trigger_puts_volumes_and_markers_on_one_clock(tmp_path):
    name = uuid.uuid4().hex
    outlet = Outlet(lsl, Stream(name, 0, (), kind="events"))
    export(nifti_volumes(BOLD, [Chunk.regular(-ROWS, 0.5)], 1), tmp_path, 0)

    def scan():
        until(lambda: outlet.has_consumers)
        time.sleep(1)
        stamps = lsl.local_clock() + np.array([-60, 0, 2, 3.5, 4])
        outlet.mark(["5", "5", "5", "word", "5"], stamps)
        time.sleep(0.3)
        export(nifti_volumes(BOLD, [Chunk.regular(ROWS, 0.5)], 2), tmp_path, 2, speed=50)

    (scanner := threading.Thread(target=scan)).start()
    with ScannerAcquisition(tmp_path, markers=name, timeout=20) as live:
        got = [d for d in live.deliveries(live.streams, duration=12) if d]
    scanner.join()
    assert_array_equal(np.vstack([c.data for c in chunks(got)]), ROWS)
    assert_allclose(np.hstack([c.times for c in chunks(got)]), 2 * np.arange(6), atol=1e-6)
    events = [piece for _, piece in got if isinstance(piece, Events) and len(piece)]
    assert [e.labels for e in events] == [["word"]]
    assert events[0].onsets == pytest.approx([2.5], abs=0.01)
    assert live.streams["response"].grid.slice_times == (0, 1)


def test_the_markers_beside_a_scan_may_have_a_role_of_their_own(tmp_path):
    outlet = Outlet(lsl, Stream(name := uuid.uuid4().hex, 0, (), kind="events"))

    def scan():
        until(lambda: outlet.has_consumers)
        time.sleep(1)
        outlet.mark(["5", "word"], lsl.local_clock() + np.array([0, 3.5]))
        time.sleep(0.3)
        export(nifti_volumes(BOLD, [Chunk.regular(ROWS, 0.5)], 1), tmp_path, 2, speed=50)

    (scanner := threading.Thread(target=scan)).start()
    with ScannerAcquisition(tmp_path, markers=name, role="words", timeout=20) as live:
        got = [d for d in live.deliveries(live.streams, duration=12) if d]
        assert [*live.streams] == [*live.status()] == ["response", "words"]
    scanner.join()
    [(role, events)] = [(r, piece) for r, piece in got if isinstance(piece, Events) and len(piece)]
    assert (role, events.labels) == ("words", ["word"])
    assert events.onsets == pytest.approx([2.5], abs=0.01)


@pytest.mark.parametrize(("dummies", "seconds"), [(0, [1, 3, 5, 7, 9, 11]), (4, [5, 7, 9, 11])])
def test_a_stimulus_file_is_sampled_when_each_volume_was(tmp_path, dummies, seconds):
    export(nifti_volumes(BOLD, [Chunk.regular(ROWS, 0.5)], 1), tmp_path, 0)
    clock = ArraySignal(np.arange(-40.0, 60), Stream("clock", 1, ("seconds",)))
    with ScannerAcquisition(tmp_path) as live:
        streams = live.streams | {"stimulus": clock.stream}
        front = Frontend(Pipeline(Encoder(2, 8), response=[Trim(dummies, 0)]), streams)
        placed = on_scan_clock(clock, streams["response"], -40)
        pieces = with_stimulus(live.deliveries(front.inputs, duration=12), placed, clock.stream)
        rows = [row for piece in filter(None, pieces) for row in front.push(*piece)]
    assert_allclose([row.data[0, -1] for row in rows], seconds, atol=1e-3)


def test_words_from_a_file_come_once_and_before_their_volumes():
    words = EventList.named("words", Events(np.array([0.5, 2, 40]), np.zeros(3), [*"abc"]))
    volumes = [("response", Chunk.regular(ROWS[:1], 0.5, start=i)) for i in range(20)]
    heard, until = [], -np.inf
    for _, piece in with_stimulus(volumes, on_scan_clock(words, BOLD), words.stream):
        if isinstance(piece, Events):
            heard, until = [*heard, *piece.onsets], piece.until
        else:
            assert until > piece.times[0] + 8
    assert heard == [-0.5, 1, 39]
