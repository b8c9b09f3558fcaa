"""Where groups of rows share their inputs, from one cross-fitted model of p(group|x)."""

import numpy as np
import pandas as pd

from auditor.api import Context, Dataset, Estimate, Floats, Ints, Mask, assign_folds
from auditor.api.stats import (
    Bins,
    effective_units,
    effective_units_by,
    kish_size,
    log_probabilities,
    relative_weights,
    sample_rows,
    sample_units,
    weights_at,
)
from auditor_plugins.shared.learner import Inputs, Learner

_FOLDS = 3
_SCREENED_ROWS = 10_000
_SCREENED_COLUMNS = 300


def fit_densities(
    x: pd.DataFrame,
    group: Ints,
    unit: Ints,
    most: int,
    context: Context,
    weights: Floats | None = None,
) -> Floats:
    """(rows, groups): p(x|group) for each row, up to a factor that the row's entries share.

    `group` has codes with no gaps. Each fold's model learns from at most `most` rows.
    """
    groups = int(group.max()) + 1
    fold = assign_folds(unit, _FOLDS, context.seed, group)
    # The coding of columns looks at no group, so every fold can use the same one.
    inputs = Inputs.encode(x, sample_units(np.arange(len(x)), most, context.seed, group))
    values = np.empty((len(x), groups))
    for number in np.unique(fold):
        others = np.flatnonzero(fold != number)
        train = sample_rows(others, most, context.seed, group[others])
        own = weights_at(weights, train)
        if own is not None:
            # A group's total weight has no bearing on p(x|group), so each counts by its rows.
            own = relative_weights(own, len(train), group[train])
        learner = Learner.of(unit[train], group[train], context.seed, context.threads, own)
        learned = learner.fit(inputs.take(train), group[train], groups)
        chances = np.exp(log_probabilities(learned.margin(inputs.take(fold == number))))
        seen = np.bincount(group[train], minlength=groups) + 0.5
        values[fold == number] = (chances + 1e-12) / seen
    return values


def chance_of(group: int, densities: Floats, sizes: Ints | Floats) -> Floats:
    """π = q / (p + q), for the group's density q and that of all the others together, p.

    `sizes` are the groups' rows, or their total weights.
    """
    others = np.where(np.arange(len(sizes)) == group, 0, sizes)
    own = densities[:, group]
    return np.asarray(own / (own + densities @ (others / others.sum())))


def input_overlap(
    chance: Floats, inside: Mask, unit: Ints, weights: Floats | None = None
) -> Estimate:
    """The overlap ∫2pq / (p + q) of the rows `inside` with the others: 0 if apart, 1 if alike.

    It is four times the balanced Brier score of π. So a poor model can only overstate it.
    """
    errors = 2 * (inside - chance) ** 2
    # Sides that look wholly apart show no spread, yet one row more might have overlapped.
    here, there = weights_at(weights, inside), weights_at(weights, ~inside)
    own = Estimate.mean(errors[inside], unit[inside], here, 1 / effective_units(unit[inside], here))
    return own + Estimate.mean(errors[~inside], unit[~inside], there)


def least_alike(
    x: pd.DataFrame, data: Dataset, codes: Ints, reference: Mask, most: int, seed: int
) -> list[int]:
    """The `most` of these environments whose single columns are least like the `reference` ones."""
    if len(codes) <= most:
        return sorted(codes.tolist())
    rows = sample_rows(np.arange(len(x)), _SCREENED_ROWS, seed, data.environment)
    environment, count = data.environment[rows], len(data.environments)
    weights = (
        None if data.weight is None else relative_weights(data.weight[rows], len(rows), environment)
    )
    units = effective_units_by(data.clusters[rows], environment, weights, count).clip(1)
    distance = np.zeros(count)
    for _, values in x.iloc[rows, :_SCREENED_COLUMNS].items():
        bins = Bins.of(values, 8, 12)
        width = len(bins.labels)
        table = np.bincount(environment * width + bins.codes, weights, count * width)
        own = table.reshape(count, width)
        rest = reference @ own - own * reference[:, None]
        q, p = (side / side.sum(axis=1, keepdims=True).clip(1) for side in (own, rest))
        # Bhattacharyya distances add over independent columns. Chance gives (bins − 1) / 8n.
        chance = (np.count_nonzero(own.sum(axis=0)) - 1) / (8 * units)
        distance -= np.log(np.sqrt(p * q).sum(axis=1).clip(0.01)) + chance
    return sorted(codes[np.argsort(-distance[codes], kind="stable")[:most]].tolist())


def separating_columns(x: pd.DataFrame, inside: Mask, weights: Floats | None = None) -> list[str]:
    """Up to three columns that go far to tell the rows `inside` from the others, the best first."""
    sides = [side * relative_weights(weights, len(x)) for side in (inside, ~inside)]
    ranges = int(np.clip(round(min(map(kish_size, sides))) // 10, 2, 20))
    overlaps = {}
    for name, values in x.items():
        bins = Bins.of(values, ranges, ranges)
        q, p = (bins.totals(side / side.sum()) for side in sides)
        overlaps[str(name)] = (2 * p * q / (p + q).clip(1e-12)).sum()
    return [name for name in sorted(overlaps, key=overlaps.__getitem__)[:3] if overlaps[name] < 0.7]
