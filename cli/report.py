"""The command that writes up a result."""

from pathlib import Path


def report(
    result: Path,
    /,
    *,
    out: Path | None = None,
    scores: Path | None = None,
    maps: Path | None = None,
    overwrite: bool = False,
) -> None:
    """Write a result as one HTML file, with figures, data quality and a methods paragraph.

    Args:
        result: A store that fit, replay, live or categories saved.
        out: The HTML file; by default beside the result, under its name.
        scores: Also write every channel's scores to this .csv or .tsv file.
        maps: Also write each voxel's r to this NIfTI file, or each vertex's to this GIFTI file.
        overwrite: Replace files that exist.
    """
    from ..sinks.exports import check_table, write_scores
    from ..sinks.report.page import check_report
    from ..sinks.report.result import write_report
    from ..sinks.terminal import say
    from ..sources.store.results import load_result, trial_groups
    from ..workflows.outputs import check_maps, save_maps

    if scores is not None:
        check_table(scores, overwrite)
    name = result.resolve().name.removesuffix(".zarr")
    out = out or result.absolute().parent / f"{name}.html"
    check_report(out, overwrite)
    if trial_groups(result):
        from ..sinks.report.trials import write_trial_report
        from ..sources.store.categories import load_findings

        if scores or maps:
            raise ValueError(f"{result} holds decoded trials, and so no r for --scores or --maps.")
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
