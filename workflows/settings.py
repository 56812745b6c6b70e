"""The options that every command which runs a pipeline takes."""

from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from cyclopts import Group, Parameter

from .values import (
    FINITE,
    NOT_NEGATIVE,
    POSITIVE,
    SEVERAL,
    Band,
    DecimalMark,
    Encoding,
    Frequency,
    NotNegative,
    Number,
    Positive,
    Rate,
    TimeUnit,
    TriggerSettings,
    Words,
    must_be,
)

_INPUTS, _STUDY, _PREPARATION, _SCAN, _MODEL, _ONLINE, _OUTPUT = (
    Group.create_ordered(name)
    for name in ("Inputs", "Subjects", "Preparation", "fMRI", "Model", "While it runs", "Output")
)
_PERMUTATIONS = must_be("0, or from 100 to 1,000,000", lambda n: n == 0 or 100 <= n <= 1_000_000)


@Parameter(name="*", show_default=False)
@dataclass(frozen=True, kw_only=True)
class Reading:
    """What a file may leave open.

    Attributes:
        sfreq: The rate in Hz of arrays that state none, and of times counted in samples.
        time_unit: The unit of a table's times, where its header does not say.
        decimal: A table's decimal mark, where its numbers are ambiguous.
        encoding: The encoding of text that is not UTF-8, such as cp1252 or utf-16.
        triggers: Rules for the trigger channel, in place of those worked out: any of
            idle=255,mask=0xFF,settle=2,held=yes,inverted=no. With auto, a stimulus of one channel
            is read as one, whatever its name.
        allow_maxshield: Open MEG that was recorded with active shielding, and not MaxFiltered.
    """

    sfreq: Rate = None
    time_unit: TimeUnit = None
    decimal: DecimalMark = None
    encoding: Encoding = None
    triggers: TriggerSettings = None
    allow_maxshield: bool = False

    @property
    def reading(self) -> dict[str, Any]:
        """These options as the keywords of `open_recording`."""
        return {option.name: getattr(self, option.name) for option in fields(Reading)}


@dataclass(frozen=True, kw_only=True)
class _Pairs:
    """Responses and their stimuli.

    Attributes:
        response: The brain recording, as PATH or PATH:STREAM. Repeat it for each run.
        stimulus: Each run's stimulus, or one for all. By default, the response's own triggers.
        stimulus_start: When the stimulus starts: seconds from the recording's first sample, a
            trigger's name (trigger:7 for a numeric code), or channel:NAME to find the sound in a
            channel that recorded it.
        tr: The repetition time in seconds of fMRI that states none, or a wrong one.
    """

    response: Words = field(default_factory=list)
    stimulus: Words = field(default_factory=list)
    stimulus_start: Words = field(default_factory=list)
    tr: Positive = None


@Parameter(name="*", show_default=False, group=_INPUTS)
@dataclass(frozen=True, kw_only=True)
class Files(Reading, _Pairs):
    """The recordings, and how to read them."""


@Parameter(name="*", show_default=False, group=_INPUTS)
@dataclass(frozen=True, kw_only=True)
class Inputs(Files):
    """What to read.

    Attributes:
        stimulus_end: When it ends, as seconds or a trigger. This corrects the drift of its clock.
        sounds: A table of trigger codes and the sound files that they start.
        audio_delay: Seconds from a trigger, or the stimulus's start, to the sound at the ear.
        montage: A standard montage, or a FIF file, with the sensors' positions.
        confounds: For each fMRI run, a table of signals to regress out, as fMRIPrep writes it.
        confound_columns: Its columns, or any of: motion (the default), motion24, wm_csf, global,
            compcor, cosine, outliers.
    """

    stimulus_end: Words = field(default_factory=list)
    sounds: Path | None = None
    audio_delay: Number = None
    montage: str | None = None
    confounds: Words = field(default_factory=list)
    confound_columns: Words = field(default_factory=list)

    def of_runs(self, runs: slice) -> Self:
        """Only these responses. An option that was given once for all stays."""
        keys = ("stimulus", "stimulus_start", "stimulus_end", "confounds")
        each = {key: own[runs] for key in keys if len(own := getattr(self, key)) > 1}
        return replace(self, response=self.response[runs], **each)

    def with_recording(self, recording: Path | None) -> Self:
        """`neurill replay` takes its first response without the option."""
        return replace(self, response=[str(recording), *self.response]) if recording else self


