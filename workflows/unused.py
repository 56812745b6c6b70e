"""Refusing the options that would change nothing in the pipeline or the run that they are for."""

from collections.abc import Mapping

from ..engine.features import Gammatone
from ..engine.fmri import CONFOUNDS
from ..engine.models.learner import Learner
from ..engine.pipeline import Pipeline
from ..engine.streams import Stream
from .settings import Analysis, LiveInputs, Online


def check_analysis(analysis: Analysis, pipeline: Pipeline) -> None:
    preparation, model = analysis.preparation, analysis.model
    stages = [stage for feature in pipeline.features for stage in feature.stages]
    if preparation.n_bands and not any(isinstance(stage, Gammatone) for stage in stages):
        raise ValueError(
            "`n_bands` is for the spectrogram of a sound. Leave it out, or add "
            "`features=spectrogram`."
        )
    if preparation.labels and not any(getattr(stage, "labels", None) for stage in stages):
        raise ValueError(
            "`labels` chooses events for impulses, boxcars or tones, and the model has none of "
            "these. Leave it out."
        )
    references = {word for text in preparation.reference for word in text.split(",") if word}
    if "average" in references and len(references) > 1:
        raise ValueError("`reference` takes average or the names of channels, not both.")
    if model.per_target and len(model.alpha) == 1:
        raise ValueError("`per_target` chooses among penalties. Give `alpha` several, or none.")


def check_streams(pipeline: Pipeline, streams: Mapping[str, Stream]) -> None:
    """A pipeline file or a saved model may have no place for the confounds."""
    features = [*pipeline.features, *pipeline.nuisance]
    if CONFOUNDS in streams and all(feature.stream != CONFOUNDS for feature in features):
        raise ValueError(
            "The pipeline regresses out no `confounds`. Leave them out, or add them to its "
            "nuisance regressors."
        )


def gap_notes(analysis: Analysis, learner: Learner) -> list[str]:
    """A model never takes a gap that its lags or its filters would reach across."""
    asked, sfreq = analysis.model.gap, learner.lags.sfreq
    if asked is None or round(asked * sfreq) >= learner.gap:
        return []
    return [f"`gap={asked:g}` has no effect: this model needs at least {learner.gap / sfreq:g} s."]


def check_online(online: Online, analysis: Analysis) -> None:
    if online.window != Online().window and not online.talkers:
        raise ValueError("`window` is for decisions among `talkers`. Name them, or leave it out.")
    if online.freeze and analysis.model.half_life:
        raise ValueError("With `freeze` nothing is learned, so leave out `half_life`.")


def check_live(inputs: LiveInputs, analysis: Analysis) -> None:
    scanned = not inputs.response.startswith("lsl:")
    for option, value in [("`montage`", inputs.montage), ("`triggers`", inputs.triggers)]:
        if value and inputs.response and scanned:
            raise ValueError(f"{option} is for an LSL stream, not a scanner's folder.")
    table = inputs.stimulus and not inputs.stimulus.startswith("lsl:")
    if inputs.encoding and not (table or inputs.sounds or analysis.preparation.embeddings):
        raise ValueError("`encoding` is for files of text, and this run reads none. Leave it out.")
