"""Every reader and exporter on a simulated file and on one ten times as large, beside a peer.

Reading includes every sample. Times are CPU seconds, the best of three, with the file in the
page cache. Words on the command line choose the rows whose names hold them.
"""

import csv
import gc
import logging
import shutil
import struct
import sys
import tempfile
import time
import warnings
from collections import deque
from functools import cache, partial
from pathlib import Path

import mne
import nibabel
import numpy as np
import pandas as pd
import pydicom
import pyxdf
import soundfile
import zarr
from gensim.models import KeyedVectors
from praatio.textgrid import openTextgrid
from pymatreader import read_mat
from scipy.io import savemat

from neurill.engine.geometry import Grid
from neurill.engine.models.fit import Fit
from neurill.engine.models.kernel import LaggedWeights
from neurill.engine.models.lags import Lags
from neurill.engine.models.scores import Scores
from neurill.engine.results.result import Result
from neurill.engine.streams import Chunk, Stream
from neurill.sinks import save_result, write_map, write_scores
from neurill.sinks.store.writing import StreamWriter, create_store
from neurill.sources import Signal, load_result, open_recording, read_embeddings, read_ratings

from .harness import heading, row

INFO = mne.create_info(64, 500, "eeg", verbose="error")
VOLUME = 40, 40, 30


@cache
def samples(n, width):
    return np.random.default_rng(0).normal(size=(n, width)).round(4)


def words(n):
    return [f"word{i}" for i in range(n)]


def events(path, n, **style):
    columns = {"onset": np.arange(n) / 4, "duration": 0.2, "word": words(n)}
    table = pd.DataFrame(columns | {"surprisal": samples(n, 1)[:, 0]})
    (table.to_excel if path.suffix == ".xlsx" else table.to_csv)(path, index=False, **style)


def signal(path, n):
    table = pd.DataFrame(samples(n, 16), np.arange(n) / 256).add_prefix("E")
    table.to_csv(path, index_label="time")


def wide(path, n):
    np.savetxt(path, samples(100, n), "%.4f")


def ratings(path, n):
    pd.DataFrame({"word": words(n), "rating": samples(n, 1)[:, 0]}).to_csv(path, index=False)


def vectors(path, n):
    lines = [" ".join(map(str, vector)) for vector in samples(100, 300)]
    path.write_text("".join(f"word{i} {lines[i % 100]}\n" for i in range(n)))


def binary_vectors(path, n):
    vector = samples(100, 300)[0].astype("<f4").tobytes()
    path.write_bytes(b"%d 300\n" % n + b"".join(b"word%d %b\n" % (i, vector) for i in range(n)))


def textgrid(path, n):
    head = 'File type = "ooTextFile"\nObject class = "TextGrid"\n\n'
    head += f'xmin = 0\nxmax = {n}\ntiers? <exists>\nsize = 1\nitem []:\n item [1]:\n class = "'
    head += f'IntervalTier"\n name = "words"\n xmin = 0\n xmax = {n}\n intervals: size = {n}\n'
    entry = ' intervals [{1}]:\n  xmin = {0}\n  xmax = {1}\n  text = "word{0}"\n'
    path.write_text(head + "".join(entry.format(i, i + 1) for i in range(n)))


def cnd(path, n):
    trials = np.empty((1, n), object)
    trials[0] = [samples(5000, 64)] * n
    savemat(path, {"eeg": {"data": trials, "fs": 128, "dataType": "EEG"}}, do_compression=True)


def fif(path, n):
    mne.io.RawArray(samples(n, 64).T, INFO).save(path, overwrite=True)


def epochs(path, n):
    mne.EpochsArray(samples(100 * n, 64).reshape(n, 64, 100), INFO).save(path, overwrite=True)


