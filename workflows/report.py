"""Writing up a saved result."""

from dataclasses import field
from pathlib import Path
from typing import Annotated

from ..engine.settings import Flag, Settings
from .keywords import takes
from .values import PATH, Place


class ReportSettings(Settings, title="Output"):
    """What is written.

    Attributes:
        result: A store that fit, replay, live or categories saved.
        out: The HTML file; by default beside the result, under its name.
        scores: Also write every channel's scores to this .csv or .tsv file.
        maps: Also write each voxel's r to this NIfTI file, or each vertex's to this GIFTI file.
        overwrite: Replace files that exist.
    """

    result: Annotated[Path, PATH] = field(kw_only=False)
    out: Place = None
    scores: Place = None
    maps: Place = None
    overwrite: Flag = False


@takes(ReportSettings)
def report(settings: ReportSettings) -> None:
    """Write a result as one HTML file, with figures, data quality and a methods paragraph."""
    from ..sinks.exports import check_table, write_scores
    from ..sinks.report.page import check_report
    from ..sinks.report.result import write_report
    from ..sinks.terminal import say
    from ..sources.store.results import load_result, trial_groups
    from .outputs import check_maps, save_maps

    result, scores, maps, overwrite = (
        settings.result,
        settings.scores,
        settings.maps,
        settings.overwrite,
    )
    if scores is not None:
        check_table(scores, overwrite)
    name = result.resolve().name.removesuffix(".zarr")
    out = settings.out or result.absolute().parent / f"{name}.html"
    check_report(out, overwrite)
    if trial_groups(result):
        from ..sinks.report.trials import write_trial_report
        from ..sources.store.categories import load_findings

        if scores or maps:
            raise ValueError(f"{result} holds decoded trials, and so no r for `scores` or `maps`.")
        write_trial_report(load_findings(result), out, title=name, overwrite=overwrite)
        return say(f"Saved {out}")
    loaded = load_result(result)
    check_maps(maps, loaded.brain, backward=loaded.backward, overwrite=overwrite)
    write_report(loaded, out, title=name, overwrite=overwrite)
    say(f"Saved {out}")
    save_maps(maps, loaded, overwrite=overwrite)
    if scores is not None:
        write_scores(loaded, scores, overwrite=overwrite)
        say(f"Saved {scores}")