@Parameter(name="*", show_default=False, group=_STUDY)
@dataclass(frozen=True, kw_only=True)
class Study:
    """Whose recordings to fit.

    Attributes:
        subject: The subjects to fit, by default all. --response is then a BIDS folder, a CND
            folder, or a name with {subject} and perhaps {run}, and --out is a folder.
        task: The task in a BIDS folder, if it has several.
        session: The sessions in a BIDS folder, if it has several. They are fitted together.
        entity: Other choices in a BIDS folder, such as space-T1w or run-2.
        permutations: How many the cluster test across subjects uses, by default 1024. 0 skips it.
        earlier: Results of other listeners. The fit starts from the mean of their kernels.
    """

    subject: Words = field(default_factory=list)
    task: Words = field(default_factory=list)
    session: Words = field(default_factory=list)
    entity: Words = field(default_factory=list)
    permutations: Annotated[int, _PERMUTATIONS] = 1024
    earlier: Annotated[list[Path], SEVERAL] = field(default_factory=list)


@Parameter(name="*", show_default=False, group=_INPUTS)
@dataclass(frozen=True, kw_only=True)
class LiveInputs:
    """What to subscribe to.

    Attributes:
        response: The brain signal, as lsl:NAME. A stream's type, such as lsl:EEG, also does.
            For fMRI, the scanner's export folder, as FOLDER or FOLDER:SERIES.
        stimulus: Markers, audio or features, as lsl:NAME or lsl:NAME:CHANNEL. By default
            lsl:Markers, or else the response's trigger channel. Beside a scanner's folder,
            markers or a file.
        stimulus_start: With a scanner: the seconds into the scan at which the stimulus file
            starts, or the marker that is the scanner's trigger.
        tr: The repetition time in seconds, if the scanner's files do not state it.
        sounds: A table of markers and the sound files that they start.
        audio_delay: Seconds from a marker, or the stimulus's stamps, to the sound at the ear.
        duration: End after this many seconds. By default, Ctrl-C ends the run.
        montage: A standard montage, or a FIF file, with the sensors' positions.
        timeout: Seconds to look for the streams, by default 10, or to wait for a scan, 600.
        encoding: The encoding of tables that are not UTF-8, such as cp1252 or utf-16.
        triggers: Rules for the response's trigger channel, as in `neurill fit`.
    """

    response: str = ""
    stimulus: str = ""
    stimulus_start: str | None = None
    tr: Positive = None
    sounds: Path | None = None
    audio_delay: Annotated[float, FINITE] = 0.0
    duration: Positive = None
    montage: str | None = None
    timeout: Positive = None
    encoding: Encoding = None
    triggers: TriggerSettings = None


@Parameter(name="*", show_default=False, group=_ONLINE)
@dataclass(frozen=True, kw_only=True)
class Online:
    """What a live or replayed run does as it goes.

    Attributes:
        saved: Start from this saved result, and use its pipeline. A saved classifier or word
            decoder decodes each trial.
        freeze: Predict with the saved model alone.
        classify: Decode each trial's label, with a classifier that learns from those before it.
        talkers: Decode which of these is attended: channels of the stimulus, files or lsl:NAME.
        attended: The talker that the decoder learns from and is scored on.
        window: Seconds of data behind each decision about attention, by default 10.
        outlet: Publish predictions, scores and decisions over LSL.
        no_gui: Show the status in the terminal only.
    """

    saved: Annotated[Path | None, Parameter(name="--model")] = None
    freeze: bool = False
    classify: bool = False
    talkers: Words = field(default_factory=list)
    attended: str | None = None
    window: Annotated[float, POSITIVE] = 10.0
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

    def decodes_trials(self) -> bool:
        if self.classify or not self.saved:
            return self.classify
        from ..sources.store.results import trial_groups

        return bool(trial_groups(self.saved))


