"""Boosting Cox's partial likelihood. XGBoost's own leaves the weights out of the risk sets."""

from typing import Any

import numpy as np
import xgboost

from auditor.api import Floats, Mask
from auditor.api.stats import weights_at
from auditor.api.stats.hazards import RiskSets
from auditor_plugins.shared.trees import PATIENCE, TreeInputs, Trees


def fit_hazard_trees(
    x: TreeInputs,
    time: Floats,
    event: Mask,
    parameters: dict[str, Any],
    rounds: int,
    validation: Mask | None = None,
    weights: Floats | None = None,
) -> Trees:
    """As `fit_trees`. The trees give each row's log hazard ratio."""
    fitted = np.ones(len(time), dtype=bool) if validation is None else ~validation
    if not (rounds and x.types and event[fitted].any()):
        return Trees()
    parameters = parameters | {"base_score": 0, "disable_default_eval_metric": 1, "verbosity": 0}

    def part(rows: Mask) -> tuple[xgboost.DMatrix, RiskSets]:
        sets = RiskSets(time[rows], event[rows], weights_at(weights, rows))
        return x.take(rows).matrix(event[rows], parameters["nthread"]), sets

    matrix, sets = part(fitted)

    def slope_and_curvature(margin: Floats, _: xgboost.DMatrix) -> tuple[Floats, Floats]:
        expected = sets.loss_and_expected(margin)[1]
        return expected - sets.weights * sets.event, expected

    if validation is None:
        return Trees(xgboost.train(parameters, matrix, rounds, obj=slope_and_curvature))
    held, held_sets = part(validation)
    before = held_sets.loss_and_expected(np.zeros(validation.sum()))[0]
    booster = xgboost.train(
        parameters,
        matrix,
        rounds,
        obj=slope_and_curvature,
        evals=[(held, "validation")],
        custom_metric=lambda margin, _: ("change", held_sets.loss_and_expected(margin)[0] - before),
        early_stopping_rounds=PATIENCE,
        verbose_eval=False,
    )
    return Trees(booster[: booster.best_iteration + 1]) if booster.best_score < 0 else Trees()
