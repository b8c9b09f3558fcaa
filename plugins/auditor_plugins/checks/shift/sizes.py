"""Measures each kind of shift on the reader's scale, on as many rows as is quick."""

import numpy as np
import pandas as pd

from auditor.api import Context, Dataset, Ints, Mask, count_distinct
from auditor.api.stats import FEWEST_UNITS, sample_units
from auditor_plugins.checks.shift.differences import Differences
from auditor_plugins.checks.shift.groups import Groups
from auditor_plugins.checks.shift.means import (
    InputTerms,
    input_differences,
    input_differences_given_outcome,
    outcome_differences,
)
from auditor_plugins.checks.shift.relation import relation_differences

# Rows × groups for the outcome, and rows × (groups + columns) for the inputs.
_MOST_OUTCOME_CELLS = 5_000_000
_MOST_INPUT_CELLS = 1_000_000
_FEWEST_ROWS, _MOST_ROWS = 5000, 60_000
_LARGE_UNIT = 10

Sizes = dict[str, list[Differences]]
"""By field of `Information`."""


def measure_sizes(
    data: Dataset, x: pd.DataFrame, groups: Groups, wanted: list[str], context: Context
) -> Sizes:
    """Those of the `wanted` kinds that can be had. `x` holds the inputs to compare."""
    if not len(groups.compared):
        return {}
    data = data.without_inputs()
    kept = _at_most(_MOST_OUTCOME_CELLS // len(groups), groups, data.unit, context.seed)
    sizes = {"label": outcome_differences(data.take(kept), groups.code[kept], groups)}
    if wanted == ["label"]:
        return sizes
    kept = _sample(x, groups, data.unit, context)
    data, x, code = data.take(kept), x[kept], groups.code[kept]
    inputs = InputTerms.of(x, data.unit)
    if inputs.terms:
        sizes["covariate"] = [input_differences(inputs, code, groups, data.unit)]
    if inputs.terms and "conditional_covariate" in wanted:
        given_outcome = input_differences_given_outcome(inputs, data, code, groups)
        sizes["conditional_covariate"] = [given_outcome]
    if "concept" in wanted:
        sizes["concept"] = relation_differences(x, inputs, data, code, groups, context)
    return sizes


def measure_input_sizes(x: pd.DataFrame, groups: Groups, unit: Ints, context: Context) -> Sizes:
    """Of the inputs alone, for rows that have no outcomes."""
    kept = _sample(x, groups, unit, context)
    inputs = InputTerms.of(x[kept], unit[kept])
    if not inputs.terms or not len(groups.compared):
        return {}
    return {"covariate": [input_differences(inputs, groups.code[kept], groups, unit[kept])]}


def _sample(x: pd.DataFrame, groups: Groups, unit: Ints, context: Context) -> Mask:
    most = min(_MOST_ROWS, max(_FEWEST_ROWS, _MOST_INPUT_CELLS // (len(groups) + x.shape[1])))
    kept = _at_most(most, groups, unit, context.seed)
    if not kept.all():
        context.note(
            f"Each environment's inputs and relation were compared on a random sample of "
            f"{kept.sum():,} of {len(kept):,} rows, which keeps small environments whole."
        )
    return kept


def _at_most(rows: int, groups: Groups, unit: Ints, seed: int) -> Mask:
    """Whole units, unless they are so large that it is better to thin all of them."""
    thin = len(unit) > _LARGE_UNIT * count_distinct(unit)
    return sample_units(
        np.arange(len(unit)) if thin else unit, rows, seed, groups.code, FEWEST_UNITS
    )
