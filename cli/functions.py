"""The commands as Python functions.

Keywords are the command's options, with underscores. A list repeats an option, and True gives a
flag. They pass through the command's own parser, so defaults and checks exist once.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .main import parse

if TYPE_CHECKING:
    from ..engine.decoding.scoreboard import Findings, Guess
    from ..engine.results.result import Result
    from ..workflows.fitting.cluster import Client
    from ..workflows.fitting.request import Request
    from ..workflows.live.session import Sink

GuessSink = Callable[["Guess"], object]


def fit(*, client: "Client | None" = None, **options: Any) -> "Result":
    """`neurill fit` for one subject.

    Args:
        client: A Dask client, whose workers then share the job.
    """
    return _request(options).fit(client)


def fit_study(*, client: "Client | None" = None, **options: Any) -> dict[str, Any]:
    """`neurill fit` for each subject of a study. It returns what --json prints."""
    return _request(options).fit_study(client)


def replay(
    recording: Path | str | None = None, *, sinks: "Sequence[Sink]" = (), **options: Any
) -> "Result":
    """`neurill replay`.

    Args:
        sinks: Each gets every `Update`, in the real-time loop, so it must be quick.
    """
    return _in_real_time("replay", options, sinks, recording, trials=False)


def live(*, sinks: "Sequence[Sink]" = (), **options: Any) -> "Result":
    """`neurill live`, with the `sinks` of `replay`."""
    return _in_real_time("live", options, sinks, None, trials=False)


def replay_trials(
    recording: Path | str | None = None, *, sinks: Sequence[GuessSink] = (), **options: Any
) -> "Findings":
    """`neurill replay` with `classify=True` or a classifier as `model`. Sinks get each `Guess`."""
    return _in_real_time("replay", options, sinks, recording, trials=True)


def live_trials(*, sinks: Sequence[GuessSink] = (), **options: Any) -> "Findings":
    """`neurill live` with `classify=True` or a classifier as `model`. Sinks get each `Guess`."""
    return _in_real_time("live", options, sinks, None, trials=True)


def _request(options: Mapping[str, Any]) -> "Request":
    from ..workflows.fitting.request import Request

    _, bound = parse(["fit", *_arguments(options)])
    given = bound.arguments
    if given["rehearsal"].wanted or given["scheduler"]:
        raise ValueError(
            "dry_run, write_pipeline and scheduler are for the command line. Give a Dask client "
            "as client."
        )
    return Request.of(given["inputs"], given["analysis"], given["study"])


def _in_real_time(
    name: str,
    options: Mapping[str, Any],
    sinks: Sequence[Callable[[Any], object]],
    recording: Path | str | None,
    *,
    trials: bool,
) -> Any:
    command, bound = parse([name, *_arguments(options), *["--", str(recording)] * bool(recording)])
    if bound.arguments["online"].decodes_trials() != trials:
        raise ValueError(
            f"With classify=True or a saved classifier, call {name}_trials; otherwise {name}."
        )
    return command(*bound.args, **bound.kwargs | {"sinks": sinks})


def _arguments(options: Mapping[str, Any]) -> Iterator[str]:
    for key, value in options.items():
        name = key.replace("_", "-")
        if value is True:
            yield f"--{name}"
        elif value is False:
            yield from ["--no-realign"] * (key == "realign")
        elif value is not None:
            several = hasattr(value, "__iter__") and not isinstance(value, str)
            texts = [str(item) for item in (value if several else [value])]
            yield from ["--band", *texts] if key == "band" else (f"--{name}={t}" for t in texts)
