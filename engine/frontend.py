"""From raw streams to the rows of a model: every stage of a pipeline, and the alignment."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate

from .align import Aligner
from .pipeline import RESPONSE, STIMULUS, Pipeline
from .stages import Chain, Pick, Stage
from .streams import Array, Chunk, Events, Stream, listed


class Frontend:
    """A pipeline's stages, bound to streams. It has no threads and no clock.

    Args:
        streams: By role: "response", and each stream that a feature names.

    Attributes:
        inputs: The streams that it reads, with the channels that some stage uses. Push only these
            columns, so that a fault in another costs no rows.
        response, features, nuisance: The three groups of columns in the rows.
        predictors: For each feature column, the name of its feature.
        lookahead: Seconds of later input that a row waits for.
        memory: Seconds over which the stages spread a sample of the response.
        n_invalid: Response samples that were marked bad or not finite.
    """

    def __init__(self, pipeline: Pipeline, streams: Mapping[str, Stream]) -> None:
        extras = [*pipeline.features, *pipeline.nuisance]
        branches = [(RESPONSE, pipeline.response), *((f.stream, f.stages) for f in extras)]
        if missing := sorted({role for role, _ in branches} - set(streams)):
            raise ValueError(f"The pipeline reads {listed(missing)}; given {listed([*streams])}.")
        self._roles = [role for role, _ in branches]
        self.inputs = _used_streams(branches, streams)
        self._chains = [self._bind(RESPONSE, pipeline.response, streams[RESPONSE])]
        sfreq = self._chains[0].stream.sfreq
        for role, stages in branches[1:]:
            stream = streams[role]
            events = stream.kind == "events"
            self._chains.append(
                self._bind(role, stages, replace(stream, sfreq=sfreq) if events else stream)
            )
        outputs = [_named(c.stream, f.name) for c, f in zip(self._chains[1:], extras, strict=True)]
        self._aligner = Aligner(self._chains[0].stream, outputs)
        self._filters = Chain(pipeline.filters, self._aligner.stream)
        stream = self._filters.stream
        if stream.ch_names != self._aligner.stream.ch_names:
            raise ValueError("`filters` must keep the channels. Pick them in `response` instead.")

        ends = list(accumulate(chain.stream.n_channels for chain in self._chains))
        self._cuts = ends[0], ends[len(pipeline.features)]
        self.response = stream.pick(range(self._cuts[0]))
        self.features = replace(stream.pick(range(*self._cuts)), name="features")
        self.nuisance = replace(stream.pick(range(self._cuts[1], ends[-1])), name="nuisance")
        own = zip(pipeline.features, outputs, strict=False)
        self.predictors = tuple(f.name for f, output in own for _ in output.ch_names)
        waits = [chain.lookahead + self._aligner.lookahead for chain in self._chains[1:]]
        self.lookahead = max(self._chains[0].lookahead, *waits) + self._filters.lookahead
        self.memory = self._chains[0].memory + self._filters.memory
        self.n_invalid = 0

    def _bind(self, role: str, stages: Sequence[Stage], stream: Stream) -> Chain:
        if stream.kind != "events":
            if stages and isinstance(first := stages[0], Pick):
                stages = [Pick(stream.pick(first.indices(stream)).ch_names), *stages[1:]]
            stream = self.inputs[role]
        chain = Chain(stages, stream)
        if chain.stream.kind == "events":
            raise ValueError(f"{stream.name!r} holds events. Give it a stage such as Impulses.")
        return chain

    def push(self, role: str, piece: Chunk | Events | None) -> list[Chunk]:
        """Take the next piece of a stream, or None once it has ended; return the finished rows."""
        if role == RESPONSE and isinstance(piece, Chunk):
            self.n_invalid += len(piece) - int(piece.valid.sum())
        rows = []
        for i, chain in enumerate(self._chains):
            if self._roles[i] != role:
                continue
            for chunk in chain.flush() if piece is None else chain.push(piece):
                aligner = self._aligner
                rows += aligner.push_feature(i - 1, chunk) if i else aligner.push_response(chunk)
            if piece is None and i:
                rows += self._aligner.close_feature(i - 1)
        return self._filter(rows)

    def flush(self) -> list[Chunk]:
        """End the run. The next one has its own clock, and starts a new trial."""
        rows = [row for role in dict.fromkeys(self._roles) for row in self.push(role, None)]
        return rows + self._filter(self._aligner.flush()) + self._filters.flush()

    def _filter(self, rows: list[Chunk]) -> list[Chunk]:
        return [filtered for chunk in rows for filtered in self._filters.push(chunk)]

    def split(self, rows: Chunk) -> tuple[Array, Array, Array]:
        """The response, feature and nuisance columns."""
        first, second = self._cuts
        return rows.data[:, :first], rows.data[:, first:second], rows.data[:, second:]

    def notes(self) -> list[str]:
        notes = [note for chain in [*self._chains, self._filters] for note in chain.notes()]
        if self.n_invalid:
            notes.append(f"{self.n_invalid:,} samples are marked bad or not finite; left out.")
        if seconds := self._aligner.n_unmatched / self._aligner.stream.sfreq:
            notes.append(f"{seconds:,.2f} s of the response have no stimulus; left out.")
        return list(dict.fromkeys(notes))


def _used_streams(
    branches: Sequence[tuple[str, Sequence[Stage]]], streams: Mapping[str, Stream]
) -> dict[str, Stream]:
    used: dict[str, set[int]] = {}
    for role, stages in branches:
        stream, first = streams[role], stages[0] if stages else None
        own = first.indices(stream) if isinstance(first, Pick) else range(stream.n_channels)
        used.setdefault(role, set()).update(own)
    return {role: streams[role].pick(sorted(indices)) for role, indices in used.items()}


def _named(stream: Stream, feature: str) -> Stream:
    """Tell apart the columns of different features."""
    if feature == STIMULUS:
        return stream
    if stream.n_channels == 1:
        return replace(stream, ch_names=(feature,), bads=())
    return replace(stream, ch_names=tuple(f"{feature}/{name}" for name in stream.ch_names), bads=())
