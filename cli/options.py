"""The options that every command which runs a pipeline takes."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Group, Parameter

if TYPE_CHECKING:
    from ..sources.runs import Run

_INPUTS, _PREPARATION, _MODEL, _ONLINE, _OUTPUT = (
    Group.create_ordered(name)
    for name in ("Inputs", "Preparation", "Model", "While it runs", "Output")
)
Words = Annotated[list[str], Parameter(consume_multiple=True)]


@Parameter(name="*", show_default=False, group=_INPUTS)
@dataclass(kw_only=True)
class Inputs:
    """What to read.

    Attributes:
        response: The brain recording, as PATH or PATH:STREAM. Repeat it for each run.
        stimulus: Each run's stimulus, or one for all. By default, the response's own triggers.
        stimulus_start: When the stimulus starts: seconds from the recording's first sample, a
            trigger's name (trigger:7 for a numeric code), or channel:NAME to find the sound in a
            channel that recorded it.
        stimulus_end: When it ends, as seconds or a trigger. This corrects the drift of its clock.
        sounds: A table of trigger codes and the sound files that they start.
        audio_delay: Seconds from a trigger, or the stimulus's start, to the sound at the ear.
        sfreq: The rate in Hz of arrays that state none.
        time_unit: The unit of a table's times, where its header does not say.
        decimal: A table's decimal mark, where its numbers are ambiguous.
    """

    response: Words = field(default_factory=list)
    stimulus: Words = field(default_factory=list)
    stimulus_start: list[str] = field(default_factory=list)
    stimulus_end: list[str] = field(default_factory=list)
    sounds: Path | None = None
    audio_delay: float = 0.0
    sfreq: float | None = None
    time_unit: Literal["s", "ms", "us", "samples"] | None = None
    decimal: Literal[".", ","] | None = None

    def open(self) -> "list[Run]":
        from ..sources.runs import open_runs

        if not self.response:
            raise ValueError("Name the brain recording with --response.")
        return open_runs(
            self.response,
            self.stimulus,
            starts=self.stimulus_start,
            ends=self.stimulus_end,
            sounds=self.sounds,
            delay=self.audio_delay,
            sfreq=self.sfreq,
            time_unit=self.time_unit,
            decimal=self.decimal,
        )


@Parameter(name="*", show_default=False, group=_INPUTS)
@dataclass(kw_only=True)
class LiveInputs:
    """What to subscribe to.

    Attributes:
        response: The brain signal, as lsl:NAME. A stream's type, such as lsl:EEG, also does.
        stimulus: Markers, audio or features, as lsl:NAME. By default lsl:Markers.
        sounds: A table of markers and the sound files that they start.
        audio_delay: Seconds from a marker, or the stimulus's stamps, to the sound at the ear.
        duration: End after this many seconds. By default, Ctrl-C ends the run.
        montage: A standard montage, or a FIF file, with the sensors' positions.
        timeout: Seconds to look for the streams, by default 10.
    """

    response: str = ""
    stimulus: str = ""
    sounds: Path | None = None
    audio_delay: float = 0.0
    duration: float | None = None
    montage: str | None = None
    timeout: float = 10.0

    def names(self, online: "Online") -> dict[str, str]:
        """The stream in each role. A talker's role is its own name."""
        if not self.response:
            raise ValueError("Name the brain signal with --response lsl:NAME.")
        for option, seconds in [("duration", self.duration), ("timeout", self.timeout)]:
            if seconds is not None and not 0 < seconds < float("inf"):
                raise ValueError(f"--{option} {seconds} must be a positive number of seconds.")
        talkers = [t for t in [online.attended or "", *online.talkers] if t.startswith("lsl:")]
        stimulus = self.stimulus or [*talkers, "lsl:Markers"][0]
        for name in (self.response, stimulus):
            if not name.startswith("lsl:"):
                raise ValueError(
                    f"{name!r} is no live stream; write lsl:NAME. Sound files that markers start "
                    "go in --sounds, and `neurill replay` takes recordings."
                )
        return {"response": self.response, "stimulus": stimulus, **{t: t for t in talkers}}


