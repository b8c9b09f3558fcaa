"""Where a model calls a row positive: at the user's thresholds, or else at the outcome's rate."""

from dataclasses import dataclass

import numpy as np

from auditor.api.dataset import Dataset
from auditor.api.fits import Predictions
from auditor.api.roles import OutputKind
from auditor.api.stats import THRESHOLD, inverse_link

# A value at the threshold is acted on, however its conversion to a probability was rounded.
_ROUNDING = 1e-8


@dataclass(frozen=True)
class Threshold:
    value: float
    """As the user gave it. It is the key `threshold` of findings and measures."""
    cut: float
    """A row is called positive if its stored prediction is above this, as in `Task.decide`."""
    probability: float | None
    """The risk at which acting is worth it. None for a value of a score that only ranks."""
    is_given: bool = True

    @property
    def words(self) -> str:
        """For a sentence, such as "20%"."""
        if self.probability is None:
            return f"{self.value:g}"
        return f"{float(f'{100 * self.probability:.3g}'):g}%"


def model_thresholds(data: Dataset, predictions: Predictions) -> tuple[Threshold, ...]:
    """The user's that suit this model, or else the outcome's rate in the rows not held out.

    The first is the one to use where there is room for only one. There is none unless the target
    has two classes, nor by default for a score that only ranks.
    """
    given = given_thresholds(data, predictions)
    if given or not data.task.is_binary or predictions.scale == "score":
        return given
    known = ~data.is_held_out
    weights = None if data.weight is None else data.weight[known]
    rate = float(np.clip(np.average(data.y[known], weights=weights), 1e-6, 1 - 1e-6))
    return (Threshold(rate, THRESHOLD if predictions.scale == "label" else rate, rate, False),)


def given_thresholds(data: Dataset, predictions: Predictions) -> tuple[Threshold, ...]:
    """Those of `roles.threshold` that this model's predictions can be cut at, in their order."""
    values = list(dict.fromkeys(data.roles.threshold)) if data.task.is_binary else []
    if not values:
        return ()
    if predictions.scale == "score":
        scores = np.concatenate([fit.outputs["prediction"] for fit in predictions.fits])
        cuts = {value: -value if predictions.negated else value for value in values}
        found = [Threshold(value, just_below(cut), None) for value, cut in cuts.items()]
        return tuple(each for each in found if scores.min() <= each.cut < scores.max())
    kind = _kind_of(values, data, predictions)
    chances = np.array(values) / (100 if kind == "percent" else 1)
    chances = inverse_link(chances, "logit") if kind == "logit" else chances
    return tuple(
        Threshold(value, THRESHOLD if predictions.scale == "label" else just_below(chance), chance)
        for value, chance in zip(values, chances.tolist(), strict=True)
        if 0 < chance < 1
    )


def given_cut(data: Dataset, predictions: Predictions) -> float | None:
    """The `cut` of the user's first threshold for this model, if there is one."""
    return next((each.cut for each in given_thresholds(data, predictions)), None)


def _kind_of(values: list[float], data: Dataset, predictions: Predictions) -> OutputKind | None:
    """Thresholds are on the model's own scale, unless all could be meant as probabilities."""
    stated = [data.roles.scale_of(name) for name in data.supplied]
    kind = predictions.written_as if predictions.supplied else next(filter(None, stated), None)
    if not all(0 < value < 1 for value in values):
        return kind
    if kind == "percent" and predictions.supplied:
        # Among the risks of a rare outcome, 0.5 is half of one per cent.
        risks = np.concatenate([fit.outputs["prediction"] for fit in predictions.fits])
        own, other = (abs(np.mean(risks >= values[0] / top) - 0.5) for top in (100, 1))
        return kind if own < other else "probability"
    return "probability"


def just_below(value: float) -> float:
    """The cut that calls a row positive from this value upwards."""
    return float(np.nextafter(value - _ROUNDING * abs(value), -np.inf))
