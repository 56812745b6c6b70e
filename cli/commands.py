"""The commands that fit a model. Their imports wait, so that --help is instant."""

from typing import Literal

from .options import Analysis, Inputs


def fit(*, inputs: Inputs | None = None, analysis: Analysis | None = None) -> None:
    """Fit a model to recordings, as fast as possible and in bounded memory."""
    from . import batch

    analysis = analysis or Analysis()
    batch.check_output(analysis.output)
    runs = (inputs or Inputs()).open()
    batch.deliver(batch.fit_runs(batch.start_engine(runs, analysis), runs), analysis.output)


def demo(
    kind: Literal["meg"] = "meg",
    *,
    duration: float = 120.0,
    seed: int = 0,
    analysis: Analysis | None = None,
) -> None:
    """Fit a seeded simulation with a planted response.

    Args:
        kind: What to simulate.
        duration: Its length in seconds.
        seed: The seed of its stimulus and noise.
    """
    from ..sources.simulation import simulate_meg
    from . import batch

    analysis = analysis or Analysis()
    batch.check_output(analysis.output)
    preparation = analysis.preparation
    if not preparation.features and preparation.pipeline is None:
        preparation.features = ["filterbank"]
    runs = [simulate_meg(duration, seed=seed).run]
    batch.deliver(batch.fit_runs(batch.start_engine(runs, analysis), runs), analysis.output)
