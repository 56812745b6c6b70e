"""The commands that look into files and convert them."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..sinks.store import StreamWriter
    from ..sources.base import Source


def import_files(
    *files: Path,
    out: Path,
    sfreq: float | None = None,
    time_unit: str | None = None,
    decimal: str | None = None,
    overwrite: bool = False,
) -> None:
    """Convert recordings, arrays and tables to one zarr store, the fastest input to fit.

    Args:
        files: Every stream of each is copied. Streams that share a name get their file's as well.
        out: The store to create.
        sfreq: The rate in Hz of arrays that state none, and of times counted in samples.
        time_unit: The unit of a table's times: s, ms, us or samples.
        decimal: A table's decimal mark, where its numbers leave that open.
        overwrite: Replace an earlier store at --out.
    """
    from dataclasses import replace

    from ..engine import layout
    from ..sinks.store import StreamWriter, check_output, create_store
    from ..sinks.terminal import progress, say
    from ..sources.opening import open_recording

    if not files:
        raise ValueError("Name at least one file to import.")
    check_output(out, overwrite)
    recordings = [
        open_recording(file, sfreq=sfreq, time_unit=time_unit, decimal=decimal) for file in files
    ]
    names = [name for recording in recordings for name in recording.streams]
    streams: dict[str, list[Source]] = {}
    for file, recording in zip(files, recordings, strict=True):
        for name, trials in recording.streams.items():
            name = f"{file.stem}/{name}" if names.count(name) > 1 else name
            if name in streams:
                raise ValueError(f"Two files would both give the stream {name!r}. Rename one.")
            streams[name] = trials
    notes = [note for recording in recordings for note in recording.notes]
    attrs = {"inputs": [file.name for file in files], layout.NOTES: notes}
    with create_store(out, overwrite=overwrite, kind="recording", attrs=attrs) as root:
        for name, trials in streams.items():
            if trials:
                stream, timed = trials[0].stream, getattr(trials[0], "timed", True)
                with (
                    StreamWriter(root, replace(stream, name=name), timed=timed) as writer,
                    progress("Importing", len(trials)) as update,
                ):
                    _copy(trials, writer, update)
    for note in notes:
        say(note)
    say(f"Wrote {', '.join(streams)} to {out}.")


def _copy(trials: "list[Source]", writer: "StreamWriter", update: Callable[[float], None]) -> None:
    from ..sources.base import EventList

    for segment, source in enumerate(trials):
        if isinstance(source, EventList):
            writer.append(source.events, segment=segment)
            continue
        for chunk in source.chunks():
            writer.append(chunk, segment=segment)
            update(segment + chunk.stop / source.n_times)


def info(
    path: str,
    *,
    json: bool = False,
    sfreq: float | None = None,
    time_unit: str | None = None,
    decimal: str | None = None,
) -> None:
    """List the streams of a file or a store.

    Args:
        path: A recording, an array file, a table or a zarr store.
        json: Print one JSON object.
        sfreq: The rate in Hz of arrays that state none, and of times counted in samples.
        time_unit: The unit of a table's times: s, ms, us or samples.
        decimal: A table's decimal mark, where its numbers leave that open.
    """
    from functools import cache, partial
    from json import dumps

    from ..sinks.terminal import say
    from ..sources.base import MissingRateError
    from ..sources.opening import open_recording

    opened = cache(partial(open_recording, path, time_unit=time_unit, decimal=decimal))
    recording, streams = opened(sfreq=sfreq), []
    for name in recording.streams:
        try:
            streams.append(_describe(name, recording.streams[name]))
        except MissingRateError:  # any rate will do to learn the shape
            described = _describe(name, opened(sfreq=1.0).streams[name])
            streams.append(described | {"sfreq": None, "duration": None})
    if json:
        print(dumps({"streams": streams, "notes": recording.notes}))
    else:
        _show(streams)
    for note in recording.notes:
        say(note)


def _describe(name: str, trials: "list[Source]") -> dict[str, Any]:
    """`n_times` counts the samples, or the events, of all trials."""
    from ..sources.base import EventList, Signal

    signals = [trial for trial in trials if isinstance(trial, Signal)]
    n_events = sum(len(trial.events) for trial in trials if isinstance(trial, EventList))
    stream = trials[0].stream if trials else None
    return {
        "name": name,
        "kind": stream.kind if stream else "empty",
        "sfreq": signals[0].stream.sfreq if signals else None,
        "n_times": n_events + sum(signal.n_times for signal in signals),
        "n_channels": stream.n_channels if stream else 0,
        "n_trials": len(trials),
        "duration": sum(signal.n_times / signal.rate for signal in signals) if signals else None,
        **{key: getattr(stream, key, ()) for key in ("ch_names", "ch_types", "bads", "columns")},
    }


def _show(streams: list[dict[str, Any]]) -> None:
    from collections import Counter

    from rich.table import Table

    from ..engine.streams import listed
    from ..sinks.terminal import console, plain

    table = Table("Stream", "Rate", "Length", "Trials", "Contents", box=None)
    for stream in streams:
        if stream["kind"] == "events":
            length, contents = f"{stream['n_times']:,} events", listed(stream["ch_names"], 6)
        else:
            length = f"{stream['n_times']:,} samples"
            contents = ", ".join(f"{n} {kind}" for kind, n in Counter(stream["ch_types"]).items())
        if stream["duration"]:
            length += f" ({stream['duration']:,.1f} s)"
        for key, title in [("bads", "bad"), ("columns", "values")]:
            contents += f"; {title}: {listed(stream[key], 6)}" if stream[key] else ""
        rate = f"{stream['sfreq']:g} Hz" if stream["sfreq"] else "-"
        table.add_row(*map(plain, [stream["name"], rate, length, stream["n_trials"], contents]))
    console(stderr=False).print(table)
