"""How long each reader takes on a simulated file, and on one that is ten times as large."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.io import savemat

from neurill.sources.embeddings import read_embeddings
from neurill.sources.opening import open_recording
from neurill.sources.ratings import read_ratings

from .harness import heading, row


def samples(n, width):
    return np.random.default_rng(0).normal(size=(n, width)).round(4)


def words(n):
    return [f"word{i}" for i in range(n)]


def events(path, n, **style):
    columns = {"onset": np.arange(n) / 4, "duration": 0.2, "word": words(n)}
    pd.DataFrame(columns | {"surprisal": samples(n, 1)[:, 0]}).to_csv(path, index=False, **style)


def signal(path, n):
    pd.DataFrame(samples(n, 16), np.arange(n) / 256).add_prefix("E").to_csv(
        path, index_label="time"
    )


def wide(path, n):
    np.savetxt(path, samples(100, n), "%.4f")


def ratings(path, n):
    pd.DataFrame({"word": words(n), "rating": samples(n, 1)[:, 0]}).to_csv(path, index=False)


def vectors(path, n):
    pd.DataFrame(samples(n, 25), words(n)).to_csv(path, sep=" ", header=False)


def textgrid(path, n):
    head = f'"ooTextFile short"\n"TextGrid"\n\n0\n{n}\n<exists>\n1\n'
    head += f'"IntervalTier"\n"words"\n0\n{n}\n{n}\n'
    path.write_text(head + "".join(f'{i}\n{i + 1}\n"word{i}"\n' for i in range(n)))


def cnd(path, n):
    trials = np.empty((1, n), object)
    for i in range(n):
        trials[0, i] = samples(5000, 64)
    savemat(path, {"eeg": {"data": trials, "fs": 128, "dataType": "EEG"}})


def streams(path):
    return dict(open_recording(path, sfreq=1).streams)


CASES = [
    ("Events, rows", "a.csv", events, streams, 20_000),
    (
        "Events with decimal commas, rows",
        "a.csv",
        lambda *a: events(*a, sep=";", decimal=","),
        streams,
        20_000,
    ),
    ("16 channels with timestamps, rows", "a.csv", signal, streams, 10_000),
    ("100 volumes as text, columns", "a.txt", wide, streams, 1000),
    ("Ratings, words", "a.csv", ratings, read_ratings, 20_000),
    ("Embeddings, words", "a.txt", vectors, read_embeddings, 5000),
    ("TextGrid, intervals", "a.TextGrid", textgrid, streams, 10_000),
    (
        ".npz of 64 channels, samples",
        "a.npz",
        lambda path, n: np.savez(path, eeg=samples(n, 64)),
        streams,
        20_000,
    ),
    ("CND, trials", "a.mat", cnd, streams, 4),
]


def seconds(read, path):
    start = time.process_time()
    read(path)
    return time.process_time() - start


def main():
    heading("File", "Size", "CPU seconds", "At ten times the size", "Ratio")
    with tempfile.TemporaryDirectory() as folder:
        for title, name, write, read, n in CASES:
            path, times = Path(folder) / name, []
            for size in (n, 10 * n):
                write(path, size)
                times.append(min(seconds(read, path) for _ in range(2)))
            row(title, f"{n:,}", *(f"{t:.3f}" for t in times), f"{times[1] / times[0]:.1f}")


if __name__ == "__main__":
    main()
