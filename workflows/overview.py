"""What a fit will do: in brief before it starts, and in full for `dry_run`."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..engine.pipeline import RESPONSE, STIMULUS
from ..engine.pipeline.description import describe
from ..engine.run import Engine
from ..sinks.terminal import say
from ..sinks.terminal.summary import pipeline_lines, show_lines
from ..sources.base import Signal, Source, count_labels, counted
from ..sources.runs import Run
from .fitting.batch import overlap


def introduce(engine: Engine, runs: Sequence[Run]) -> None:
    n_channels, n_features, n_lags = _sizes(engine)
    files = {run.names[RESPONSE] for run in runs}
    unit = "run" if len(files) == len(runs) else "trial"
    data = (
        f"{sum(run.duration for run in runs):,.0f} s in {_count(len(runs), unit)}; "
        f"{_count(n_channels, 'channel')}, {_count(n_features, 'feature')} and "
        f"{_count(n_lags, 'lag')} at {engine.learner.lags.sfreq:g} Hz"
    )
    show_lines([("data", data), *pipeline_lines(describe(engine.pipeline))])


def understand(engine: Engine, runs: Sequence[Run]) -> dict[str, Any]:
    """Print what a fit would do, and return the same facts as JSON values."""
    pipeline = describe(engine.pipeline)
    front, lags = engine.frontend, engine.learner.lags
    described = [_run(run) for run in runs]
    facts = {
        "runs": described,
        **dict(zip(("n_channels", "n_features", "n_lags"), _sizes(engine), strict=True)),
        "sfreq": lags.sfreq,
        "lookahead": front.lookahead if front.lookahead < float("inf") else None,
        **_memory(engine, sum(run["overlap"] for run in described)),
        "pipeline": pipeline,
        "notes": list(dict.fromkeys(note for run in runs for note in run.notes)),
    }
    show_lines([*_run_lines(described), *pipeline_lines(pipeline), *_cost_lines(facts)])
    for note in facts["notes"]:
        say(f"Note: {note}", "yellow")
    return facts


def _sizes(engine: Engine) -> tuple[int, int, int]:
    """The model's channels, features and lags."""
    learner = engine.learner
    sides = learner.outputs.n_channels, learner.inputs.n_channels
    n_channels, n_features = sides[::-1] if learner.lags.backward else sides
    return n_channels, n_features, learner.lags.n_lags


def _run(run: Run) -> dict[str, Any]:
    streams = {role: _stream(s) | {"name": run.names[role]} for role, s in run.sources.items()}
    return {"streams": streams, "overlap": overlap(run)}


def _stream(source: Source) -> dict[str, Any]:
    stream = source.stream
    if isinstance(source, Signal):
        start, stop = source.span
        size = {"sfreq": stream.sfreq, "n_times": source.n_times, "n_channels": stream.n_channels}
    else:
        events = source.events
        start, stop = events.onsets[0], (events.onsets + events.durations).max()
        size = {"n_events": len(events), "n_labels": stream.n_channels}
        size |= {"counts": count_labels([source])}
    return {"kind": stream.kind, **size, "start": float(start), "stop": float(stop)}


def _memory(engine: Engine, seconds: float) -> dict[str, int]:
    """Bytes for the model, and for the samples if its solver keeps them."""
    memory, disk = engine.learner.footprint(seconds * engine.learner.lags.sfreq)
    return {"memory": round(memory), "disk": round(disk)}


def _run_lines(runs: Sequence[Mapping[str, Any]], most: int = 6) -> list[tuple[str, str]]:
    lines = []
    for number, run in enumerate(runs[:most], 1):
        for i, (role, s) in enumerate(run["streams"].items()):
            size = (
                f"{s['n_events']:,} events with {_count(s['n_labels'], 'label')}"
                if s["kind"] == "events"
                else f"{_count(s['n_channels'], 'channel')} at {s['sfreq']:g} Hz"
            )
            name = s["name"] if role in (RESPONSE, STIMULUS) else f"{role}={s['name']}"
            text = f"{name}: {size}, from {s['start']:,.2f} to {s['stop']:,.2f} s"
            lines.append(("" if i else f"run {number}", text))
            if s["kind"] == "events":
                lines.append(("", counted(s["counts"])))
    if len(runs) > most:
        lines.append(("", f"and {_count(len(runs) - most, 'more run')}"))
    seconds = sum(run["overlap"] for run in runs)
    return [*lines, ("overlap", f"{seconds:,.2f} s in {_count(len(runs), 'run')}")]


def _cost_lines(facts: Mapping[str, Any]) -> list[tuple[str, str]]:
    sizes = (_count(facts[f"n_{noun}s"], noun) for noun in ("channel", "feature", "lag"))
    memory = f"about {max(facts['memory'] / 1e6, 1):,.0f} MB for the model"
    if disk := facts["disk"]:
        memory += f", and up to {max(disk / 1e6, 1):,.0f} MB of temporary files"
    ahead = facts["lookahead"]
    return [
        ("size", f"{' × '.join(sizes)} at {facts['sfreq']:g} Hz"),
        ("look-ahead", "the whole run" if ahead is None else f"{ahead:.3g} s"),
        ("memory", memory),
    ]


def _count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'s' * (n != 1)}"
