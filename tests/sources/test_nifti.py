import gzip
import json
import tracemalloc

import nibabel as nib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from neurill.engine.fmri import Mask
from neurill.sinks.maps import write_map
from neurill.sources.base import ReadOptions
from neurill.sources.formats.gifti import read_gifti
from neurill.sources.nifti import read_nifti, read_volume
from neurill.sources.runs import Run
from neurill.sources.tables.confounds import add_confounds, read_confounds

AFFINE = np.array([[-2.0, 0, 0, 10], [0, 3, 0, -20], [0, 0, 4, 5], [0, 0, 0, 1]])
DATA = np.random.default_rng(0).standard_normal((5, 4, 3, 6)).astype("f4")


def save(folder, step=2, unit="sec", data=DATA, **sidecar):
    image = nib.Nifti1Image(data, AFFINE)
    image.header["pixdim"][4] = step
    image.header.set_xyzt_units("mm", unit)
    image.to_filename(path := folder / "sub-01_task-a_bold.nii.gz")
    if sidecar:
        (folder / "sub-01_task-a_bold.json").write_text(json.dumps(sidecar))
    return path


def bold(path, sfreq=None):
    return read_nifti(path, ReadOptions(sfreq)).streams["bold"][0]


@pytest.mark.parametrize("header", [(2, "sec"), (2000, "msec"), (2, "unknown")])
def test_each_voxel_is_a_channel_at_the_headers_rate(tmp_path, header):
    signal = bold(save(tmp_path, *header))
    assert signal.stream.sfreq == 0.5
    rows = np.vstack([chunk.data for chunk in signal.chunks(4)])
    assert_array_equal(rows.T, DATA[*signal.stream.voxels.T])


@pytest.mark.parametrize(
    ("step", "unit", "sidecar", "message"),
    [
        (2000, "sec", {}, "2000 s in its header"),
        (0, "sec", {}, "no TR"),
        (1, "unknown", {}, "no TR"),
        (2, "sec", {"RepetitionTime": 1.5}, "2 s in its header and 1.5 s in its sidecar"),
    ],
)
def test_a_doubtful_tr_must_be_settled(tmp_path, step, unit, sidecar, message):
    path = save(tmp_path, step, unit, **sidecar)
    with pytest.raises(ValueError, match=f"{message}.*`tr"):
        bold(path)
    assert bold(path, 0.5).stream.sfreq == 0.5


def test_sidecars_are_inherited_and_give_the_start_time(tmp_path):
    (func := tmp_path / "sub-01" / "func").mkdir(parents=True)
    (tmp_path / "dataset_description.json").write_text("{}")
    (tmp_path / "task-a_bold.json").write_text('{"RepetitionTime": 2, "SliceTiming": [0, 1, 0.5]}')
    (tmp_path / "task-b_bold.json").write_text('{"RepetitionTime": 3}')
    assert bold(save(func, 0)).stream.grid.slice_times == (0, 1, 0.5)
    stream = bold(save(func, 0, StartTime=1, SliceTimingCorrected=True)).stream
    assert (stream.sfreq, stream.start_time, stream.grid.slice_times) == (0.5, 1, ())


def test_gzip_is_inflated_once_in_flat_memory(tmp_path, monkeypatch):
    data = np.random.default_rng(0).integers(100, size=(12, 12, 12, 1000), dtype="i2")
    signal, inflated, read = bold(save(tmp_path, data=data)), [0], gzip._GzipReader.read

    def counted(self, size=-1):
        inflated[0] += len(block := read(self, size))
        return block

    monkeypatch.setattr(gzip._GzipReader, "read", counted)
    tracemalloc.start()
    total = sum(int(chunk.data.sum()) for chunk in signal.chunks(10))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert total == data.sum()
    assert data.nbytes <= inflated[0] < 1.1 * data.nbytes and peak < data.nbytes / 4


def test_a_cut_file_is_named(tmp_path):
    path = save(tmp_path, data=np.tile(DATA, 50) + np.arange(300, dtype="f4"))
    path.write_bytes(path.read_bytes()[:-2000])
    with pytest.raises(ValueError, match=r"Cannot read .*bold\.nii\.gz"):
        list(bold(path).chunks())


