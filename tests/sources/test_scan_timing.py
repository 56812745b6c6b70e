"""When the volumes and slices of DICOM series were acquired."""

import gzip
import itertools

import numpy as np
import pydicom
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pydicom.dataset import Dataset, FileMetaDataset

from neurill.sources.live.scanning import ScannerAcquisition
from neurill.sources.opening import open_recording, select

GE = {"Manufacturer": "GE MEDICAL SYSTEMS", "AcquisitionTime": "120000"}


def clock(seconds):
    minutes, seconds = divmod(round(seconds, 4) % 86_400, 60)
    return f"{minutes // 60:02.0f}{minutes % 60:02.0f}{seconds:07.4f}"


def save_slice(folder, number, height, private=(), value=0, **tags):
    file = Dataset()
    file.file_meta = FileMetaDataset()
    file.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
    usual = {
        **{"SOPClassUID": pydicom.uid.MRImageStorage, "SOPInstanceUID": f"1.2.{number}"},
        **{"SeriesInstanceUID": "1.2", "SeriesNumber": 5, "InstanceNumber": number},
        **{"ImageType": ["ORIGINAL", "PRIMARY"], "Modality": "MR", "Manufacturer": "SIEMENS"},
        **{"ImageOrientationPatient": [1, 0, 0, 0, 1, 0], "PixelSpacing": [2, 2]},
        **{"ImagePositionPatient": [0, 0, 3 * height], "SliceThickness": 3, "RepetitionTime": 2000},
        **{"Rows": 4, "Columns": 4, "SamplesPerPixel": 1, "PixelRepresentation": 0},
        **{"BitsAllocated": 16, "BitsStored": 16, "PhotometricInterpretation": "MONOCHROME2"},
        "PixelData": np.full(16, value, "u2").tobytes(),
    }
    file.update(usual | tags)
    for entry in private:
        file.add_new(*entry)
    file.save_as(folder / f"{number:04}.dcm", enforce_file_format=True)


def stream_of(folder, **options):
    (signal,), recording = select(folder, role="response", **options)
    return signal.stream, " ".join(recording.notes)


