"""Rules and formulas of several columns that reproduce the target all but exactly."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from auditor.api import Floats
from auditor_plugins.checks.data_quality.recovery import Recovery

_MOST_IN_A_RULE = 4
# A rule that misses by this many times the limit may still meet it with fewer columns.
_WORTH_PRUNING = 3.0
_MOST_TERMS = 30
_MOST_COLUMNS = 300
# The share of rows in which a formula may fail, as from typing errors.
_SLIPS = 0.01

Found = tuple[list[str], float] | None
"""The columns, and their error: a balanced error rate, or the share of variance that is left."""


def find_rule(x: pd.DataFrame, recovery: Recovery, limit: float) -> Found:
    """A few columns whose thresholds, or whose weighted sum, decide the target."""
    tries: list[tuple[list[str], Callable[[pd.DataFrame], float]]] = [
        (recovery.tree_order(x), recovery.by_tree)
    ]
    if recovery.discrete:
        tries.append((_linear_order(x, recovery.outputs, least=0.25), recovery.by_plane))
    for order, error_of in tries:
        columns = order[:_MOST_IN_A_RULE]
        if len(columns) < 2 or (error := error_of(x[columns])) > _WORTH_PRUNING * limit:
            continue
        for name in columns[::-1]:
            fewer = [other for other in columns if other != name]
            if len(fewer) > 1 and (without := error_of(x[fewer])) <= max(limit, error):
                columns, error = fewer, without
        if error <= limit:
            return columns, error
    return None


def _linear_order(x: pd.DataFrame, outputs: Floats, least: float) -> list[str]:
    """Numeric columns by their weight in a least-squares fit; none if its R² is below `least`."""
    numbers = x.select_dtypes("number")
    numbers = numbers.loc[:, numbers.std() > 0]
    if numbers.shape[1] < 2:
        return []
    design = ((numbers - numbers.mean()) / numbers.std()).fillna(0).to_numpy()
    outputs = outputs - outputs.mean(axis=0)
    closest = np.argsort(-np.abs(design.T @ outputs).max(axis=1), kind="stable")
    kept = closest[: min(_MOST_COLUMNS, len(x) // 3)]
    weights = np.linalg.lstsq(design[:, kept], outputs)[0]
    left = ((outputs - design[:, kept] @ weights) ** 2).sum(axis=0)
    if not (left < (1 - least) * (outputs**2).sum(axis=0)).any():
        return []
    return list(numbers.columns[kept[np.argsort(-np.abs(weights).max(axis=1), kind="stable")]])


def find_formula(x: pd.DataFrame, y: Floats, units: int, limit: float) -> Found:
    """The fewest columns whose sum or product leaves at most `limit` of the target's variance."""
    found = _find_sum(x, y, units, limit)
    positive = y > 0
    if found or positive.mean() < 0.5:
        return found
    numbers = x[positive].select_dtypes("number")
    logs = pd.DataFrame(np.log(numbers.where(numbers > 0)))
    return _find_sum(logs, np.log(y[positive]), units, limit)


def _find_sum(x: pd.DataFrame, y: Floats, units: int, limit: float) -> Found:
    order = _linear_order(x, y[:, None], least=0.5)[: min(_MOST_TERMS, units // 5)]
    for count in range(2, len(order) + 1):
        columns = order[:count]
        if (error := _unexplained(x[columns], y)) > limit:
            continue
        # A small term is part of the formula if the fit is far closer with it.
        for name in order[count:]:
            if error > 1e-20 and (closer := _unexplained(x[[*columns, name]], y)) < error / 2:
                columns, error = [*columns, name], closer
        for name in columns[::-1]:
            fewer = [other for other in columns if other != name]
            if fewer and (without := _unexplained(x[fewer], y)) <= min(limit, 2 * error + 1e-20):
                columns, error = fewer, without
        return columns, error
    return None


def _unexplained(x: pd.DataFrame, y: Floats) -> float:
    """In the rows with no blank, and without the one in a hundred that fits worst."""
    complete = x.notna().all(axis=1).to_numpy()
    if complete.mean() < 0.3 or complete.sum() < 3 * x.shape[1] + 10:
        return 1.0
    numbers, y = x.to_numpy()[complete], y[complete]
    centred = numbers - numbers.mean(axis=0)
    design = np.column_stack([np.ones(len(y)), centred / centred.std(axis=0).clip(1e-300)])
    kept = np.ones(len(y), dtype=bool)
    for _ in range(3):
        errors = (y - design @ np.linalg.lstsq(design[kept], y[kept])[0]) ** 2
        kept = errors <= np.quantile(errors, 1 - _SLIPS, method="higher")
    # A few huge values must not make any fit look close.
    spread = y[kept].clip(*np.quantile(y[kept], [0.02, 0.98])).var()
    return float(errors[kept].sum() / (kept.sum() - design.shape[1]) / spread) if spread else 1.0
