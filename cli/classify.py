"""`live` and `replay` with a classifier or a word decoder."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import fields, replace

import zarr

from ..engine import layout
from ..engine.decoding.live import LearnedClasses, NearestWords, SavedClasses, TrialDecoder
from ..engine.decoding.scoreboard import Findings, Guess
from ..engine.fmri import is_fmri
from ..engine.pipeline import RESPONSE, STIMULUS
from ..engine.streams import Stream, listed
from ..gui.trials import findings_messages
from ..sinks.categories import KIND, write_session
from ..sinks.guesses import GuessOutlets, show_confusion, show_guess
from ..sinks.recorder import Recorder
from ..sinks.store import create_store
from ..sinks.terminal import say
from ..sources.categories import load_classifier, load_word_decoder
from ..sources.opening import spec_name
from ..sources.prepared import Prepared
from ..sources.results import trial_groups
from ..sources.runs import common_streams
from . import scanner
from .categories import Estimation
from .category_trials import described, recipe_for
from .live import acquire, device_alerts, recording_path
from .options import Analysis, Inputs, LiveInputs, Online
from .pacing import Pacer, parse_speed
from .study import check_paths
from .trial_session import TrialFeed, TrialSession
from .viewer import Viewer

_RECIPE = ("tmin", "tmax", "channels", "exclude", "reference", "resample", "band")
_ALWAYS = ("saved", "freeze", "classify", "outlet", "no_gui", "labels", "out", "overwrite", "json")

Maker = Callable[[Mapping[str, Stream]], TrialDecoder]


def decoder_maker(online: Online, analysis: Analysis) -> Maker:
    """Read the decoder and check the options, before any stream is awaited."""
    groups = (online, *(getattr(analysis, field.name) for field in fields(analysis)))
    given = {k: v for own in groups for k, v in vars(own).items() if v != vars(type(own)())[k]}
    saved, labels, mask = online.saved, analysis.preparation.labels, analysis.scan.mask
    if online.classify and (saved or online.freeze):
        raise ValueError("--classify learns a new classifier, so it takes no --model or --freeze.")
    words = (
        load_word_decoder(saved) if saved and layout.WORD_DECODER in trial_groups(saved) else None
    )
    classifier = load_classifier(saved) if saved and not words else None
    allowed = _ALWAYS if classifier else (*_ALWAYS, *_RECIPE, "mask")
    if others := [f"--{key.replace('_', '-')}" for key in given if key not in allowed]:
        cause = "A saved classifier brings its own recipe, and" if classifier else "Decoding trials"
        raise ValueError(f"{cause} takes no {', '.join(others)}.")
    options = Estimation(**{key: given[key] for key in _RECIPE if key in given})

    def make(streams: Mapping[str, Stream]) -> TrialDecoder:
        response, stimulus = streams[RESPONSE], streams[STIMULUS]
        if stimulus.kind != "events":
            raise ValueError(f"{stimulus.name!r} holds no events. Give markers or a table of them.")
        if stimulus.ch_names and (unknown := sorted(set(labels) - set(stimulus.ch_names))):
            raise ValueError(
                f"No event has the label {listed(unknown)}. They have {listed(stimulus.ch_names)}."
            )
        if classifier:
            return SavedClasses(classifier, response, labels=labels)
        windowed = is_fmri(response) and given.keys() & {"tmin", "tmax"}
        recipe = recipe_for(streams, mask, replace(options, method="average" if windowed else None))
        if words:
            recipe = replace(recipe, shifts=(0.0,))
            return NearestWords(words[0], recipe, response, coordinates=words[1], labels=labels)
        return LearnedClasses(recipe, response, labels=labels)

    return make


def replay(inputs: Inputs, speed: str, online: Online, analysis: Analysis, viewer: Viewer) -> None:
    make, pace, output = decoder_maker(online, analysis), parse_speed(speed), analysis.output
    if inputs.confounds or inputs.confound_columns:
        raise ValueError("Decoding trials takes no --confounds.")
    check_paths(inputs, output)
    runs = inputs.open()
    streams, viewer.title = common_streams(runs), ", ".join(map(spec_name, inputs.response))
    viewer.duration = sum(run.duration for run in runs)

    def play(pacer: Pacer) -> TrialSession:
        session = _session(make(streams), online, pacer=pacer)
        with _shown(session, viewer):
            session.replay(runs)
        return session

    session = viewer.replay(play, pace)
    notes = [*dict.fromkeys(note for run in runs for note in run.notes), *session.notes()]
    if output.out:
        with create_store(output.out, overwrite=output.overwrite, kind=KIND) as root:
            _save(root, session.decoder, notes)
        say(f"Saved {output.out}")
    _conclude(session.decoder, notes, analysis, viewer)


def live(inputs: LiveInputs, online: Online, analysis: Analysis, viewer: Viewer) -> None:
    """Whatever ends the run, its guesses are saved before any error is raised."""
    path, make = recording_path(analysis.output), decoder_maker(online, analysis)
    inputs.check()
    if inputs.sounds or inputs.audio_delay:
        raise ValueError("--sounds and --audio-delay cannot be used to decode trials live.")
    scanned = scanner.watches_a_folder(inputs)
    stimulus = scanner.stimulus_file(inputs) if scanned else None
    viewer.title, viewer.duration = "Scanner" if scanned else inputs.response, inputs.duration or 0
    viewer.recording, failure = str(path), None
    with acquire(inputs, online, scanned=scanned, markers=stimulus is None) as device:
        prepared = Prepared(device.streams, stimulus)
        session = _session(
            make(prepared.streams),
            online,
            origin=lambda: device.timeline.origin,
            alerts=lambda: device_alerts(device),
        )
        wanted = session.inputs(prepared.streams[STIMULUS])
        recorder = Recorder(path, device.streams, overwrite=analysis.output.overwrite)
        if stimulus:
            scanner.keep_stimulus(stimulus, path)
        session.sinks.append(lambda guess: recorder.record(layout.GUESSES, guess._asdict()))
        pieces = device.deliveries(wanted, duration=inputs.duration, record=recorder.write)
        say(f"Recording to {path}. Ctrl-C ends the run and saves it.")
        try:
            with recorder, _shown(session, viewer), closing(pieces):
                session.run([filter(None, prepared.join(pieces, wanted))], stop=device.stop)
        except (OSError, ValueError) as error:
            failure = error
        notes = [*session.notes(), *device.notes(), *[str(failure)] * bool(failure)]
    try:
        _save(zarr.open_group(path, mode="r+"), session.decoder, notes)
        say(f"Saved {path}")
    except OSError as error:
        failure = failure or error
    if failure:
        raise failure
    _conclude(session.decoder, notes, analysis, viewer)


def _session(
    decoder: TrialDecoder,
    online: Online,
    *,
    pacer: Pacer | None = None,
    origin: Callable[[], float] | None = None,
    alerts: Callable[[], Iterable[str]] = tuple,
) -> TrialSession:
    say(f"{decoder.trials.stream.n_channels:,} channels: {described(decoder.trials.recipe)}.")
    sinks: list[Callable[[Guess], object]] = [show_guess]
    if online.outlet:
        from ..sources.liblsl import load_lsl

        # A live run has loaded it already, with the user's settings.
        sinks.insert(0, outlets := GuessOutlets(load_lsl(local=True), decoder.classes, origin))
        say(f"Publishing {', '.join(f'lsl:{name}' for name in outlets.names)}")
    return TrialSession(decoder, sinks, pacer=pacer, alerts=alerts)


def _shown(session: TrialSession, viewer: Viewer) -> AbstractContextManager[object]:
    return viewer.follow(
        session, TrialFeed(session, viewer.title, viewer.duration, viewer.recording)
    )


def _save(root: zarr.Group, decoder: TrialDecoder, notes: Sequence[str]) -> None:
    learned = decoder.classifier() if isinstance(decoder, LearnedClasses) else None
    write_session(root, decoder.scoreboard(), learned, notes)


def _conclude(decoder: TrialDecoder, notes: list[str], analysis: Analysis, viewer: Viewer) -> None:
    findings = Findings(decoder.scoreboard(), notes=notes)
    for note in notes:
        say(note)
    if not decoder.guesses:
        raise ValueError(
            "No trial was decoded. That takes events with their whole window in the recording "
            "and, to learn from, two labels or more."
        )
    show_confusion(findings.board.classes, findings.board.confusion)
    say(findings.verdict())
    if analysis.output.json:
        guesses = [guess._asdict() for guess in decoder.guesses]
        print(json.dumps(findings.board.summary() | {"guesses": guesses, "notes": notes}))
    viewer.keep(lambda: findings_messages(findings, viewer.title), wait=not analysis.output.json)
