"""The command line, which parses and prints. The workflows can be imported from here too."""

from .. import workflows

__all__ = [
    *vars(workflows)["__all__"],
    "fit",
    "fit_study",
    "live",
    "live_trials",
    "replay",
    "replay_trials",
]  # pyright: ignore[reportUnsupportedDunderAll]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(name)
    from . import functions

    return getattr(workflows if name in vars(workflows)["__all__"] else functions, name)