def test_a_map_through_a_reoriented_mask_peaks_at_the_true_place(tmp_path):
    data, mask = DATA.copy(), np.zeros(DATA.shape[:3], "u1")
    data[1, 2, 0], mask[:2, 1:, :2], data[4, 3, 2] = 100, 1, np.nan
    nib.as_closest_canonical(nib.Nifti1Image(mask, AFFINE)).to_filename(tmp_path / "mask.nii")
    signal = bold(save(tmp_path, data=data))
    assert signal.stream.bads == ("v4_3_2",)
    signal = signal.pick(Mask.of(read_volume(tmp_path / "mask.nii")).indices(signal.stream))
    write_map(out := tmp_path / "r.nii.gz", signal.stream, signal.read(0, 1)[0])
    image = nib.load(out)
    assert_array_equal(image.get_fdata() != 0, mask)
    peak = np.unravel_index(image.get_fdata().argmax(), image.shape)
    assert_allclose(image.affine @ [*peak, 1], [8, -14, 5, 1])
    with pytest.raises(FileExistsError):
        write_map(out, signal.stream, signal.read(0, 1)[0])


def test_real_runs_equal_nilearns(data):
    masking = pytest.importorskip("nilearn.masking")
    path, mask = data / "haxby" / "run-01_bold.nii.gz", data / "haxby" / "mask.nii.gz"
    signal = bold(path)
    signal = signal.pick(Mask.of(read_volume(mask)).indices(signal.stream))
    order = np.lexsort(signal.stream.voxels.T[::-1])
    assert signal.stream.sfreq == 0.4
    assert_array_equal(signal.read(0, 121)[:, order], masking.apply_mask(path, mask))


def test_surfaces_are_read_and_written(tmp_path):
    rows = DATA.reshape(-1, 6).T.copy()
    arrays = [nib.gifti.GiftiDataArray(row, meta={"TimeStep": "2000"}) for row in rows]
    meta = nib.gifti.GiftiMetaData(AnatomicalStructurePrimary="CortexLeft")
    nib.GiftiImage(meta=meta, darrays=arrays).to_filename(path := tmp_path / "a_bold.func.gii")
    signal = read_gifti(path, ReadOptions()).streams["bold"][0]
    assert signal.stream.sfreq == 0.5
    assert_array_equal(signal.read(0, 6), rows)
    write_map(tmp_path / "r.func.gii", signal.stream.pick([41, 7]), [1, 2])
    image = nib.load(tmp_path / "r.func.gii")
    assert image.meta == meta and image.agg_data()[[41, 7, 8]].tolist() == [1, 2, 0]


def test_confounds_are_chosen_by_strategy_and_must_fit_their_run(tmp_path):
    lines = ["trans_x\ttrans_x_derivative1\tcsf\tdvars", "0\tn/a\t5\tn/a"]
    lines += [f"{i}\t1\t6\t{'n/a' if i == 3 else 2}" for i in range(1, 6)]
    (path := tmp_path / "confounds.tsv").write_text("\n".join(lines))
    assert read_confounds(path, 0.5).stream.ch_names == ("trans_x",)
    run = Run({"response": bold(save(tmp_path))})
    add_confounds([run], [path], ["motion24", "csf", "outliers"])
    assert run.sources["confounds"].read(0, 2).tolist() == [[0, 1, 5], [1, 1, 6]]
    for name, message in [("dvars", "line 5"), ("moton", "no columns for 'moton'")]:
        with pytest.raises(ValueError, match=message):
            read_confounds(path, 0.5, [name])
    path.write_text("\n".join(lines[:-1]))
    with pytest.raises(ValueError, match="5 rows, but its run has 6"):
        add_confounds([run], [path])


def test_volume_timing_gives_the_true_times_or_a_refusal(tmp_path):
    stream = bold(save(tmp_path, VolumeTiming=[3, 8, 13, 18, 23, 28])).stream
    assert (stream.sfreq, stream.start_time) == (0.2, 3)
    with pytest.raises(ValueError, match=r"VolumeTiming.* 1 to 9 s apart"):
        bold(save(tmp_path, VolumeTiming=[0, 1, 10, 11, 20, 21]))