@Parameter(name="*", show_default=False, group=_PREPARATION)
@dataclass(frozen=True, kw_only=True)
class Channels:
    """Which channels are used, and at what rate.

    Attributes:
        channels: Names or types of the channels to use. By default the good data channels.
        exclude: Channels to leave out.
        reference: Re-reference to these channels, or to "average".
        resample: The model's rate in Hz. By default 100, or the recording's own up to 130.
    """

    channels: Words = field(default_factory=list)
    exclude: Words = field(default_factory=list)
    reference: Words = field(default_factory=list)
    resample: Frequency = None


@Parameter(name="*", show_default=False, group=_PREPARATION)
@dataclass(frozen=True, kw_only=True)
class Preparation(Channels):
    """What happens before the model.

    Attributes:
        pipeline: A TOML file that spells out stages, features and model.
        features: What to take from the stimulus. For a sound: envelope (the default), onsets,
            spectrogram, spectrogram-onsets, filterbank or filterbank-onsets. For events: impulses
            (the default), boxcars or a numeric column. For tones: trigger, edge, derivative or
            pulse. For words: rate, or meaning. For a signal: its columns. In fMRI, events are
            boxcars by default, and words their rate.
        embeddings: A file of word vectors. The features are then the words' rate and meaning.
        n_bands: The number of bands in the spectrogram, by default 16.
        compress: Compress a sound's features: none, db, power (0.6) or an exponent. By default 0.3
            for a spectrogram and its onsets, and otherwise none.
        labels: The events to model, each as a predictor. By default all, if there are at most 32.
        nuisance: Names or types (eog, ecg) of channels to regress out.
        denoise: Any of: channels (drop flat and saturated ones), tspca, ica (tspca with virtual
            references), sns, dss.
        notch: Remove this line frequency and its harmonics.
        band: The pass band in Hz, where 0 leaves a side open. By default 1 15; fMRI has none.
        reject: Leave out movements, pops and blinks beyond this many robust standard deviations,
            by default 5. 0 keeps them.
    """

    pipeline: Path | None = None
    features: Words = field(default_factory=list)
    embeddings: str | None = None
    n_bands: Annotated[int | None, POSITIVE] = None
    compress: str | None = None
    labels: Words = field(default_factory=list)
    nuisance: Words = field(default_factory=list)
    denoise: Words = field(default_factory=list)
    notch: Frequency = None
    band: Band = None
    reject: NotNegative = None


@Parameter(name="*", show_default=False, group=_SCAN)
@dataclass(frozen=True, kw_only=True)
class Scan:
    """What happens to fMRI before the model.

    Attributes:
        mask: A NIfTI image of the voxels to keep, or ATLAS:3,7 for some regions. By default all.
        atlas: A NIfTI image of numbered regions. The mean of each is fitted instead of its voxels.
        realign: Correct head motion. By default only for a scanner's own files.
        template: The volume to realign to. By default the first.
        slice_timing: Interpolate each slice to the start of its volume.
        dummies: Volumes to drop at the start of each run. The others keep their times.
        detrend: The window in seconds for removing drift, by default 120. 0 keeps the drift.
        trim: Seconds to drop at each end of a run, after detrending.
        regress_motion: Regress out the six measured parameters of head motion.
        regress_rate: Regress out the word rate, so that only the words' meaning is scored.
    """

    mask: Path | None = None
    atlas: Path | None = None
    realign: Annotated[bool | None, Parameter(negative="--no-realign")] = None
    template: Path | None = None
    slice_timing: bool = False
    dummies: Annotated[int | None, NOT_NEGATIVE] = None
    detrend: NotNegative = None
    trim: NotNegative = None
    regress_motion: bool = False
    regress_rate: bool = False


