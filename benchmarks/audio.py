"""A gammatone spectrogram of 44.1 kHz audio, beside SciPy and the gammatone package."""

from time import perf_counter

import numpy as np
from gammatone.filters import erb_filterbank, make_erb_filters
from scipy import signal

from neurill.engine.features import Gammatone
from neurill.engine.features.scales import erb_spaced
from neurill.engine.streams import Chunk, Stream

SFREQ, SECONDS, FRAME = 44_100, 10, 90
STREAM = Stream("audio", SFREQ, ("audio",), kind="audio")
CENTRES = erb_spaced(80, 8000, 32)


def ours(sound):
    processor = Gammatone(32, sfreq=SFREQ / FRAME).bind(STREAM)
    return processor.push(Chunk.regular(sound[:, None], SFREQ)) + processor.flush()


def frames(band):
    rows = band.reshape(-1, FRAME)
    return np.sqrt(np.einsum("ij,ij->i", rows, rows) / FRAME)


def with_scipy(sound):
    return [frames(signal.lfilter(*signal.gammatone(f, "iir", fs=SFREQ), sound)) for f in CENTRES]


def with_gammatone(sound):
    return [frames(band) for band in erb_filterbank(sound, make_erb_filters(SFREQ, CENTRES))]


def timed(function, argument):
    start = perf_counter()
    function(argument)
    return perf_counter() - start


def main():
    sound = np.random.default_rng(0).standard_normal(SFREQ * SECONDS)
    ways = {"neurill": ours, "SciPy": with_scipy, "gammatone": with_gammatone}
    best = {name: min(timed(way, sound) for _ in range(3)) for name, way in ways.items()}
    print("| 32 bands | × real time | Time against neurill |\n|---|---|---|")
    for name, seconds in best.items():
        print(f"| {name} | {SECONDS / seconds:.0f} | {seconds / best['neurill']:.1f} |")
    live, whole = Gammatone(16).bind(STREAM), Chunk.regular(sound[:, None], SFREQ)
    pushes = [timed(live.push, whole.cut(i, i + 441)) for i in range(0, len(whole), 441)]
    print(
        f"\nLive, 16 bands: {np.median(pushes) * 1e6:.0f} µs per 441 samples (median), "
        f"with {live.lookahead * 1e3:.0f} ms of look-ahead."
    )


if __name__ == "__main__":
    main()
