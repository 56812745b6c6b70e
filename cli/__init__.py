"""The command line, which parses and prints. The workflows can be imported from here too."""

from importlib import import_module

__all__ = """fit fit_study replay live replay_trials live_trials fit_runs replay_runs rerun
calibrated save_cleaned spread read_word_study show_comparison""".split()  # noqa: SIM905  # pyright: ignore[reportUnsupportedDunderAll]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("neurill"), name)
