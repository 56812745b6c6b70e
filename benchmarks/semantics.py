"""Picking words from a GloVe file, and the block resampling test.

python -m benchmarks.semantics [SCALE]    # the share of the full sizes, by default 1
"""

import sys
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np

from neurill.engine.semantics import block_test, cooccurrence_counts
from neurill.sources.words.embeddings import read_embeddings

from .harness import heading, row


def timed(job, *arguments, **options):
    start = perf_counter()
    return job(*arguments, **options), perf_counter() - start


def reading(n_rows, rng):
    from gensim.models import KeyedVectors

    numbers = [" ".join(f"{v:.5f}" for v in vector) for vector in rng.normal(0, 0.4, (997, 300))]
    words = [f"word{i}" for i in rng.choice(n_rows, n_rows // 100, replace=False)]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "glove.txt"
        with path.open("w", encoding="utf-8") as file:
            file.writelines(f"word{i} {numbers[i % 997]}\n" for i in range(n_rows))
        ours, seconds = timed(read_embeddings, path, words)
        theirs, peer = timed(KeyedVectors.load_word2vec_format, path, no_header=True)
    assert all(np.array_equal(ours[word], theirs[word]) for word in words)
    job = f"{len(words):,} words of {n_rows:,} × 300 GloVe text"
    row(job, f"{seconds:.2f}", f"gensim {peer:.1f}", f"{peer / seconds:.1f}×")


def resampling(n_voxels, rng):
    response, *predictions = rng.standard_normal((6, 300, n_voxels), np.float32)
    block_test(response[:, :8], [response[:, :8]], n_permutations=1)  # compiles
    _, seconds = timed(block_test, response, predictions)
    row(f"10,000 resamplings of {n_voxels:,} voxels × 300, 5 spaces", f"{seconds:.1f}", "", "")


def counting(n_pieces, rng):
    words, odds = [f"word{i}" for i in range(30_000)], 1 / np.arange(1, 30_001)
    piece = [words[i] for i in rng.choice(len(words), 100_000, p=odds / odds.sum())]
    cooccurrence_counts([piece[:9]], words[:9], words[:9])  # compiles
    _, seconds = timed(cooccurrence_counts, [piece] * n_pieces, words[:10_470], words[:985])
    row(f"Co-occurrence of {n_pieces * len(piece):,} words", f"{seconds:.1f}", "", "")


def main(scale=1.0):
    rng = np.random.default_rng(0)
    heading("Job (simulated data)", "neurill (s)", "Peer (s)", "Speed-up")
    reading(round(400_000 * scale), rng)
    resampling(round(80_000 * scale), rng)
    counting(round(200 * scale), rng)


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
