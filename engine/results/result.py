"""The outcome of a run, and its form as named arrays and JSON."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from importlib import metadata
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .. import layout
from ..models.fit import Fit
from ..models.kernel import LaggedWeights
from ..models.lags import Lags
from ..models.response import Response
from ..models.scores import Scores
from ..streams import Array, Stream, listed
from . import verdict
from .trace import Trace

if TYPE_CHECKING:
    from ..models.estimators import Decoder, Encoder
    from ..pipeline import Pipeline

FDR = 0.05


@dataclass(repr=False)
class Result:
    """A scored model, with how it came about.

    Attributes:
        fit: Weights, channels and scores.
        description: The pipeline as JSON values.
        runs: For each run, the name of the file or stream in each role.
        notes: Sentences that the user should read.
        trace: An excerpt with held-out predictions, and the data's quality. None for a model that
            was fitted on arrays.
        motion: If volumes were realigned, (n_volumes, 8): seconds since the first run began, then
            the columns of `fmri.motion.MOTION`.
        version: The neurill that fitted it.
    """

    fit: Fit
    description: dict[str, Any]
    runs: list[dict[str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    trace: Trace | None = None
    motion: Array | None = None
    version: str = field(default_factory=lambda: metadata.version("neurill"))

    def __repr__(self) -> str:
        times, r = self.fit.kernel.lags.times, self.scores.r
        return (
            f"<Result: {'decoder' if self.backward else 'encoder'} of {self.brain.n_channels:,} "
            f"channels and {listed(self.stimulus.ch_names, 3)}, lags {times[0]:g} to "
            f"{times[-1]:g} s, mean held-out r {np.ma.masked_invalid(r).mean():.3f}>"
        )

    @classmethod
    def of(cls, model: "Result | Encoder | Decoder") -> "Result":
        """The result of a fitted estimator, which is scored if it has not been yet."""
        if isinstance(model, Result):
            return model
        from ..pipeline import STIMULUS, Feature, Pipeline
        from ..pipeline.description import describe

        fit = model.evaluated()
        names = [STIMULUS] if model.backward else dict.fromkeys(fit.kernel.lags.predictors)
        pipeline = Pipeline(model.resolved(), response=(), features=[Feature(n) for n in names])
        return cls(fit, describe(pipeline), notes=list(fit.notes))

    @property
    def backward(self) -> bool:
        """Whether the model is a decoder."""
        return self.fit.kernel.lags.backward

    @property
    def brain(self) -> Stream:
        """The brain channels, whichever side of the model they are on."""
        return self.fit.inputs if self.backward else self.fit.outputs

    @property
    def stimulus(self) -> Stream:
        """The stimulus features."""
        return self.fit.outputs if self.backward else self.fit.inputs

    @property
    def kernels(self) -> Array:
        """(n_channels, n_features, n_lags): the brain's response, in its true size.

        A result that holds no response gives an encoder's weights or a decoder's patterns.
        """
        return self.fit.kernels

    @property
    def kernel_errors(self) -> Array | None:
        """The standard errors of `kernels`.

        They are infinite where the design cannot separate lags, and NaN where nothing was fitted.
        """
        return None if self.fit.response is None else self.fit.response.errors

    @property
    def estimable(self) -> Array:
        """Which features have enough events to be shown."""
        return np.ones(self.stimulus.n_channels, bool) if self.fit.rare is None else ~self.fit.rare

    @cached_property
    def peak_latency(self) -> Array:
        """For each output, the lag whose weights explain most; NaN where that is no finding."""
        kernel, unresolved = self.fit.kernel, self.fit.unresolved
        if unresolved is None:
            if self.estimable.all():
                return kernel.peak_latency
            unresolved = np.zeros((self.stimulus.n_channels, kernel.lags.n_lags), bool)
        if self.backward:
            return np.where(unresolved.any(axis=1) | ~self.estimable, np.nan, kernel.peak_latency)
        variance = self.estimable * (1.0 if self.trace is None else self.trace.feature_std**2)
        clear, shared = (
            np.einsum("oil,oil,il->ol", kernel.coef, kernel.coef, variance[:, None] * counted)
            for counted in (~unresolved, unresolved)
        )
        # A response that two weights share has only a quarter of its power in each.
        certain = clear.max(axis=1) > 4 * shared.max(axis=1)
        return np.where(certain, kernel.lags.times[clear.argmax(axis=1)], np.nan)

    @cached_property
    def pipeline(self) -> "Pipeline":
        from ..pipeline.description import build_pipeline

        return build_pipeline(self.description)

    @cached_property
    def model(self) -> "Encoder | Decoder":
        """The estimator, ready to predict from features that the pipeline has prepared."""
        from ..pipeline.description import build

        return build(self.description["model"]).adopt(self.fit)

    @property
    def scores(self) -> Scores:
        assert self.fit.scores is not None
        return self.fit.scores

    @property
    def responsive(self) -> Array:
        """Which outputs respond, at a false discovery rate of 5%."""
        return self.scores.q < FDR

    @property
    def headline(self) -> str:
        """Whether there is a response, in a few words."""
        return verdict.headline(self.fit, self.scores.r, self.responsive)

    def to_evoked(self, feature: str | int = 0) -> Any:
        """One stimulus feature's `kernels` as an `mne.Evoked`."""
        return self.model.to_evoked(feature)

    def summary(self) -> dict[str, Any]:
        """The figures of each output as JSON values, with None where one is undefined."""
        scores, kernel = self.scores, self.fit.kernel
        quality = self.trace.quality if self.trace else None
        columns = {"r": scores.r, "r2": scores.r2, "p": scores.p, "q": scores.q}
        return {
            "verdict": self.headline,
            "channels": list(self.fit.outputs.ch_names),
            **{key: _nullable(values) for key, values in columns.items()},
            "peak_latency": _nullable(self.peak_latency),
            "shares": {name: _nullable(share) for name, share in scores.shares.items()},
            "sfreq": kernel.lags.sfreq,
            "n_rows": self.fit.n_rows,
            "left_out": {
                "seconds": quality.artefact_seconds if quality else 0.0,
                "channels": quality.masked_channels(self.brain.ch_names) if quality else {},
            },
            "pipeline": self.description,
            "notes": self.notes,
        }

    def to_stored(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """JSON attributes and named arrays, which `from_stored` turns back."""
        fit, scores, lags = self.fit, self.scores, self.fit.kernel.lags
        attrs = {
            "pipeline": self.description,
            layout.VERSION: self.version,
            "runs": self.runs,
            "notes": self.notes,
            "inputs": fit.inputs.to_dict(),
            "outputs": fit.outputs.to_dict(),
            "predictors": list(lags.predictors),
            "backward": lags.backward,
            "n_rows": fit.n_rows,
            "repeated": fit.repeated,
        }
        response = fit.response
        optional = {
            "patterns": fit.patterns,
            "motion": self.motion,
            "input_limit": fit.kernel.x_limit,
            "kernels": response.shape if response and response.gains is None else None,
            "kernel_gains": response and response.gains,
            "kernel_errors": response and response.errors,
            "unresolved": fit.unresolved,
            "rare": fit.rare,
        }
        arrays = {
            "coef": fit.kernel.coef,
            "intercept": fit.kernel.intercept,
            "times": lags.times,
            "window": lags.window,
            "input_mean": fit.kernel.x_mean,
            "nuisance_coef": fit.nuisance_coef,
            **{key: values for key, values in optional.items() if values is not None},
            **{key: getattr(scores, key) for key in ("r", "r2", "p", "q")},
            "shares": np.column_stack(list(scores.shares.values())),
            **{f"tuned/{key}": values for key, values in fit.tuned.items()},
        }
        if self.trace is not None:
            attrs["trace"], traced = self.trace.to_stored()
            arrays |= {f"trace/{key}": values for key, values in traced.items()}
        return attrs, arrays

    @classmethod
    def from_stored(cls, attrs: Mapping[str, Any], arrays: Mapping[str, Array]) -> Self:
        inputs, outputs = Stream(**attrs["inputs"]), Stream(**attrs["outputs"])
        steps, window = np.rint(arrays["times"] * inputs.sfreq), arrays["window"].T
        backward, predictors = attrs["backward"], tuple(attrs["predictors"])
        first, mask = (steps[0], window) if backward else (-steps[-1], window[::-1])
        lags = Lags(inputs.sfreq, int(first), mask, predictors, backward)
        weights = lags.to_weights(arrays["coef"])
        shares = dict(zip(dict.fromkeys(predictors), arrays["shares"].T, strict=True))
        levels = arrays["intercept"], arrays["input_mean"], arrays.get("input_limit")
        kernel, response = LaggedWeights(lags, weights, *levels), None
        if "kernels" in arrays or "kernel_gains" in arrays:
            shape = arrays.get("kernels", kernel.coef)
            response = Response(shape, arrays.get("kernel_gains"), arrays.get("kernel_errors"))
        fit = Fit(
            kernel,
            inputs,
            outputs,
            _under("tuned/", arrays),
            arrays["nuisance_coef"],
            arrays.get("patterns"),
            attrs["n_rows"],
            scores=Scores(arrays["r"], arrays["r2"], arrays["p"], shares, outputs.ch_names),
            response=response,
            repeated=attrs.get("repeated", False),
            unresolved=arrays.get("unresolved"),
            rare=arrays.get("rare"),
        )
        trace = None
        if "trace" in attrs:
            trace = Trace.from_stored(attrs["trace"], _under("trace/", arrays), backward=backward)
        told = attrs["pipeline"], attrs["runs"], attrs["notes"]
        return cls(fit, *told, trace, arrays.get("motion"), attrs[layout.VERSION])


def _under(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    return {key.removeprefix(prefix): a for key, a in arrays.items() if key.startswith(prefix)}


def _nullable(values: Array) -> list[float | None]:
    return [value if math.isfinite(value) else None for value in values.tolist()]
