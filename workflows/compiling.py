"""Saying why the first run is slow."""

from functools import cache

from numba.core import event

from ..sinks.terminal import say


@cache
def announce_compiling() -> None:
    """Say so, once, if a kernel turns out not to be in Numba's cache."""
    event.register("numba:compile", _Announcer())


class _Announcer(event.Listener):
    said = False

    def on_start(self, event: event.Event) -> None:
        if not self.said:
            self.said = True
            say(
                "Compiling for this machine. That is needed only once, provided that the package, "
                "the home folder or NUMBA_CACHE_DIR can be written to."
            )

    def on_end(self, event: event.Event) -> None:
        pass
