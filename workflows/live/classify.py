"""`replay` and `live` with a classifier or a word decoder."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import zarr

from ...engine import layout
from ...engine.decoding.live import LearnedClasses, NearestWords, SavedClasses, TrialClassifier
from ...engine.decoding.scoreboard import Findings
from ...engine.fmri import is_fmri
from ...engine.pipeline import RESPONSE, STIMULUS
from ...engine.streams import Stream, listed
from ...gui.viewer import Viewer
from ...sinks.live.journal import Journal
from ...sinks.store.categories import KIND, write_session
from ...sinks.store.writing import create_store
from ...sinks.terminal import print_json, say
from ...sinks.terminal.guesses import show_confusion
from ...sources.live.pacing import Pacer, rewindable
from ...sources.opening import spec_name
from ...sources.runs import common_streams
from ...sources.store.categories import load_classifier, load_word_decoder
from ...sources.store.results import trial_groups
from ..decoding.settings import Estimation
from ..decoding.trials import described, recipe_for
from ..inputs import open_inputs
from ..outputs import check_paths
from ..settings import LiveSettings, Output, ReplaySettings, SessionSettings
from .attachments import attachments
from .session import Session

_RECIPE = ("tmin", "tmax", "channels", "exclude", "reference", "resample", "band")
_ALWAYS = (
    "model",
    "sinks",
    "verbose",
    "freeze",
    "classify",
    "outlet",
    "no_gui",
    "labels",
    "out",
    "overwrite",
    "json",
)

Maker = Callable[[Mapping[str, Stream]], TrialClassifier]


def decoder_maker(online: SessionSettings) -> Maker:
    """Read the decoder and check the settings, before any stream is awaited."""
    given = online.given(SessionSettings)
    saved, labels, mask = online.model, online.labels, online.mask
    if online.classify and (saved or online.freeze):
        raise ValueError("`classify` learns a new classifier, so it takes no `model` or `freeze`.")
    words = (
        load_word_decoder(saved) if saved and layout.WORD_DECODER in trial_groups(saved) else None
    )
    classifier = load_classifier(saved) if saved and not words else None
    allowed = _ALWAYS if classifier else (*_ALWAYS, *_RECIPE, "mask")
    if others := [f"`{key}`" for key in given if key not in allowed]:
        cause = "A saved classifier brings its own recipe, and" if classifier else "Decoding trials"
        raise ValueError(f"{cause} takes no {', '.join(others)}.")
    options = Estimation(**{key: given[key] for key in _RECIPE if key in given})

    def choose(streams: Mapping[str, Stream]) -> TrialClassifier:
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

    def make(streams: Mapping[str, Stream]) -> TrialClassifier:
        decoder = choose(streams)
        say(f"{decoder.trials.stream.n_channels:,} channels: {described(decoder.trials.recipe)}.")
        return decoder

    return make


def run_replay(settings: ReplaySettings, viewer: Viewer) -> Findings:
    inputs = online = output = settings.with_recording()
    make, pace, sinks = decoder_maker(settings), settings.speed or 1.0, settings.sinks
    if inputs.confounds or inputs.confound_columns:
        raise ValueError("Decoding trials takes no `confounds`.")
    check_paths(output, inputs.data)
    runs = open_inputs(inputs)
    streams, viewer.title = common_streams(runs), ", ".join(map(spec_name, inputs.responses))
    viewer.duration, attach = sum(run.duration for run in runs), attachments(online, viewer)

    def play(pacer: Pacer) -> tuple[TrialClassifier, Session]:
        decoder = make(streams)
        with Session(decoder, sinks, attach=attach, pacer=pacer, status=True) as session:
            session.replay(runs)
        return decoder, session

    decoder, session = rewindable(play, pace)
    notes = [*dict.fromkeys(note for run in runs for note in run.notes), *session.notes()]
    if output.out:
        with create_store(output.out, overwrite=output.overwrite, kind=KIND) as root:
            _save(decoder, notes, root)
        say(f"Saved {output.out}")
    return _conclude(decoder, notes, output, viewer)


def run_live(settings: LiveSettings, viewer: Viewer) -> Findings:
    """Whatever ends the run, its guesses are saved before any error is raised."""
    from .capture import capturing

    inputs = online = settings
    make, sinks = decoder_maker(settings), settings.sinks
    if inputs.sounds is not None or inputs.audio_delay:
        raise ValueError("`sounds` and `audio_delay` cannot be used to decode trials live.")
    with capturing(settings, viewer) as capture:
        decoder, recorder = make(capture.streams), capture.recorder()
        session = Session(
            decoder,
            sinks,
            attach=[lambda _: Journal(recorder), *attachments(online, viewer)],
            status=True,
            behind=capture.backlog,
            origin=capture.origin,
            alerts=capture.alerts,
        )
        notes = capture.run(session)
    capture.add(partial(_save, decoder, notes))
    if capture.failure:
        raise capture.failure
    if capture.breakdown:
        raise ValueError(
            f"{capture.breakdown} {capture.path} keeps the whole recording, whose trials "
            "`neurill replay` can decode."
        )
    return _conclude(decoder, notes, settings, viewer)


def _save(decoder: TrialClassifier, notes: Sequence[str], root: zarr.Group) -> None:
    learned = decoder.classifier() if isinstance(decoder, LearnedClasses) else None
    write_session(root, decoder.scoreboard(), learned, notes)


def _conclude(
    decoder: TrialClassifier, notes: list[str], output: Output, viewer: Viewer
) -> Findings:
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
    if output.json:
        guesses = [guess._asdict() for guess in decoder.guesses]
        print_json(findings.board.summary() | {"guesses": guesses, "notes": notes})
    viewer.finish(findings, wait=not output.json)
    return findings
