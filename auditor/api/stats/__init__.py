"""The statistics that every check shares. They work on arrays, and load SciPy only when used."""

from auditor.api.stats.bases import curves, expansion, orthonormal, percentiles
from auditor.api.stats.bins import BLANK, OTHER, Bins, is_category
from auditor.api.stats.estimate import (
    FEWEST_UNITS,
    Z_95,
    Estimate,
    Influence,
    Side,
    covariance,
    critical_value,
    standard_error,
    wilson,
)
from auditor.api.stats.links import (
    Link,
    expected,
    log_chances,
    loss_and_residual,
    margin_width,
    normalise,
    to_margin,
    to_prediction,
)
from auditor.api.stats.outcomes import Outcome, holm, judge, judge_all
from auditor.api.stats.ridge import Ridge, fit_ridge
from auditor.api.stats.scores import LOSSES, SCORE_NAMES, ScoredRows
from auditor.api.stats.task import THRESHOLD, Scale, Task, TaskName
from auditor.api.stats.units import assign_folds, count_distinct, count_units, gapless, sample_units

__all__ = [
    "BLANK",
    "FEWEST_UNITS",
    "LOSSES",
    "OTHER",
    "SCORE_NAMES",
    "THRESHOLD",
    "Z_95",
    "Bins",
    "Estimate",
    "Influence",
    "Link",
    "Outcome",
    "Ridge",
    "Scale",
    "ScoredRows",
    "Side",
    "Task",
    "TaskName",
    "assign_folds",
    "count_distinct",
    "count_units",
    "covariance",
    "critical_value",
    "curves",
    "expansion",
    "expected",
    "fit_ridge",
    "gapless",
    "holm",
    "is_category",
    "judge",
    "judge_all",
    "log_chances",
    "loss_and_residual",
    "margin_width",
    "normalise",
    "orthonormal",
    "percentiles",
    "sample_units",
    "standard_error",
    "to_margin",
    "to_prediction",
    "wilson",
]
