"""Measures each kind of shift on the reader's scale, on as many rows as is quick."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from auditor.api import Context, Dataset, Floats, Ints, Mask, count_distinct
from auditor.api.stats import FEWEST_UNITS, relative_weights, sample_units
from auditor_plugins.checks.shift.differences import Differences
from auditor_plugins.checks.shift.grades import grades_as_classes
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

    def take(kept: Mask) -> Dataset:
        return replace(data.take(kept), weight=_within_groups(data.weight, groups, kept))

    of_outcome = partial(outcome_differences, code=groups.code[kept], groups=groups)
    sizes = {"label": _with_grades(of_outcome, take(kept))}
    if wanted == ["label"]:
        return sizes
    kept = _sample(x, groups, data.unit, context)
    data, x, code = take(kept), x[kept], groups.code[kept]
    inputs = InputTerms.of(x, data.unit, data.weight)
    if inputs.terms:
        sizes["covariate"] = [
            input_differences(inputs, code, groups, data.unit, data.task.strata(data.y))
        ]
    if inputs.terms and "conditional_covariate" in wanted:
        given_outcome = input_differences_given_outcome(inputs, data, code, groups)
        sizes["conditional_covariate"] = [given_outcome]
    if "concept" in wanted:
        of_relation = partial(
            relation_differences, x, inputs, code=code, groups=groups, context=context
        )
        sizes["concept"] = _with_grades(of_relation, data)
    return sizes


def _with_grades(
    measure: Callable[[Dataset], list[Differences]], data: Dataset
) -> list[Differences]:
    """The sizes that `measure` gives, and last, for an ordinal outcome, each grade's odds."""
    sizes = measure(data)
    if (graded := grades_as_classes(data)) is not None:
        sizes.append(replace(measure(graded)[0], of_grades=True))
    return sizes


def measure_input_sizes(
    x: pd.DataFrame, groups: Groups, unit: Ints, weights: Floats | None, context: Context
) -> Sizes:
    """Of the inputs alone, for rows that have no outcomes."""
    kept = _sample(x, groups, unit, context)
    inputs = InputTerms.of(x[kept], unit[kept], _within_groups(weights, groups, kept))
    if not inputs.terms or not len(groups.compared):
        return {}
    return {"covariate": [input_differences(inputs, groups.code[kept], groups, unit[kept], None)]}


def _within_groups(weights: Floats | None, groups: Groups, kept: Mask) -> Floats | None:
    """Those of the `kept` rows, with a mean of 1 in each group.

    No difference between two groups depends on their total weights, and a group that was sampled
    more thinly should not outweigh the others in a fit. `Groups.stands_for` restores the totals.
    """
    if weights is None:
        return None
    return relative_weights(weights[kept], int(kept.sum()), groups.code[kept])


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
