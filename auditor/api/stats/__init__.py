"""The statistics that every check shares. They work on arrays, and load SciPy only when used."""

from auditor.api.stats.bases import (
    Spline,
    curves,
    expansion,
    normal_scores,
    orthonormal,
    percentiles,
    principal_axes,
    whitening,
)
from auditor.api.stats.bins import Bins, is_category, quantile_edges
from auditor.api.stats.bits import BITS_PER_NAT, bounded_bits, entropy, near_normal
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
from auditor.api.stats.groups import centre_within, sum_by
from auditor.api.stats.links import (
    Link,
    apply_link,
    inverse_link,
    link_slope,
    log_probabilities,
    log_shares,
    log_softmax,
    loss_and_residual,
    margin_from_logs,
    margin_width,
    prediction_from_margin,
)
from auditor.api.stats.magnitude import magnitude
from auditor.api.stats.outcomes import Outcome, holm, judge, judge_all
from auditor.api.stats.ridge import Ridge, fit_ridge
from auditor.api.stats.scores import LOSSES, SCORE_NAMES
from auditor.api.stats.screening import StrongTerms
from auditor.api.stats.task import THRESHOLD, Scale, Task, TaskName
from auditor.api.stats.units import (
    assign_folds,
    count_distinct,
    count_units,
    gapless,
    sample_rows,
    sample_units,
)

__all__ = [
    "BITS_PER_NAT",
    "FEWEST_UNITS",
    "LOSSES",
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
    "Side",
    "Spline",
    "StrongTerms",
    "Task",
    "TaskName",
    "apply_link",
    "assign_folds",
    "bounded_bits",
    "centre_within",
    "count_distinct",
    "count_units",
    "covariance",
    "critical_value",
    "curves",
    "entropy",
    "expansion",
    "fit_ridge",
    "gapless",
    "holm",
    "inverse_link",
    "is_category",
    "judge",
    "judge_all",
    "link_slope",
    "log_probabilities",
    "log_shares",
    "log_softmax",
    "loss_and_residual",
    "magnitude",
    "margin_from_logs",
    "margin_width",
    "near_normal",
    "normal_scores",
    "orthonormal",
    "percentiles",
    "prediction_from_margin",
    "principal_axes",
    "quantile_edges",
    "sample_rows",
    "sample_units",
    "standard_error",
    "sum_by",
    "whitening",
    "wilson",
]