@pytest.mark.parametrize("kind", ["mosaic", "enhanced"])
def test_echoes_are_series_of_their_own_without_gaps(data, tmp_path, kind):
    file = pydicom.dcmread(min((data / "dicom" / kind).glob("*.dcm")))
    for volume, echo in itertools.product((1, 2, 3), (1, 2)):
        file.InstanceNumber, file.AcquisitionNumber = 2 * (volume - 1) + echo, volume
        if kind == "mosaic":
            file.EchoNumbers = echo
        else:
            file.PerFrameFunctionalGroupsSequence[0].MREchoSequence[0].EffectiveEchoTime = 15 * echo
        file.PixelData = np.full(len(file.PixelData) // 2, 10 * echo + volume, "u2").tobytes()
        file.save_as(tmp_path / f"{file.InstanceNumber}.dcm")
    recording = open_recording(tmp_path)
    for echo in (1, 2):
        label = file.SeriesNumber + 1000 * (echo - 1)
        (signal,) = recording.streams[str(label)]
        assert_array_equal(signal.read(0, 9)[:, 0], 10 * echo + np.arange(1, 4))
        assert (signal.stream.start_time, recording.notes) == (0, [])
    with ScannerAcquisition(tmp_path, series=label) as live:
        live.stop()
        times = [t for d in live.deliveries(live.streams) if d and d[1] for t in d[1].times]
    assert_allclose(times, np.arange(3) / signal.stream.sfreq)


def test_the_slices_of_echoes_form_their_volumes(tmp_path):
    for i, (volume, echo, height) in enumerate(np.ndindex(3, 2, 2)):
        tags = {"AcquisitionNumber": volume + 1, "EchoNumbers": echo + 1}
        save_slice(tmp_path, i + 1, height, value=10 * echo + volume, **tags)
    streams = open_recording(tmp_path).streams
    assert_array_equal(streams["5"][0].read(0, 9)[:, 0], [0, 1, 2])
    assert_array_equal(streams["1005"][0].read(0, 9)[:, -1], [10, 11, 12])


def save_volumes(folder, times, **tags):
    for i, (time, height) in enumerate(itertools.product(times, range(2))):
        save_slice(folder, i + 1, height, AcquisitionTime=clock(time), **tags)


@pytest.mark.parametrize(
    ("stated", "times", "tr"),
    [
        (55, 86_397 + 2.2 * np.arange(5), 2.2),
        (55, [100, 102.2025], 2.2),
        (55, [100, 101, 102], 1),
        (2000, 100 + 2.5 * np.arange(5), 2.5),
        (2000, [100, 102.0025, 104, 106.0025], 2),
        (1500, [100, 101, 103, 104, 106], 1.5),
        (2000, [100] * 4, 2),
    ],
    ids=["shots", "two volumes", "a second", "pauses", "rounded", "whole seconds", "anonymised"],
)
def test_the_tr_is_checked_against_the_acquisition_times(tmp_path, stated, times, tr):
    save_volumes(tmp_path, times, RepetitionTime=stated)
    stream, notes = stream_of(tmp_path)
    assert stream.sfreq == pytest.approx(1 / tr)
    assert ("apart" in notes) == (stated != 1000 * tr)


@pytest.mark.parametrize("times", [[100] * 4, [100.5, 102.5, 106.5, 108.5]])
def test_a_shots_tr_that_no_even_times_replace_must_be_settled(tmp_path, times):
    save_volumes(tmp_path, times, RepetitionTime=55, MRAcquisitionType="3D")
    with pytest.raises(ValueError, match="`tr"):
        stream_of(tmp_path)
    assert stream_of(tmp_path, sfreq=0.5)[0].sfreq == 0.5


@pytest.mark.parametrize("start", [86_399.2, 86_397.2])
def test_slice_times_run_on_past_midnight(tmp_path, start):
    for i, (volume, height) in enumerate(np.ndindex(2, 4)):
        time = start + 2 * volume + [1, 0, 1.5, 0.5][height]
        save_slice(tmp_path, i + 1, height, AcquisitionTime=clock(time))
    assert_allclose(stream_of(tmp_path)[0].grid.slice_times, [1, 0, 1.5, 0.5])


@pytest.mark.parametrize("source", ["trigger", "timer", "old timer"])
def test_ge_slices_are_timed_by_their_own_tags(tmp_path, source):
    times = np.array([0, 1, 0.5, 1.5])
    for i, (volume, height) in enumerate(np.ndindex(2, 4)):
        timer = (
            (times[height] + 2) * (1e4 if source == "old timer" else 1) if volume else height / 9
        )
        own = {"private": [((0x21, 0x105E), "DS", f"{timer:g}")]}
        if source == "trigger":
            own = {"TriggerTime": 40 + 1e3 * (times[height] + 2 * volume)}
        save_slice(tmp_path, i + 1, height, **GE, **own)
    assert_allclose(stream_of(tmp_path)[0].grid.slice_times, times)


def save_ge(folder, n, order, bands, version, *, down=False, delay=0.0):
    protocol = f'PSEQ "EPI"\nSLICEORDER "{order}"\nMBACCEL "{bands}"\nNOSLC "{n}"\nIOPT "FMRI"\n'
    block = gzip.compress(protocol.encode())
    private = [((0x25, 0x101B), "OB", len(block).to_bytes(4, "little") + block)]
    private += [((0x43, 0x107C), "FL", delay)]
    for i, (_, k) in enumerate(np.ndindex(2, n)):
        versions = ["27", "LX", f"MR Software release:{version}_1831.a"]
        save_slice(folder, i + 1, -k if down else k, private, **GE, SoftwareVersions=versions)


@pytest.mark.parametrize(
    ("settings", "options", "excitations"),
    [
        ((4, 0, 1, "DV26.0_R01"), {}, [0, 1, 2, 3]),
        ((5, 1, 1, "DV26.0_R01"), {"delay": 0.055}, [0, 3, 1, 4, 2]),
        ((4, 1, 1, "DV26.0_R01"), {"down": True}, [3, 1, 2, 0]),
        ((8, 1, 2, "RX27.0_R02"), {}, [0, 3, 1, 4, 2, 0, 3, 1]),
        ((8, 1, 2, "DV28.0_R02"), {}, [0, 3, 1, 2] * 2),
    ],
)
def test_ge_slices_are_timed_by_their_protocol(tmp_path, settings, options, excitations):
    """The expected times are those that dcm2niix 1.0.20260724 gives for these files."""
    save_ge(tmp_path, *settings, **options)
    stream, _ = stream_of(tmp_path)
    assert_allclose(stream.grid.slice_times, 2 * np.divide(excitations, max(excitations) + 1))
    assert stream.sfreq == pytest.approx(1 / (2 + options.get("delay", 0)))


@pytest.mark.parametrize("tag", [True, False])
def test_an_old_mosaic_is_timed_by_its_tag_or_its_protocol(data, tmp_path, tag):
    true = np.array(stream_of(data / "dicom" / "mosaic")[0].grid.slice_times)
    file = pydicom.dcmread(min((data / "dicom" / "mosaic").glob("*.dcm")))
    header = file[0x29, 0x1010]
    header.value = header.value.replace(b"MosaicRefAcqTimes", b"SomethingElseHere")
    if tag:  # which passes midnight
        file.add_new((0x19, 0x1029), "FD", ((1e3 * true[::-1] - 700) % 86_400_000).tolist())
    file.save_as(tmp_path / "1.dcm")
    found = stream_of(tmp_path)[0].grid.slice_times
    assert_allclose(found, true[::-1] if tag else true, atol=1e-4 if tag else 0.025)
