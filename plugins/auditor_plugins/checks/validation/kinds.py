"""What each measure is called, and the scale on which it is pooled and tested."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from auditor.api import Threshold, format_number
from auditor.api.stats import Link


@dataclass(frozen=True)
class Stretch:
    """An increasing map to a scale on which sites are nearer normal, its slope and its inverse."""

    forward: Callable[[float], float] = float
    slope: Callable[[float], float] = lambda value: 1.0
    back: Callable[[float], float] = float


_LOG = Stretch(math.log, lambda value: 1 / value, lambda log: math.exp(min(log, 700)))
_FISHER = Stretch(math.atanh, lambda r: 1 / (1 - r**2), math.tanh)
_UNEXPLAINED = Stretch(
    lambda r2: -math.log(1 - r2), lambda r2: 1 / (1 - r2), lambda log: 1 - _LOG.back(-log)
)


def _long_tailed(threshold: float) -> Stretch:
    """Net benefit is skewed as a rare outcome's rate is, yet may be negative: hence asinh."""
    scale = threshold / (1 - threshold)
    return Stretch(
        lambda value: math.asinh(value / scale),
        lambda value: 1 / math.hypot(value, scale),
        lambda stretched: scale * math.sinh(min(max(stretched, -700), 700)),
    )


@dataclass(frozen=True)
class Kind:
    words: str
    heading: str
    link: Link = "identity"
    stretch: Stretch = field(default_factory=Stretch)
    is_percent: bool = False

    def format(self, value: float, beside: float | None = None) -> str:
        """A share near 0 or 1 has a decimal, and so have the ends of its interval `beside` it."""
        if not (self.is_percent and math.isfinite(value)):
            return format_number(value)
        centre = value if beside is None else beside
        return f"{value:.0%}" if 0.05 < centre < 0.95 else f"{value:.1%}"


def _share(words: str, heading: str) -> Kind:
    return Kind(words, heading, "logit", is_percent=True)


KINDS = {
    "auc": Kind("AUC", "AUC", "logit"),
    "concordance": Kind("concordance", "Concordance", "logit"),
    "brier": Kind("Brier score", "Brier score", stretch=_LOG),
    "accuracy": _share("accuracy", "Accuracy"),
    "balanced_accuracy": _share("balanced accuracy", "Balanced accuracy"),
    "r2": Kind("R²", "R²", stretch=_UNEXPLAINED),
    "rank_correlation": Kind("rank correlation", "Rank correlation", stretch=_FISHER),
    "mean_absolute_error": Kind("mean absolute error", "Mean absolute error", stretch=_LOG),
    "observed_expected": Kind("observed over expected", "Observed / expected", "log"),
    "calibration_intercept": Kind("calibration intercept", "Intercept"),
    "calibration_slope": Kind("calibration slope", "Slope"),
    "sensitivity": _share("sensitivity", "Sensitivity"),
    "specificity": _share("specificity", "Specificity"),
    "positive_predictive_value": _share("positive predictive value", "PPV"),
    "negative_predictive_value": _share("negative predictive value", "NPV"),
    "flagged_share": _share("share of rows flagged", "Flagged"),
    "net_benefit": Kind("net benefit", "Net benefit"),
}
_RATIO_OF_MEANS = Kind("observed over expected", "Observed / expected", stretch=_LOG)


@dataclass(frozen=True)
class Key:
    """One measure, at one threshold or of one of several classes."""

    name: str
    threshold: Threshold | None = None
    of_class: str | None = None
    of_means: bool = field(default=False, compare=False)
    """Whether it is a ratio of a numeric target's means."""
    of_labels: bool = field(default=False, compare=False)
    """Whether it is a rate of predicted classes, which the threshold does not move."""

    @property
    def kind(self) -> Kind:
        if self.name == "net_benefit" and self.threshold and self.threshold.probability:
            return replace(KINDS[self.name], stretch=_long_tailed(self.threshold.probability))
        return _RATIO_OF_MEANS if self.of_means else KINDS[self.name]

    @property
    def measure(self) -> str:
        return self.name if self.of_class is None else f"{self.name}[{self.of_class}]"

    @property
    def words(self) -> str:
        """For a sentence, after "its"."""
        return self.kind.words + self.qualifier

    @property
    def qualifier(self) -> str:
        if self.of_class is not None:
            return f' for "{self.of_class}"'
        if self.threshold is None or self.of_labels:
            return ""
        return f" at a threshold of {self.threshold.words}"
