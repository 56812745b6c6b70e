"""What MNE leaves undone in EDF and BDF files: pauses, and channels of different rates."""

import re
import tempfile
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...engine.streams import Array, Events
from ..base import Signal
from ..channel_types import type_by_name

# An onset, perhaps a duration, and texts that each end with 0x14.
_ANNOTATION = re.compile(rb"([+-]\d+\.?\d*)(?:\x15(\d+\.?\d*))?\x14([^\0]*)")
_LONGEST = 30 * 86_400  # seconds that a paused recording may span
_AT_ONCE = 2**24  # values


def annotation_encoding(given: str | None) -> str:
    """Their times are ASCII, so an encoding such as UTF-16 was meant for another of the files."""
    return given if given and "+".encode(given) == b"+" else "utf-8"


class EdfHeader:
    """The layout of the records of an EDF or BDF file."""

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            head = file.read(256).replace(b"\0", b" ")
            n = int(head[252:]) if head[252:].strip().isdigit() else 0
            if len(fields := file.read(256 * n).replace(b"\0", b" ")) < 256 * max(n, 1):
                raise ValueError("it has no whole header")
        self._path, self._first_byte = path, 256 * (n + 1)
        self._width = 3 if path.suffix.lower() == ".bdf" else 2
        self._labels = [fields[16 * i :][:16].strip().decode("latin-1") for i in range(n)]
        self._sizes = np.frombuffer(fields, "S8", n, 216 * n).astype(int)
        self._texts = [i for i, name in enumerate(self._labels) if name[1:] == "DF Annotations"]
        self._record_bytes = self._width * int(self._sizes.sum())
        self.n_records = (path.stat().st_size - self._first_byte) // self._record_bytes
        self.cut_short = self.n_records < int(head[236:244])  # a recorder that runs on puts -1
        self.may_pause = head[193:197] == b"DF+D" and bool(self._texts)

    def stim_channels(self) -> list[str]:
        """The trigger channels that MNE must be told of.

        It then repeats the samples of a slower one, and leaves those of BDF unscaled. The codes
        of the others it would round down, so that a scaled 2.99997 became 2.
        """
        stims = [i for i, name in enumerate(self._labels) if type_by_name(name) == "stim"]
        fastest = np.delete(self._sizes, self._texts).max(initial=0)
        # MNE takes the rate from the other channels, and would stretch one that is faster.
        unscaled = self._width == 3 and fastest in np.delete(self._sizes, self._texts + stims)
        return [
            self._labels[i]
            for i in stims
            if self._sizes[i] < fastest
            or (unscaled and self._labels[i].lower() in ("status", "trigger"))
        ]

    def annotations(self, encoding: str) -> tuple[Array, Events]:
        """When each record starts, and the annotations, in seconds from the first record."""
        shape = self.n_records, self._record_bytes
        records = np.memmap(self._path, np.uint8, "r", self._first_byte, shape)
        edges = self._width * np.cumsum([0, *self._sizes])
        starts, marks = [], []
        for number, record in enumerate(records, 1):
            texts = b"\0".join(record[edges[i] : edges[i + 1]].tobytes() for i in self._texts)
            if not (found := _ANNOTATION.findall(texts)):
                raise ValueError(f"it may pause, but record {number} does not say when it starts")
            starts.append(float(found[0][0]))
            for onset, duration, text in found:
                labels = filter(None, text.decode(encoding).split("\x14"))
                marks += [(float(onset) - starts[0], float(duration or 0), own) for own in labels]
        onsets, durations, labels = zip(*sorted(marks), strict=True) if marks else ((), (), ())
        events = Events(np.array(onsets), np.array(durations), [*labels])
        return np.array(starts) - starts[0], events


class Paused(Signal):
    """Records that start at these times, with NaN in the pauses between them.

    Attributes:
        pauses: (n_pauses, 2) seconds at which each starts and ends.
    """

    def __init__(self, records: Signal, starts: Array) -> None:
        size, rate = records.n_times // len(starts), records.rate
        late = np.diff(starts) * rate - size  # in samples; stamps are rounded
        if (late < -1.5).any() or starts[-1] > _LONGEST:
            raise ValueError("the times of its records overlap, or span more than 30 days")
        first = np.append(0, np.flatnonzero(late > 1.5) + 1)
        self._records, self._rows = records, size * first
        self._starts = np.rint(starts[first] * rate).astype(int)
        self._stops = self._starts + np.diff(self._rows, append=records.n_times)
        self.pauses = np.column_stack([self._stops[:-1], self._starts[1:]]) / rate
        super().__init__(records.stream, int(self._stops[-1]))

    def read(self, start: int, stop: int) -> Array:
        return self.read_channels(start, stop, range(self.stream.n_channels))

    def read_channels(self, start: int, stop: int, indices: Sequence[int]) -> Array:
        data = np.full((min(stop, self.n_times) - start, len(indices)), np.nan)
        for first, last, row in self._parts(start, stop):
            rows = self._records.read_channels(row, row + last - first, indices)
            data[first - start : last - start] = rows
        return data

    def valid(self, start: int, stop: int) -> Array:
        valid = np.zeros(stop - start, bool)
        for first, last, _ in self._parts(start, stop):
            valid[first - start : last - start] = True
        return valid

    def _parts(self, start: int, stop: int) -> list[list[int]]:
        """Each recorded range among these samples, and its first row in the records."""
        firsts, lasts = np.maximum(self._starts, start), np.minimum(self._stops, stop)
        parts = np.column_stack([firsts, lasts, self._rows + firsts - self._starts])
        return parts[firsts < lasts].tolist()


def has_mixed_rates(raw: Any) -> bool:
    """Whether MNE resamples some channels of a Raw anew for each piece that is read."""
    files = [] if raw.preload else [own for own in raw._raw_extras if "max_samp" in own]
    return any((own["n_samps"][own["sel"]] < own["max_samp"]).any() for own in files)


class WholeChannels:
    """Reads each channel in one piece when it is first wanted, and keeps it in a temporary file.

    Args:
        read: Gives (n_picks, n_times) for picks, a start and a stop; as does the object itself.
    """

    def __init__(self, read: Callable[[Array, int, int], Array], shape: tuple[int, int]) -> None:
        self._read, self._n_times, self._lock = read, shape[1], threading.Lock()
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._kept = np.zeros(shape[0], bool)

    def __del__(self) -> None:
        self._file.close()

    def __call__(self, picks: Array, start: int, stop: int) -> Array:
        data = np.empty((len(picks), min(stop, self._n_times) - start))
        with self._lock:
            missing, size = picks[~self._kept[picks]], max(_AT_ONCE // self._n_times, 1)
            for group in (missing[i : i + size] for i in range(0, len(missing), size)):
                for pick, samples in zip(group, self._read(group, 0, self._n_times), strict=True):
                    self._file.seek(8 * self._n_times * int(pick))
                    self._file.write(samples.tobytes())
                self._kept[group] = True
            for pick, row in zip(picks, data, strict=True):
                self._file.seek(8 * (self._n_times * int(pick) + start))
                self._file.readinto(row.data)
        return data
