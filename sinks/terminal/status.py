"""The terminal status of a running session."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from threading import Event, Thread

import numpy as np
from rich.console import Console
from rich.live import Live
from rich.text import Text

from ...engine.online.updates import State
from . import console, plain

_REDRAW_SECONDS = 0.5
_LINE_SECONDS = 10.0


@dataclass(frozen=True)
class Status:
    """A session at one moment.

    Attributes:
        seconds: The data taken so far.
        age: Seconds since the newest piece of the response was recorded or, in a replay, due.
        latency: The median and the 99th percentile of the seconds spent on a recent piece.
        lookahead: Seconds of later data that a prediction waits for, by design.
        alerts: Those of the engine, the acquisition and the sinks.
    """

    state: State
    seconds: float
    age: float
    latency: tuple[float, float]
    lookahead: float
    alerts: tuple[str, ...]


def verdict(state: State) -> str:
    """The sequential test in a sentence."""
    score = state.score
    if score.detected is None:
        return f"No response yet (p = {score.p:.2f})."
    n, total = score.responsive.sum(), len(score.responsive)
    channels = f"; {n:,} of {total:,} channels show it on their own" if total > 1 else ""
    locked = " Trials repeat a stimulus, so it is shown only to be locked to that." * state.repeated
    return f"Response detected after {score.detected:,.0f} s (p = {score.p:.1g}){channels}.{locked}"


def status_lines(status: Status, ch_names: Sequence[str]) -> list[Text]:
    state, score = status.state, status.state.score
    minutes, seconds = divmod(int(status.seconds), 60)
    headline = "Learning the first model." if state.kernel is None else verdict(state)
    style = "bold" if score.detected is None else "bold green"
    lines = [plain(f"{minutes}:{seconds:02}  {headline}", style)]
    if np.isfinite(score.r).any():
        best = int(np.nanargmax(score.r))
        figures = f"{score.r[best]:.3f} at {ch_names[best]} (chance ±{score.chance[best]:.3f})"
        several = f"mean {np.nanmean(score.r):.3f}, best " if len(ch_names) > 1 else ""
        lines.append(plain(f"Held-out r: {several}{figures}."))
    if decision := state.decision:
        lines.append(plain(f"Attending to {decision.talker} ({decision.confidence:.0%}).", "cyan"))
    median, worst = (1e3 * value for value in status.latency)
    timing = (
        f"Data age {1e3 * status.age:,.0f} ms, latency {median:.2f} ms (p99 {worst:.2f}), "
        f"look-ahead {1e3 * status.lookahead:,.0f} ms."
    )
    return [*lines, plain(timing, "dim"), *(plain(alert, "yellow") for alert in status.alerts)]


@contextmanager
def show_status(
    read: Callable[[], Status], ch_names: Sequence[str], terminal: Console | None = None
) -> Iterator[None]:
    """Keep the status on the terminal while the block runs; in a log, write a line now and then.

    A thread draws it, so a blocked terminal delays no data and a silent stream still shows.
    """
    terminal, done = terminal or console(), Event()

    def draw() -> None:
        def text() -> Text:
            return Text("\n").join(status_lines(read(), ch_names))

        with Live(console=terminal, auto_refresh=False, redirect_stdout=False) as live:
            while not done.wait(_REDRAW_SECONDS):
                live.update(text(), refresh=True)
            live.update(text())

    def log() -> None:
        waited, shown, over = 0.0, (False, 0), False
        while not over:
            over, status = done.wait(_REDRAW_SECONDS), read()
            waited += _REDRAW_SECONDS
            news = (status.state.score.detected is not None, len(status.alerts))
            if over or news != shown or waited >= _LINE_SECONDS:
                terminal.print(Text(" ").join(status_lines(status, ch_names)), soft_wrap=True)
                waited, shown = 0.0, news

    thread = Thread(target=draw if terminal.is_terminal else log, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
