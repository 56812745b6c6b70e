"""Denoising by name, with each step in its place among the response's other stages."""

from collections.abc import Sequence
from dataclasses import replace

from ..stages import Pick, Rereference, Stage
from ..streams import Stream, listed
from .channels import BadChannels
from .dss import DSS
from .sns import SNS
from .tspca import TSPCA, reference_names

DENOISERS = ("channels", "tspca", "ica", "sns", "dss")


def denoising_stages(
    names: Sequence[str], stream: Stream, stages: Sequence[Stage] = (Pick(),)
) -> list[Stage]:
    """The response's stages with the named steps among them, whatever the order of the names.

    Bad channels are found in the raw samples, and "ica" (TSPCA with two virtual references) needs
    their full bandwidth. The rest follows resampling, where it is cheapest, and re-referencing
    follows SNS, which works best at full rank.

    Args:
        names: Some of "channels", "tspca", "ica", "sns" and "dss".
        stream: The raw response.
        stages: The stages without denoising, beginning with a `Pick`.

    Example:
        >>> from neurill.engine import Stream, denoising
        >>> stages = denoising.denoising_stages(["sns", "channels"], Stream("eeg", 100, ("Cz",)))
        >>> [type(stage).__name__ for stage in stages]
        ['Pick', 'BadChannels', 'SNS']
    """
    if unknown := [name for name in names if name not in DENOISERS]:
        raise ValueError(f"There is no denoising {listed(unknown)}. Choose {listed(DENOISERS)}.")
    pick, *rest = stages
    if {"tspca", "ica"} & set(names) and isinstance(pick, Pick):
        chosen = stream.pick(pick.indices(stream)).ch_names
        pick = replace(pick, names=chosen + reference_names(stream), types=())

    def step(name: str, stage: Stage) -> list[Stage]:
        return [stage] if name in names else []

    return [
        pick,
        *step("channels", BadChannels()),
        *step("ica", TSPCA(0.02, n_virtual=2)),
        *(stage for stage in rest if not isinstance(stage, Rereference)),
        *([] if "ica" in names else step("tspca", TSPCA())),
        *step("sns", SNS()),
        *(stage for stage in rest if isinstance(stage, Rereference)),
        *step("dss", DSS()),
    ]
