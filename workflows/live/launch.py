"""Starting a session. The viewer comes first, so that it opens while the engine is imported."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ...gui.viewer import Viewer
from ..settings import DemoSettings, LiveSettings, Online, ReplaySettings


def replay(settings: ReplaySettings) -> Any:
    with _viewer(settings) as viewer:
        if settings.decodes_trials():
            from .classify import run_replay
        else:
            from .continuous import run_replay
        return run_replay(settings, viewer)


def live(settings: LiveSettings) -> Any:
    with _viewer(settings) as viewer:
        from ..unused import check_live

        check_live(settings)
        if settings.decodes_trials():
            from .classify import run_live
        else:
            from .continuous import run_live
        return run_live(settings, viewer)


def demo(settings: DemoSettings) -> None:
    if settings.classify:
        raise ValueError("The demos have no trials to `classify`. Use replay or live.")
    with _viewer(settings) as viewer:
        from .demo import run_demo

        run_demo(settings, viewer)


@contextmanager
def _viewer(online: Online) -> Iterator[Viewer]:
    # Whoever listens to the outlets relies on the pace, with or without a window.
    with Viewer(wanted=not online.no_gui, hurry=not online.outlet) as viewer:
        from ..compiling import announce_compiling

        announce_compiling()
        yield viewer