def brainvision(path, n):
    samples(n, 64).astype("<f4").tofile(path.with_suffix(".eeg"))
    marks = "Brain Vision Data Exchange Marker File, Version 1.0\n[Marker Infos]\n"
    path.with_suffix(".vmrk").write_text(marks + "Mk1=Stimulus,S  1,9,1,0\n")
    path.write_text(
        "Brain Vision Data Exchange Header File Version 1.0\n[Common Infos]\nDataFile=a.eeg\n"
        "MarkerFile=a.vmrk\nDataFormat=BINARY\nDataOrientation=MULTIPLEXED\nNumberOfChannels=64\n"
        "SamplingInterval=2000\n[Binary Infos]\nBinaryFormat=IEEE_FLOAT_32\n[Channel Infos]\n"
        + "".join(f"Ch{i}=E{i},,1,uV\n" for i in range(1, 65))
    )


def edf(path, n):
    head = [(0, 8), ("", 160), ("01.01.20", 8), ("00.00.00", 8), (256 * 65, 8), ("", 44)]
    head += [(n // 500, 8), (1, 8), (64, 4), *((f"E{i}", 16) for i in range(64))]
    limits = [(value, 8) for value in (-99, 99, -999, 999)]
    for field in [("", 80), ("uV", 8), *limits, ("", 80), (500, 8), ("", 32)]:
        head += [field] * 64
    text = "".join(f"{value:<{width}}" for value, width in head)
    path.write_bytes(text.encode() + (99 * samples(n, 64)).astype("<i2").tobytes())


def estimate(path, n):
    data = samples(n, 2000).T
    mne.VolSourceEstimate(data, [np.arange(2000)], 0, 0.01).save(path, overwrite=True)


def xdf(path, n):
    def chunk(tag, content):
        return struct.pack("<BIHI", 4, len(content) + 6, tag, 1) + content

    fields = {"name": "A", "channel_count": 64, "nominal_srate": 500, "channel_format": "float32"}
    xml = "".join(f"<{key}>{value}</{key}>" for key, value in fields.items())
    rows = np.empty(n, [("size", "u1"), ("stamp", "<f8"), ("data", "<f4", 64)])
    rows["size"], rows["stamp"], rows["data"] = 8, np.arange(n) / 500, samples(n, 64)
    parts = [chunk(3, b"\1\xfa" + part.tobytes()) for part in rows.reshape(-1, 250)]
    path.write_bytes(b"XDF:" + chunk(2, f"<info>{xml}</info>".encode()) + b"".join(parts))


def sound(path, n):
    soundfile.write(path, samples(n, 2) / 9, 44_100)


def nifti(path, n):
    data = (1000 + 20 * samples(n, np.prod(VOLUME))).astype("i2").T.reshape(*VOLUME, n)
    nibabel.Nifti1Image(data, np.eye(4)).to_filename(path)


def gifti(path, n):
    arrays = [nibabel.gifti.GiftiDataArray(x) for x in samples(n, 10_242).astype("f4")]
    nibabel.GiftiImage(darrays=arrays).to_filename(path)


def dicom(path, n):
    """Classic slices, ten to a volume."""
    file, _ = pydicom.Dataset(), path.mkdir(exist_ok=True)
    file.SOPClassUID, file.SeriesInstanceUID = pydicom.uid.MRImageStorage, "1.2"
    file.set_pixel_data(np.ones((64, 64), "u2"), "MONOCHROME2", 12)
    file.ImageOrientationPatient, file.PixelSpacing = [1, 0, 0, 0, 1, 0], [3, 3]
    for i in range(10 * n):
        file.InstanceNumber, file.ImagePositionPatient = i + 1, [0, 0, i % 10]
        file.save_as(path / f"{i}.dcm", enforce_file_format=True)


def store(path, n):
    stream = Stream("signal", 500, tuple(words(64)))
    shutil.rmtree(path, ignore_errors=True)
    with create_store(path, kind="recording") as root, StreamWriter(root, stream) as writer:
        writer.append(Chunk.regular(samples(n, 64), 500))


@cache
def result(n):
    """Of `n` voxels, 20 features and 4 delays."""
    grid, lags = (
        Grid((n // 100, 10, 10), np.eye(4)),
        Lags(1, -4, np.ones((4, 20), bool), ("x",) * 20),
    )
    kernel, r = (
        LaggedWeights(lags, samples(80, n), np.zeros(n), np.zeros(20)),
        samples(80, n)[0] / 9,
    )
    sides = Stream("x", 1, tuple(words(20))), Stream("bold", 1, grid.names(), grid=grid)
    scores = Scores(r, r**2, abs(r), {"x": r**2})
    return Result(Fit(kernel, *sides, {}, np.zeros((n, 0)), None, 300, scores=scores), {})


def saved(path, n):
    save_result(result(n), path, overwrite=True)


def everything(path):
    for trials in open_recording(path, sfreq=1).streams.values():
        for trial in trials:
            deque(trial.chunks() if isinstance(trial, Signal) else (), 0)


def plain_zarr(path):
    members = zarr.open_group(path, mode="r").members(None)
    return [node[...] for _, node in members if isinstance(node, zarr.Array)]


def plain_dicom(path):
    return [pydicom.dcmread(file).pixel_array for file in path.iterdir()]


def plain_scores(path, n):
    with path.open("w", newline="") as file:
        names, r = result(n).brain.ch_names, result(n).scores.r.tolist()
        csv.writer(file).writerows(zip(names, r, r, r, r, r, strict=True))


def plain_map(path, n):
    data = result(n).scores.r.astype("f4").reshape(result(n).brain.grid.shape, order="F")
    nibabel.Nifti1Image(data, np.eye(4)).to_filename(path)


COMMAS = {"sep": ";", "decimal": ","}
PANDAS = "pandas", pd.read_csv
MNE = "MNE", lambda path: mne.io.read_raw(path).get_data()
NIBABEL = "nibabel", lambda path: nibabel.load(path, mmap=False).get_fdata(dtype="f4")
SOUNDFILE = "soundfile", partial(soundfile.read, dtype="float32")
gensim = KeyedVectors.load_word2vec_format

# The name, the file, its writer, its size, the peer and, unless it is `everything`, the reader.
READERS = [
    ("Events, rows", "a.csv", events, 10_000, PANDAS),
    (
        "Events with decimal commas, rows",
        "a.csv",
        partial(events, **COMMAS),
        10_000,
        ("pandas", partial(pd.read_csv, **COMMAS)),
    ),
    ("Events in Excel, rows", "a.xlsx", events, 500, ("pandas", pd.read_excel)),
    ("CSV of 16 channels, rows", "a.csv", signal, 10_000, PANDAS),
    (
        "100 volumes as text, columns",
        "a.txt",
        wide,
        1000,
        ("pandas", partial(pd.read_csv, sep=" ", header=None)),
    ),
    ("Ratings, words", "a.csv", ratings, 10_000, PANDAS, read_ratings),
    (
        "GloVe text, all words",
        "a.txt",
        vectors,
        1000,
        ("gensim", partial(gensim, no_header=True)),
        read_embeddings,
    ),
    (
        "GloVe text, 100 of the words",
        "a.txt",
        vectors,
        1000,
        ("gensim", partial(gensim, no_header=True)),
        partial(read_embeddings, words=words(100)),
    ),
    (
        "word2vec binary, words",
        "a.bin",
        binary_vectors,
        5000,
        ("gensim", partial(gensim, binary=True)),
        read_embeddings,
    ),
    (
        "TextGrid, intervals",
        "a.TextGrid",
        textgrid,
        3000,
        ("praatio", partial(openTextgrid, includeEmptyIntervals=False)),
    ),
    (
        ".npy of 64 channels, samples",
        "a.npy",
        lambda path, n: np.save(path, samples(n, 64)),
        30_000,
        ("NumPy", np.load),
    ),
    (
        ".npz, samples",
        "a.npz",
        lambda path, n: np.savez(path, eeg=samples(n, 64)),
        30_000,
        ("NumPy", lambda path: np.load(path)["eeg"]),
    ),
    ("CND, trials", "a.mat", cnd, 2, ("pymatreader", read_mat)),
    ("FIF, samples", "a_raw.fif", fif, 30_000, MNE),
    ("EDF, samples", "a.edf", edf, 30_000, MNE),
    ("BrainVision, samples", "a.vhdr", brainvision, 30_000, MNE),
    ("Epochs", "a-epo.fif", epochs, 100, ("MNE", mne.read_epochs)),
    ("Source estimate, samples", "a-vl.stc", estimate, 1000, ("MNE", mne.read_source_estimate)),
    ("XDF, samples", "a.xdf", xdf, 30_000, ("pyxdf", pyxdf.load_xdf)),
    (
        "WAV, samples",
        "a.wav",
        sound,
        500_000,
        SOUNDFILE,
        lambda path: deque(open_recording(path).streams["audio"][0].chunks(), 0),
    ),
    ("NIfTI, volumes", "a.nii", nifti, 30, NIBABEL),
    ("Gzipped NIfTI, volumes", "a.nii.gz", nifti, 30, NIBABEL),
    ("GIFTI, volumes", "a.gii", gifti, 30, ("nibabel", nibabel.load)),
    ("DICOM slices, volumes", "scan", dicom, 4, ("pydicom", plain_dicom)),
    ("Store, samples", "a.zarr", store, 30_000, ("zarr", plain_zarr)),
    ("Result, voxels", "a.zarr", saved, 10_000, ("zarr", plain_zarr), load_result),
]
# The name, the file, its writer, its size and the peer.
WRITERS = [
    (
        "Writing a store, samples",
        "a.zarr",
        store,
        30_000,
        (
            "zarr",
            lambda path, n: zarr.create_array(
                path, data=samples(n, 64), compressors=None, overwrite=True
            ),
        ),
    ),
    (
        "Writing a result, voxels",
        "a.zarr",
        saved,
        10_000,
        (
            "zarr",
            lambda path, n: zarr.create_array(
                path, data=result(n).kernels, compressors=None, overwrite=True
            ),
        ),
    ),
    (
        "Writing scores, voxels",
        "a.csv",
        lambda path, n: write_scores(result(n), path, overwrite=True),
        10_000,
        ("csv", plain_scores),
    ),
    (
        "Writing a map, voxels",
        "a.nii.gz",
        lambda path, n: write_map(path, result(n).brain, result(n).scores.r, overwrite=True),
        10_000,
        ("nibabel", plain_map),
    ),
]


def seconds(job, *arguments):
    times = []
    for _ in range(3):
        start = time.process_time()
        job(*arguments)
        times.append(time.process_time() - start)
    return min(times)


def reading(path, write, n, peer, read=everything):
    write(path, n)
    return seconds(read, path), seconds(peer[1], path)


def writing(path, write, n, peer):
    return seconds(write, path, n), seconds(peer[1], path.with_name(f"peer-{path.name}"), n)


def main():
    mne.set_log_level("error")
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    gc.freeze()  # or collections would walk the modules of every peer
    heading("Job", "Size", "Seconds", "At ten times", "Ratio", "Peer", "Peer's seconds", "Speed")
    for measure, cases in [(reading, READERS), (writing, WRITERS)]:
        for title, name, write, n, peer, *read in cases:
            if sys.argv[1:] and not any(word in title for word in sys.argv[1:]):
                continue
            with tempfile.TemporaryDirectory() as folder:
                (small, own), (large, other) = (
                    measure(Path(folder) / name, write, size, peer, *read) for size in (n, 10 * n)
                )
            ours = f"{small:.3f}", f"{large:.3f}", f"{large / small:.1f}"
            theirs = f"{own:.3f}, {other:.3f}", f"{own / small:.2f}×, {other / large:.2f}×"
            row(title, f"{n:,}", *ours, peer[0], *theirs)
            samples.cache_clear()


if __name__ == "__main__":
    main()
