"""Decoding each trial as its window ends, with a saved classifier or one that learns meanwhile."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..online.progress import Progress
from ..pipeline import RESPONSE, STIMULUS
from ..stages import Pick
from ..streams import Array, Chunk, Events, Stream, listed
from ..words.decoder import WordDecoder
from .classifier import Classifier
from .responses import TrialRecipe, TrialStream
from .scoreboard import Guess, Scoreboard
from .svm import OnlineSVM
from .timing import BestShift
from .trials import Trial

_NEAREST = 5
_MOST_CLASSES = 100


class TrialClassifier(ABC):
    """Takes a recording piece by piece, and guesses each trial. Cutting changes no guess.

    Attributes:
        trials: Makes the responses.
        role: That of the events.
        classes: All that can be guessed, if that is known beforehand.
        guesses: All so far.
        origin: Where the present run began, in seconds since the first did.
        position: The time of the latest sample, on that clock.
    """

    def __init__(self, trials: TrialStream, classes: Sequence[str], labels: Sequence[str]) -> None:
        self.trials, self.classes, self._labels = trials.narrowed(), tuple(classes), set(labels)
        self.role = STIMULUS
        self.guesses: list[Guess] = []
        self.origin = self.position = 0.0
        self._known = set(classes)

    @property
    def inputs(self) -> dict[str, Stream]:
        """By role, the streams to push, with the channels to push."""
        return {self.role: Stream(self.role, 0, (), kind="events"), RESPONSE: self.trials.source}

    def push(self, role: str, piece: Chunk | Events | None) -> list[Guess]:
        """Take the response's samples or the stimulus's events; guess the trials now complete."""
        if role == RESPONSE and isinstance(piece, Chunk) and len(piece):
            self.position = self.origin + float(piece.times[-1])
        return [] if piece is None else self._decode(self.trials.push(piece))

    def end_run(self) -> list[Guess]:
        guesses = self._decode(self.trials.flush())
        self.origin = self.position + 1 / self.trials.source.sfreq
        return guesses

    def progress(self) -> Progress:
        """How it stands, in sentences. Safe to call from any thread."""
        trials = self.trials
        return Progress(
            f"Trials decoded: {len(self.guesses):,}.",
            lookahead=max(trials.recipe.window[1], 0),
            left_out=[f"{trials.n_dropped:,} events left out"] if trials.n_dropped else [],
            notes=trials.notes(),
        )

    def scoreboard(self) -> Scoreboard:
        """Safe to call from any thread."""
        return Scoreboard.of(self.guesses[:], self.classes * (len(self.classes) <= _MOST_CLASSES))

    def _decode(self, trials: list[Trial]) -> list[Guess]:
        guesses = []
        for trial in trials:
            if self._labels and trial.label not in self._labels:
                continue
            trial = trial._replace(onset=self.origin + trial.onset, time=self.origin + trial.time)
            if scores := self._scores(trial):
                scored = trial.label in self._known
                guesses.append(Guess(trial.time, trial.onset, trial.label, scores, scored))
        self.guesses += guesses
        return guesses

    @abstractmethod
    def _scores(self, trial: Trial) -> dict[str, float]:
        """Best first; none while there is no model."""


class SavedClasses(TrialClassifier):
    """A classifier that stays as it is. An event whose label is no class is decoded, not scored.

    Args:
        labels: Decode only the events with these labels.
    """

    def __init__(
        self, classifier: Classifier, stream: Stream, *, labels: Sequence[str] = ()
    ) -> None:
        super().__init__(classifier.bind(stream, live=True), classifier.classes, labels)
        self._classifier = classifier

    def _scores(self, trial: Trial) -> dict[str, float]:
        return _ranked(self.classes, self._classifier.scores(trial.data))


class NearestWords(TrialClassifier):
    """A word decoder that stays as it is. The scores are the cosines of the five nearest words.

    Args:
        recipe: It must make patterns like those that trained the decoder.
        coordinates: The places of the decoder's voxels on the grid. Without them, or without a
            grid, its columns are the channels in order.
    """

    def __init__(
        self,
        decoder: WordDecoder,
        recipe: TrialRecipe,
        stream: Stream,
        *,
        coordinates: Array | None = None,
        labels: Sequence[str] = (),
    ) -> None:
        recipe = recipe.provisional()
        trials = recipe.bind(stream)
        if coordinates is not None and stream.grid and stream.grid.is_volume:
            pick = Pick(_voxels_at(trials.stream, coordinates))
            trials = replace(recipe, stages=[*recipe.stages, pick]).bind(stream)
        if trials.n_features != decoder.n_features_in_:
            raise ValueError(
                f"The word decoder reads patterns of {decoder.n_features_in_:,} values, but a "
                f"trial of {stream.name!r} has {trials.n_features:,}. Give the `mask`, "
                "`channels`, `tmin` and `tmax` that made its patterns."
            )
        super().__init__(trials, decoder.classes_.tolist(), labels)
        self._decoder = decoder
        decoder.predict(np.zeros(trials.n_features))  # solves it before the first trial

    def _scores(self, trial: Trial) -> dict[str, float]:
        return _ranked(self.classes, self._decoder.decision_function(trial.data)[0], _NEAREST)


class LearnedClasses(TrialClassifier):
    """An `OnlineSVM` that predicts each trial, and learns from those that ended before it began.

    Args:
        labels: The classes. By default every label that occurs.
    """

    def __init__(self, recipe: TrialRecipe, stream: Stream, *, labels: Sequence[str] = ()) -> None:
        super().__init__(recipe.provisional().bind(stream), sorted(set(labels)), labels)
        self._recipe, svm = recipe.provisional(), OnlineSVM()
        self._model = BestShift(svm, recipe.shifts) if len(recipe.shifts) > 1 else svm
        self._waiting: deque[Trial] = deque()
        self._learned: deque[Trial] = deque(maxlen=svm.memory)
        self._classifier: Classifier | None = None
        for dtype in ("f4", "f8"):  # compiles before the first trial
            OnlineSVM().fit(np.eye(2, dtype=dtype), [0, 1])

    def classifier(self) -> Classifier | None:
        """Learn from every trial so far, and give the model if two classes have occurred."""
        self._learn(np.inf)
        return self._classifier

    def _scores(self, trial: Trial) -> dict[str, float]:
        self._learn(trial.onset + min(self._recipe.window[0], 0))
        if trial.label:
            self._waiting.append(trial)
            self._known.add(trial.label)
        if len(self._known) > _MOST_CLASSES:
            raise ValueError(
                f"The events have over {_MOST_CLASSES} labels, such as "
                f"{listed(sorted(self._known), 4)}. Choose the classes with `labels`."
            )
        model = self._classifier
        return _ranked(model.classes, model.scores(trial.data)) if model else {}

    def _learn(self, before: float) -> None:
        n_waiting = len(self._waiting)
        while self._waiting and self._waiting[0].time < before:
            self._learned.append(self._waiting.popleft())
        labels = [trial.label for trial in self._learned]
        if len(self._waiting) < n_waiting and len(set(labels)) > 1:
            self._model.fit(np.array([trial.data for trial in self._learned]), labels)
            self._classifier = Classifier.of(self._model, self.trials.stream, self._recipe)


def _ranked(names: Sequence[str], scores: Array, n: int | None = None) -> dict[str, float]:
    return {names[i]: float(scores[i]) for i in map(int, np.argsort(-scores, kind="stable")[:n])}


def _voxels_at(stream: Stream, coordinates: Array) -> tuple[str, ...]:
    names = dict(zip(map(tuple, stream.voxels.tolist()), stream.ch_names, strict=True))
    places = [*map(tuple, coordinates.tolist())]
    if missing := [place for place in places if place not in names]:
        raise ValueError(
            f"{stream.name!r} lacks {len(missing):,} of the word decoder's voxels, such as "
            f"{missing[0]}. It must be on the same grid, and inside any `mask`."
        )
    return tuple(names[place] for place in places)
