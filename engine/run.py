"""The engine: push chunks in, ask for the model at any time."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from .frontend import Frontend
from .labels import Labels
from .models.estimators import Decoder, Encoder
from .models.moments.accumulator import Accumulator
from .models.solvers.adaptive import default_solver
from .models.solvers.ridge import Ridge
from .pipeline import RESPONSE, Feature, Pipeline
from .pipeline.description import describe
from .results.result import Result
from .results.tracer import Tracer
from .streams import Array, Chunk, Events, Stream

# A stream's role and its next piece; None once it has ended.
Delivery = tuple[str, Chunk | Events | None]
# All that an engine has learned from some runs, as plain containers of arrays.
Totals = dict[str, Any]

_MIRROR_WEIGHTS, _MIRROR_VALUES = 2500, 2**20


@dataclass(frozen=True)
class TrainingRows:
    """Consecutive rows as a learner takes them: inputs x, and nuisance then targets in y."""

    x: Array
    y: Array
    start: int
    new_trial: bool
    masked: Array | None = None

    def teach(self, accumulator: Accumulator) -> None:
        if self.new_trial:
            accumulator.new_trial()
        accumulator.push(self.x, self.y, start=self.start, masked=self.masked)


class _TracedFrontend(Frontend):
    """Shows the tracer what only the raw streams hold, whoever pushes them."""

    tracer: Tracer
    labels: Labels

    def push(self, role: str, piece: Chunk | Events | None) -> list[Chunk]:
        rows = super().push(role, piece)
        if isinstance(piece, Events):
            self.tracer.hear(piece)
            self.labels.hear(piece)
        elif piece is not None and role == RESPONSE:
            self.tracer.watch(piece)
        self.tracer.place(rows)
        return rows

    def flush(self) -> list[Chunk]:
        rows = super().flush()
        self.tracer.place(rows)
        self.tracer.end_run()
        return rows


class Engine:
    """Runs a pipeline on streams, synchronously. Batch, replay and live differ only in who pushes.

    Args:
        streams: By role: "response", "stimulus", and any other that a feature names.
        extras: Features that are prepared like the pipeline's, but are no part of the model.

    Attributes:
        model: A copy of the pipeline's model, which solves for the data so far when asked.
        labels: How often each kind of event has occurred.
    """

    def __init__(
        self, pipeline: Pipeline, streams: Mapping[str, Stream], *, extras: Sequence[Feature] = ()
    ) -> None:
        self.pipeline, self.streams = pipeline, dict(streams)
        self.frontend = front = _TracedFrontend(pipeline, streams, extras)
        own = {feature.name for feature in pipeline.features}
        predictors = [name for name in front.predictors if name in own]
        self._n_features = len(predictors)
        features = front.features.pick(range(self._n_features))
        sfreq, stated = front.response.sfreq, pipeline.model.sfreq
        if stated is not None and not np.isclose(stated, sfreq):
            raise ValueError(
                f"The model's sfreq is {stated:g} Hz, but the response reaches it at {sfreq:g} Hz. "
                "Leave sfreq out, or add a Resample stage."
            )
        model: Any = clone(pipeline.model)
        self.model: Encoder | Decoder = model.set_params(sfreq=sfreq)
        self.model.gap = max(model.gap or 0, front.memory)
        n_nuisance, brain = front.nuisance.n_channels, front.response
        self.labels = front.labels = Labels(pipeline.features, features, predictors)
        if self.model.backward:
            self.learner = self.model.start(brain, features, brain.ch_types, n_nuisance)
            self._add_mirror(features, predictors)
        else:
            sides = features, brain, predictors, n_nuisance
            self.learner = self.model.start(*sides, named=True, events=self.labels.events)
        self._tracer = front.tracer = Tracer(
            self.learner, front.inputs[RESPONSE], rejects=bool(pipeline.reject)
        )
        self._segment: int | None = None
        self._absorbed_notes: list[str] = []
        self._absorbed_invalid = 0

    def _add_mirror(self, features: Stream, predictors: Sequence[str]) -> None:
        """A decoder's weights are no response, so an encoder learns beside it if that is cheap."""
        model, learner = self.model, self.learner
        n_weights = features.n_channels * learner.lags.n_lags
        if n_weights <= _MIRROR_WEIGHTS and n_weights * learner.inputs.n_channels <= _MIRROR_VALUES:
            solver = default_solver(features.sfreq, bands=len(set(predictors)) > 1)
            solver = solver.set_params(form="primal") if isinstance(solver, Ridge) else solver
            options = {key: getattr(model, key) for key in ("cv", "gap", "half_life", "pad")}
            encoder = Encoder(*learner.lags.times[[0, -1]], solver=solver, **options)
            sides = features, learner.inputs, predictors, learner.n_nuisance
            learner.mirror = encoder.start(*sides, events=self.labels.events)
            learner.accumulator.mirror = learner.mirror.accumulator

    def push(self, role: str, piece: Chunk | Events | None) -> None:
        """Take the next piece of a stream, with the columns in `frontend.inputs`."""
        self.learn(self.frontend.push(role, piece))

    def end_run(self) -> None:
        self.learn(self.frontend.flush())

    def run(self, deliveries: Iterable[Delivery]) -> None:
        """Take one whole run."""
        for role, piece in deliveries:
            self.push(role, piece)
        self.end_run()

    def sides(self, rows: Chunk) -> tuple[Array, Array, Array]:
        """The model's inputs, its targets and the nuisance regressors."""
        response, features, nuisance = self.frontend.split(rows)
        features = features[:, : self._n_features]
        x, y = (response, features) if self.model.backward else (features, response)
        return x, y, nuisance

    def extras(self, rows: Chunk) -> Array:
        return self.frontend.split(rows)[1][:, self._n_features :]

    def lesson(self, rows: Chunk) -> TrainingRows:
        """The next rows that the front end has finished, for the learner."""
        x, y, nuisance = self.sides(rows)
        new_trial, self._segment = rows.segment != self._segment, rows.segment
        self._tracer.keep(rows, x, y, new_trial=new_trial)
        y = np.hstack([nuisance, y]) if nuisance.size else y
        return TrainingRows(x, y, rows.start, new_trial, rows.masked)

    def learn(self, chunks: Iterable[Chunk]) -> None:
        for rows in chunks:
            self.lesson(rows).teach(self.learner.accumulator)
            self.model.expire()

    def follow(self, seconds: float, duration: float, phase: int) -> None:
        """Before any data: take runs that begin `seconds` into the `duration` of all.

        Args:
            phase: The dealer's, after the earlier runs.
        """
        accumulator = self.learner.accumulator
        for own in filter(None, [accumulator, accumulator.mirror]):
            own.dealer.follow(phase)
        self._tracer.follow(seconds, duration)

    def totals(self) -> Totals:
        """After the end of a run, for a model that keeps no samples and never forgets."""
        return {
            "sums": self.learner.accumulator.totals(),
            "trace": self._tracer.totals(),
            "labels": self.labels.counts,
            "notes": self.notes(),
            "n_invalid": self._absorbed_invalid + self.frontend.n_invalid,
        }

    def fits(self, totals: Totals) -> bool:
        """False if those runs mix short and long trials, and followed the wrong phase."""
        return self.learner.accumulator.dealer.rotation(totals["sums"]["tally"]) is not None

    def absorb(self, totals: Totals) -> None:
        """Take the next runs from the engine that learned them. This one is never pushed to."""
        self._tracer.absorb(totals["trace"], self.learner.accumulator.absorb(totals["sums"]))
        self._absorbed_notes = list(dict.fromkeys([*self._absorbed_notes, *totals["notes"]]))
        self.labels.counts = self.labels.counts + totals["labels"]
        self._absorbed_invalid += totals["n_invalid"]
        self.model.expire()

    def notes(self) -> list[str]:
        return self._absorbed_notes or self.frontend.notes()

    def result(self) -> Result:
        """Solve and score the data so far."""
        data, kernels = self.learner.accumulator.snapshot(), {}
        fit = self.learner.evaluate(data, on_fold=kernels.__setitem__, watched=self._tracer.watched)
        fit.rare = self.labels.rare
        trace = self._tracer.trace(data, kernels, self._absorbed_invalid + self.frontend.n_invalid)
        pipeline = replace(self.pipeline, model=self.model.resolved())
        notes = [*self.notes(), *trace.quality.notes(self.frontend.response.ch_names)]
        notes += [*self.labels.notes(), *fit.notes]
        return Result(fit, describe(pipeline), notes=notes, trace=trace)
