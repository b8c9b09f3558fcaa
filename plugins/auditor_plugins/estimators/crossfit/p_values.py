"""Which residual tests stand behind each shift measure."""

import numpy as np

from auditor.api import Encoder, Floats, Ints, Sample
from auditor_plugins.estimators.crossfit.fold import bounded_log_ratio
from auditor_plugins.estimators.crossfit.held_out import HeldOut
from auditor_plugins.estimators.crossfit.residual_tests import ResidualTests, any_of, centred_within

_MOST_LEVELS = 5


def shift_p_values(sample: Sample, held: HeldOut) -> dict[str, float]:
    def given(logs: Floats) -> ResidualTests:
        return ResidualTests(sample.environment, np.exp(logs), sample.unit, held.fold)

    def learned(logs: Floats, strata: Ints) -> Floats:
        return centred_within(bounded_log_ratio(logs, held.prior), strata)

    residuals = held.residuals
    if sample.discrete:
        # With two classes, one indicator says everything.
        distinct = slice(1 if residuals.shape[1] == 2 else 0, None)
        of_y, residuals = np.eye(residuals.shape[1])[sample.y][:, distinct], residuals[:, distinct]
    else:
        of_y = np.column_stack([sample.y, np.abs(sample.y)])
    plain, with_x = given(held.prior), given(held.given_x)
    label = plain.by_cell(of_y)
    if not sample.discrete or of_y.shape[1] * sample.environment.max() > 1:
        label = any_of(label, plain.along(learned(held.given_y, held.fold)))
    covariate = plain.along(learned(held.given_x, held.fold))
    x = Encoder.fit(sample.x, most_levels=_MOST_LEVELS, least_rows=10).transform(sample.x)
    # Bounded, since both models are at their worst in the tails.
    x = (x - x.mean(axis=0)).clip(-2, 2)
    concept = any_of(
        with_x.by_cell(residuals),
        with_x.by_slope(residuals, x),
        with_x.along(held.concept_direction),
    )
    return {
        "label": label,
        "covariate": covariate,
        "conditional_covariate": given(held.given_y).along(learned(held.given_xy, held.strata)),
        "concept": concept,
        "dataset": any_of(label, covariate, plain.along(learned(held.given_xy, held.fold))),
    }
