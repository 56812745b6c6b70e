"""What every live run does with its devices: find them, record them, and deliver their pieces."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import zarr

from ..engine.pipeline import RESPONSE
from ..sinks.recorder import Recorder
from ..sinks.terminal import say
from ..sources.acquisition import Acquisition
from ..sources.base import Source
from ..sources.device import Device
from ..sources.heard import Heard
from ..sources.opening import split_spec
from ..sources.prepared import Prepared
from . import scanner
from .loop import Loop
from .options import LiveInputs, Online, Output
from .outputs import check_stores
from .viewer import Viewer

_BACKLOG_SECONDS = 1.0
_LSL_TIMEOUT = 10.0


@contextmanager
def capturing(
    inputs: LiveInputs, online: Online, output: Output, viewer: Viewer
) -> Iterator["Capture"]:
    """The devices are open while the block runs."""
    path = output.out or Path(time.strftime("neurill-%Y%m%d-%H%M%S.zarr"))
    check_stores(path, overwrite=output.overwrite)
    if not inputs.response:
        raise ValueError("Name the brain signal with --response lsl:NAME or FOLDER.")
    scanned = scanner.watches_a_folder(inputs)
    viewer.title, viewer.duration = "Scanner" if scanned else inputs.response, inputs.duration or 0
    viewer.recording = str(path)
    if scanned:
        stimulus = scanner.stimulus_file(inputs)
        device = scanner.await_scan(inputs, markers=stimulus is None)
    else:
        stimulus, timeout = None, inputs.timeout or _LSL_TIMEOUT
        device = Acquisition(
            _lsl_names(inputs, online),
            timeout=timeout,
            montage=inputs.montage,
            triggers=inputs.triggers,
            or_own_triggers=not (inputs.stimulus or online.talkers),
        )
    with device:
        yield Capture(device, stimulus, inputs, path, output.overwrite)


class Capture:
    """Open devices, and the recording that is made of them.

    Attributes:
        streams: By role, as an engine gets them.
        failure: What ended the run early. The caller saves what it can before it raises this.
    """

    def __init__(
        self,
        device: Device,
        stimulus: Source | None,
        inputs: LiveInputs,
        path: Path,
        overwrite: bool,
    ) -> None:
        self.path, self._overwrite, self._duration = path, overwrite, inputs.duration
        self._device, self._stimulus = device, stimulus
        self._prepared = Prepared(device.streams, stimulus)
        self._heard = Heard(
            self._prepared.streams,
            sounds=inputs.sounds,
            delay=inputs.audio_delay,
            encoding=inputs.encoding,
        )
        self.streams = self._heard.streams
        self.failure: Exception | None = None

    def recorder(self, attrs: Mapping[str, Any] | None = None) -> Recorder:
        """A new recording, which holds any stimulus file too."""
        recorder = Recorder(self.path, self._device.streams, overwrite=self._overwrite, attrs=attrs)
        if self._stimulus:
            scanner.keep_stimulus(self._stimulus, self.path)
        return recorder

    def run(self, session: Loop, recorder: Recorder) -> list[str]:
        """Record and deliver until the run ends, and return the notes on it."""
        device, wanted = self._device, session.inputs
        pieces = device.deliveries(wanted, duration=self._duration, record=recorder.write)
        say(f"Recording to {self.path}. Ctrl-C ends the run and saves it.")
        try:
            with recorder, session, closing(pieces):
                session.run([self._heard(self._prepared.join(pieces, wanted))], stop=device.stop)
        except (OSError, ValueError) as error:
            self.failure = error
        return [*session.notes(), *device.notes(), *[str(self.failure)] * bool(self.failure)]

    def add(self, write: Callable[[zarr.Group], object]) -> None:
        """Write what was found into the finished recording."""
        try:
            write(zarr.open_group(self.path, mode="r+"))
            say(f"Saved {self.path}")
        except OSError as error:
            self.failure = self.failure or error

    def origin(self) -> float:
        """LSL's clock at the run's time 0."""
        return self._device.timeline.origin

    def backlog(self) -> float:
        return self._device.status()[RESPONSE].backlog

    def alerts(self) -> Iterator[str]:
        for role, status in self._device.status().items():
            sfreq = self._device.streams[role].sfreq or 1.0
            if status.state != "ok":
                yield f"{status.name!r} is {status.state}."
            if status.n_lost:
                yield f"{status.name!r} has lost {status.n_lost:,} samples."
            if status.backlog > max(_BACKLOG_SECONDS, 2 / sfreq):
                yield f"{status.name!r} has a backlog of {status.backlog:.0f} s."


def _lsl_names(inputs: LiveInputs, online: Online) -> dict[str, str]:
    """The LSL stream in each role. A talker's role is its own name."""
    talkers = [t for t in [online.attended or "", *online.talkers] if t.startswith("lsl:")]
    stimulus = (
        inputs.stimulus or [*talkers, inputs.response if inputs.triggers else "lsl:Markers"][0]
    )
    if not inputs.response.startswith("lsl:") and not split_spec(inputs.response)[0].exists():
        raise FileNotFoundError(
            f"There is no folder {inputs.response}. Make the scanner's export folder first, or "
            "write lsl:NAME for a stream."
        )
    for name in (inputs.response, stimulus):
        if not name.startswith("lsl:"):
            raise ValueError(
                f"{name!r} is no live stream; write lsl:NAME, or name a scanner's folder. Sound "
                "files that markers start go in --sounds, and `neurill replay` takes recordings."
            )
    if inputs.stimulus_start or inputs.tr:
        raise ValueError("--stimulus-start and --tr are for a scanner's folder, not for LSL.")
    return {"response": inputs.response, "stimulus": stimulus, **{t: t for t in talkers}}
