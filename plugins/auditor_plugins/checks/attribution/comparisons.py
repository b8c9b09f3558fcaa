"""Pairs each left-out group's rows with unseen rows of the environments that were trained on."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from auditor.api import CheckContext, Dataset, Floats, Ints, Predictions, count_distinct
from auditor.api.stats import FEWEST_UNITS
from auditor_plugins.checks.attribution.parts import Comparison, losses
from auditor_plugins.shared.densities import Densities, balanced_sample
from auditor_plugins.shared.measured_inputs import measured_inputs

_MOST_ROWS = 150_000
_MOST_TRAINING_ROWS = 6_000
_MOST_MOVED = 3


def find_comparisons(
    data: Dataset, results: list[Predictions], context: CheckContext
) -> dict[str, list[Comparison]]:
    """By method, leaving out groups with too few rows on a side. p(group|x) is fitted once."""
    groups = sorted({fit.split.left_out for each in results for fit in each.fits})
    group = np.full(len(data), len(groups))
    for number, left_out in enumerate(groups):
        group[np.isin(data.environment, left_out)] = number
    used = np.unique(np.concatenate([fit.split.test for each in results for fit in each.fits]))
    if len(used) > _MOST_ROWS:
        context.note(f"The drop was attributed on a random {_MOST_ROWS:,} of {len(used):,} rows.")
        used = used[balanced_sample(np.zeros_like(used), _MOST_ROWS, context.seed)]

    found = {
        each.request.method: [
            comparison
            for left_out in groups
            if (comparison := _compare(data, each.leaving_out(left_out), used))
        ]
        for each in results
    }
    if not any(found.values()):
        return found
    if len(used) > 1.5 * _MOST_TRAINING_ROWS:
        context.note(
            "To attribute the drop, the model that tells environments apart learned from "
            f"{_MOST_TRAINING_ROWS:,} rows in each fold."
        )
    present, codes, sizes = np.unique(group[used], return_inverse=True, return_counts=True)
    x = measured_inputs(data, context).iloc[used]
    densities = Densities.fit(x, codes, data.unit[used], _MOST_TRAINING_ROWS, context)

    @cache
    def for_group(code: int) -> tuple[Floats, Floats]:
        chance = densities.chance_of(code, sizes)
        return chance, _most_moved(x, chance, context.seed)

    def weighted(each: Comparison) -> Comparison:
        code = int(np.searchsorted(present, groups.index(each.left_out)))
        chance, moved = for_group(code)
        rows = used.searchsorted(each.rows)
        return replace(each, chance=chance[rows], moved=moved[rows])

    return {method: [weighted(each) for each in own] for method, own in found.items()}


def _most_moved(x: pd.DataFrame, chance: Floats, seed: int) -> Floats:
    """The numeric columns whose level or spread goes most with `chance`, standardised."""

    def standardised(frame: pd.DataFrame) -> Floats:
        return ((frame - frame.mean()) / frame.std()).fillna(0).to_numpy().clip(-5, 5)

    rows = balanced_sample(np.zeros(len(x), dtype=int), _MOST_TRAINING_ROWS, seed)
    numbers = x.iloc[rows].select_dtypes("number")
    values, centred = standardised(numbers), chance[rows] - chance[rows].mean()
    # The square of a standard normal value has a standard deviation of √2.
    ties = np.hypot(centred @ values, centred @ values**2 / 2**0.5)
    return standardised(x[numbers.columns[np.argsort(-ties, kind="stable")[:_MOST_MOVED]]])


def _compare(data: Dataset, fits: Predictions, used: Ints) -> Comparison | None:
    """With the chances of sides that are alike, until the real ones are known."""
    home, away = fits.rows("id"), fits.rows("ood")
    sides = (np.intersect1d(side, used, assume_unique=True) for side in (home, away))
    if min(count_distinct(data.unit[side]) for side in sides) < FEWEST_UNITS:
        return None
    rows = np.concatenate([home, away])
    kept = np.isin(rows, used)
    prediction = np.concatenate([fits.scored("id"), fits.scored("ood")]).astype(float)[kept]
    return Comparison(
        left_out=fits.fits[0].split.left_out,
        rows=rows[kept],
        away=np.flatnonzero(kept) >= len(home),
        prediction=prediction,
        loss=losses(data, rows[kept], prediction),
        chance=np.full(kept.sum(), 0.5),
        moved=np.empty((kept.sum(), 0)),
    )