@Parameter(name="*", show_default=False, group=_MODEL)
@dataclass(frozen=True, kw_only=True)
class Model:
    """What is fitted.

    Attributes:
        tmin: The first lag in seconds, by default -0.1 (fMRI: 2). Positive is brain after stimulus.
        tmax: The last lag in seconds, by default 0.5 (fMRI: 8).
        backward: Fit a decoder, which reconstructs the stimulus from the brain.
        solver: By default adaptive (ridge with a learned prior) for MEG and EEG, ridge for fMRI.
        alpha: Ridge's penalty, or a grid of them. By default the grid adapts to the data.
        per_target: Choose a ridge penalty for each channel, as fMRI always does.
        bootstraps: Choose the penalty on this many random splits into blocks, not on the folds.
        error: The error that boosting lowers, by default l2.
        basis: The length in seconds of boosting's basis window.
        cv: The number of cross-validation folds, by default 5.
        gap: The least number of seconds left out between folds, whose blocks start five times as
            long.
        half_life: Forget old data with this half-life in seconds.
        pad: Pad the edges of trials with zeros, which suits short epochs.
    """

    tmin: Number = None
    tmax: Number = None
    backward: bool = False
    solver: Literal["adaptive", "ridge", "boosting"] | None = None
    alpha: Annotated[list[float], SEVERAL, NOT_NEGATIVE] = field(default_factory=list)
    per_target: bool = False
    bootstraps: Annotated[int | None, POSITIVE] = None
    error: Literal["l1", "l2"] | None = None
    basis: NotNegative = None
    cv: int | None = None
    gap: NotNegative = None
    half_life: Positive = None
    pad: bool = False


@Parameter(name="*", show_default=False, group=_OUTPUT)
@dataclass(frozen=True, kw_only=True)
class Output:
    """Where the result goes.

    Attributes:
        out: The zarr store to write.
        overwrite: Replace an earlier result at --out. A recording there is never replaced.
        json: Print one JSON object on stdout.
    """

    out: Path | None = None
    overwrite: bool = False
    json: bool = False


@Parameter(name="*", show_default=False, group=_OUTPUT)
@dataclass(frozen=True, kw_only=True)
class ModelOutput(Output):
    """Where a model goes.

    Attributes:
        maps: Also write each voxel's r to this NIfTI file, or each vertex's to this GIFTI file.
        cleaned: Also write the response, as its stages leave it, to this zarr store.
    """

    maps: Path | None = None
    cleaned: Path | None = None

    @property
    def paths(self) -> dict[str, Path]:
        """Those that were given, by option."""
        named = {"--out": self.out, "--maps": self.maps, "--cleaned": self.cleaned}
        return {option: path for option, path in named.items() if path}


@Parameter(name="*", show_default=False, group=_OUTPUT)
@dataclass(frozen=True, kw_only=True)
class Rehearsal:
    """Checking a fit without doing it.

    Attributes:
        dry_run: Print the streams, their overlap, the stages and the memory needed, and stop.
        write_pipeline: Make a dry run, and write its pipeline to this TOML file.
    """

    dry_run: bool = False
    write_pipeline: Path | None = None

    @property
    def wanted(self) -> bool:
        return self.dry_run or self.write_pipeline is not None


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Analysis:
    preparation: Preparation = field(default_factory=Preparation)
    scan: Scan = field(default_factory=Scan)
    model: Model = field(default_factory=Model)
    output: ModelOutput = field(default_factory=ModelOutput)

    @property
    def shapes_the_pipeline(self) -> bool:
        return (self.preparation, self.scan, self.model) != (Preparation(), Scan(), Model())
