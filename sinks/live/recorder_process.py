"""The recorder's process: it appends the rows that arrive on stdin to a store."""

import json
import queue
import sys
import threading
import time
from typing import Any, BinaryIO

import numpy as np
import zarr

from ...engine.streams import Array
from ..store.growing import GrowingArrays

_FLUSH_EVERY = 0.5
# Each flush rewrites an array's last chunk.
_CHUNK_BYTES = 2**20


def encode(path: str, rows: Array) -> list[Any]:
    """A line of JSON, which numbers follow as raw bytes."""
    if rows.dtype.kind in "TU":
        return [json.dumps([path, "T", rows.tolist()]).encode(), b"\n"]
    header = json.dumps([path, rows.dtype.str, rows.shape]).encode()
    return [header, b"\n", np.ascontiguousarray(rows).reshape(-1).view(np.uint8)]


def _decode(pipe: BinaryIO, messages: "queue.Queue[tuple[str, Array] | None]") -> None:
    """A message that a kill cut short is left out."""
    try:
        while (line := pipe.readline()).endswith(b"\n"):
            path, dtype, content = json.loads(line)
            if dtype == "T":
                rows = np.array(content, np.dtypes.StringDType())
            else:
                rows = np.empty(content, dtype)
                reader: Any = pipe
                if reader.readinto(rows.reshape(-1).view(np.uint8)) != rows.nbytes:
                    break
            messages.put((path, rows))
    finally:
        messages.put(None)


def _write(store: str) -> None:
    arrays = GrowingArrays(zarr.open_group(store, mode="r+"), chunk_bytes=_CHUNK_BYTES)
    messages: queue.Queue[tuple[str, Array] | None] = queue.Queue(256)
    pipe = open(0, "rb", 2**16, closefd=False)  # noqa: SIM115
    threading.Thread(target=_decode, args=(pipe, messages), daemon=True).start()
    print(flush=True)
    due = time.monotonic()
    while True:
        try:
            if (message := messages.get(timeout=_FLUSH_EVERY / 5)) is None:
                return arrays.flush()
            arrays.append(*message)
        except queue.Empty:
            pass
        if time.monotonic() > due:
            arrays.flush()
            due = time.monotonic() + _FLUSH_EVERY


if __name__ == "__main__":
    try:
        _write(sys.argv[1])
    except (OSError, ValueError) as error:
        print(getattr(error, "strerror", None) or error)
        sys.exit(1)
