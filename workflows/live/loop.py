"""The loop that every live or replayed run shares: deliveries in, news out to the sinks."""

import signal
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from ...engine.run import Delivery
from ...engine.streams import Chunk, Events, Stream
from ...sources.live.pacing import Pacer

if TYPE_CHECKING:
    from ...gui.feed import Feed
    from ...sinks.live.broadcast import Broadcast
    from ...sinks.terminal.guesses import GuessOutlets
    from ...sources.runs import Run
    from .trial_session import TrialFeed

News = TypeVar("News")
# Given the session, opens a sink that lasts as long as the session does.
Attachment = Callable[["Loop"], AbstractContextManager[Callable[[Any], object]]]


class Loop(ABC, Generic[News]):
    """Subclasses do the work on each piece, and publish what comes of it. Enter it, then run it.

    Args:
        sinks: Each gets all news, in the loop's thread, so it must be quick. One that raises is
            reported, and called again with the next.
        attach: Sinks that need the session, or need closing. They are opened on entering.
        pacer: That of a replay, for attachments to steer.
        origin: Gives LSL's clock at time 0 of a live run.
        alerts: Gives the acquisition's current alerts. Any thread may call it.

    Attributes:
        inputs: The streams that must be delivered, with their channels.
    """

    def __init__(
        self,
        inputs: Mapping[str, Stream],
        sinks: Sequence[Callable[[News], object]],
        *,
        attach: Sequence[Attachment],
        pacer: Pacer | None,
        origin: Callable[[], float] | None,
        alerts: Callable[[], Iterable[str]],
    ) -> None:
        self.inputs, self.sinks, self.pacer, self.origin = inputs, list(sinks), pacer, origin
        self.stopped = False
        # Whatever needs the raw pieces adds a generator that passes each run through.
        self.taps: list[Callable[[Iterable[Delivery]], Iterable[Delivery]]] = []
        self._attach, self._alerts = attach, alerts
        self._stop: Callable[[], object] | None = None
        self._failures: dict[int, str] = {}
        self._waiting = False

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self.sinks += [stack.enter_context(attachment(self)) for attachment in self._attach]
            self._start(stack)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @abstractmethod
    def push(self, role: str, piece: Chunk | Events | None) -> None:
        """One turn of the loop."""

    @abstractmethod
    def feed(self, title: str, duration: float, recording: str) -> "Feed | TrialFeed":
        """The sink that turns the news into a viewer's messages."""

    @abstractmethod
    def outlets(self, lsl: Any) -> "Broadcast | GuessOutlets":
        """The sink that publishes the news over LSL."""

    @abstractmethod
    def notes(self) -> list[str]: ...

    @abstractmethod
    def _end_run(self) -> None: ...

    @abstractmethod
    def _time_of(self, news: News) -> float: ...

    def _start(self, stack: ExitStack) -> None:
        """Start whatever has to run beside the loop, and leave its end to the stack."""

    def alerts(self) -> tuple[str, ...]:
        """Those of the devices and the sinks. Safe to call from any thread."""
        return (*self._alerts(), *self._failures.copy().values())

    def replay(self, runs: "Sequence[Run]") -> None:
        """Take finished recordings, at the pacer's pace."""
        pacer = self.pacer
        assert pacer
        self.run(pacer.pace(run.deliveries(self.inputs, seconds=pacer.piece)) for run in runs)

    def await_refit(self, seconds: float) -> None:
        """Give a model that is being fitted elsewhere this long to arrive."""

    def run(
        self, runs: Iterable[Iterable[Delivery]], *, stop: Callable[[], object] | None = None
    ) -> None:
        """Take runs until they end, `stopped` is set, or Ctrl-C is pressed.

        Args:
            stop: Called at Ctrl-C to make the deliveries end, so that what they still hold is not
                lost. Without it, or at a second Ctrl-C, the loop ends after the present piece.
        """
        self._stop = stop
        with self._interruptible(stop):
            for deliveries in runs:
                for tap in self.taps:
                    deliveries = tap(deliveries)
                for delivery in self._until_stopped(deliveries):
                    self.push(*delivery)
                self._end_run()
                if self.stopped:
                    break

    def stop(self) -> None:
        """End the run as Ctrl-C does. Any thread may call this."""
        if self._stop:
            self._stop()
        else:
            self.stopped = True
        if self.pacer:
            self.pacer.stopped = True

    def _publish(self, items: list[News]) -> None:
        for news in items:
            for i, sink in enumerate(self.sinks):
                try:
                    sink(news)
                except Exception as error:
                    name = getattr(sink, "__name__", type(sink).__name__)
                    self._failures.setdefault(
                        i,
                        f"{name} failed, first at {self._time_of(news):.2f} s. "
                        f"{type(error).__name__}: {error}",
                    )

    def _until_stopped(self, deliveries: Iterable[Delivery]) -> Iterator[Delivery]:
        pieces = iter(deliveries)
        while not self.stopped:
            delivery = None
            with suppress(KeyboardInterrupt):
                self._waiting = True
                delivery = next(pieces, None)
                self._waiting = False
            if self._waiting:
                self._waiting, self.stopped = False, True
            if delivery is None:
                return
            yield delivery

    @contextmanager
    def _interruptible(self, stop: Callable[[], object] | None) -> Iterator[None]:
        """Ctrl-C may break off the wait for a piece, but never the work on one."""
        gentle = [stop] if stop else []

        def interrupt(*_: object) -> None:
            if gentle:
                gentle.pop()()
            elif not self.stopped:
                self.stopped = True
                if self._waiting:
                    raise KeyboardInterrupt

        with ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():
                stack.callback(
                    signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, interrupt)
                )
            yield