@Parameter(name="*", show_default=False, group=_ONLINE)
@dataclass(kw_only=True)
class Online:
    """What a live or replayed run does as it goes.

    Attributes:
        saved: Start from this saved result, and use its pipeline.
        freeze: Predict with the saved model alone.
        talkers: Decode which of these is attended: channels of the stimulus, files or lsl:NAME.
        attended: The talker that the decoder learns from and is scored on.
        window: Seconds of data behind each decision about attention, by default 10.
        outlet: Publish predictions, scores and decisions over LSL.
        no_gui: Show the status in the terminal only.
    """

    saved: Annotated[Path | None, Parameter(name="--model")] = None
    freeze: bool = False
    talkers: Words = field(default_factory=list)
    attended: str | None = None
    window: float = 10.0
    outlet: bool = False
    no_gui: bool = False

    @property
    def target(self) -> str | None:
        """The talker that is scored, if there are talkers."""
        if self.talkers and not (self.attended or self.freeze):
            raise ValueError(
                "--talkers needs --attended, the one to learn from, or --model with --freeze."
            )
        return self.attended or next(iter(self.talkers), None)


@Parameter(name="*", show_default=False, group=_PREPARATION)
@dataclass(kw_only=True)
class Preparation:
    """What happens before the model.

    Attributes:
        pipeline: A TOML file that spells out stages, features and model.
        features: What to take from the stimulus. For a sound: envelope (the default), onsets,
            spectrogram, spectrogram-onsets, filterbank or filterbank-onsets. For events: impulses
            (the default), boxcars or a numeric column. For tones: trigger, edge, derivative or
            pulse. For a signal: its columns.
        n_bands: The number of bands in the spectrogram, by default 16.
        compress: Compress a sound's features: db, power (0.6) or an exponent.
        labels: The events to model, each as a predictor. By default all, if there are at most 32.
        channels: Names or types of the channels to use. By default the good data channels.
        exclude: Channels to leave out.
        nuisance: Names or types (eog, ecg) of channels to regress out.
        reference: Re-reference to these channels, or to "average".
        denoise: Any of: channels (drop flat and saturated ones), tspca, ica (tspca with virtual
            references), sns, dss.
        notch: Remove this line frequency and its harmonics.
        resample: The model's rate in Hz. By default 100, or the recording's own up to 130.
        band: The pass band in Hz, where 0 leaves a side open. By default 1 15.
    """

    pipeline: Path | None = None
    features: Words = field(default_factory=list)
    n_bands: int | None = None
    compress: str | None = None
    labels: Words = field(default_factory=list)
    channels: Words = field(default_factory=list)
    exclude: Words = field(default_factory=list)
    nuisance: Words = field(default_factory=list)
    reference: Words = field(default_factory=list)
    denoise: Words = field(default_factory=list)
    notch: float | None = None
    resample: float | None = None
    band: tuple[float, float] | None = None


@Parameter(name="*", show_default=False, group=_MODEL)
@dataclass(kw_only=True)
class Model:
    """What is fitted.

    Attributes:
        tmin: The first lag in seconds, by default -0.1. Positive is brain after stimulus.
        tmax: The last lag in seconds, by default 0.5.
        backward: Fit a decoder, which reconstructs the stimulus from the brain.
        solver: By default ridge.
        alpha: Ridge's penalty, or a grid of them. By default the grid adapts to the data.
        per_target: Choose a ridge penalty for each channel.
        error: The error that boosting lowers, by default l2.
        basis: The length in seconds of boosting's basis window.
        cv: The number of cross-validation folds, by default 5.
        half_life: Forget old data with this half-life in seconds.
        pad: Pad the edges of trials with zeros, which suits short epochs.
    """

    tmin: float | None = None
    tmax: float | None = None
    backward: Annotated[bool, Parameter(alias="--decoder")] = False
    solver: Literal["ridge", "boosting"] | None = None
    alpha: Annotated[list[float], Parameter(consume_multiple=True)] = field(default_factory=list)
    per_target: bool = False
    error: Literal["l1", "l2"] | None = None
    basis: float | None = None
    cv: int | None = None
    half_life: float | None = None
    pad: bool = False


@Parameter(name="*", show_default=False, group=_OUTPUT)
@dataclass(kw_only=True)
class Output:
    """Where the result goes.

    Attributes:
        out: The zarr store to write.
        overwrite: Replace an earlier store at --out.
        json: Print one JSON object on stdout.
    """

    out: Path | None = None
    overwrite: bool = False
    json: bool = False


@Parameter(name="*")
@dataclass(kw_only=True)
class Analysis:
    preparation: Preparation = field(default_factory=Preparation)
    model: Model = field(default_factory=Model)
    output: Output = field(default_factory=Output)

    @property
    def shapes_the_pipeline(self) -> bool:
        return (self.preparation, self.model) != (Preparation(), Model())
