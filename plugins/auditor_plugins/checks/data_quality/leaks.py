"""Columns that give the target away, alone or together.

Strength cannot tell a leak from a good predictor. So a leak is what no honest measurement does:
it reproduces the target all but exactly.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from auditor.api import Dataset, Finding, Ints, format_names
from auditor.api.stats import Bins, is_category
from auditor_plugins.checks.data_quality.formulas import find_formula, linear_order
from auditor_plugins.checks.data_quality.recovery import Recovery
from auditor_plugins.shared.densities import balanced_sample

MOST_ROWS = 6000
_MOST_TRIED = 20
_MOST_GROUPS = 3
_MOST_IN_A_RULE = 4
_MOST_ENVIRONMENTS = 8
_ROWS_OF_AN_ENVIRONMENT = (150, 1500)
# A column that misses by this many times the limit is still worth a look.
_NEAR = 3.0


@dataclass(frozen=True)
class Leak:
    columns: tuple[str, ...]
    miss: float
    """The balanced error rate, or the share of a numeric target's variance that is left."""
    certain: bool
    environment: str | None = None
    """Where it leaks, if not in the table as a whole."""


def find_leaks(data: Dataset, skip: list[str], unit: Ints, limit: float, seed: int) -> list[Leak]:
    strata = data.y if data.classes else np.zeros(len(data), dtype=int)
    rows = balanced_sample(strata, MOST_ROWS, seed)
    x, y = data.x.drop(columns=skip).iloc[rows], data.y[rows]
    x = x.loc[:, x.nunique(dropna=False) > 1]
    recovery = Recovery(y, bool(data.classes), unit[rows], seed)

    def leak(columns: list[str], miss: float, limit: float = limit) -> Leak:
        return Leak(tuple(columns), miss, miss <= limit and _enough_rows(miss, recovery))

    leaks: list[Leak] = []
    for name in _promising(x, recovery):
        miss = recovery.by_tree(x[[name]])
        if miss <= _NEAR * limit:
            leaks.append(leak([name], miss))
    for _ in range(_MOST_GROUPS):
        rest = x.drop(columns=[name for each in leaks for name in each.columns])
        if rest.shape[1] < 2:
            break
        # Many honest columns can come close between them, so a formula is held to a tenth.
        bar = limit if data.classes else limit / 10
        found = _rule(rest, recovery, bar) or (
            None if data.classes else find_formula(rest, y, recovery.units, bar)
        )
        if not found:
            break
        leaks.append(leak(*found, bar))
    named = skip + [name for each in leaks for name in each.columns]
    return leaks + _local_leaks(data, named, unit, limit, seed)


def _local_leaks(data: Dataset, skip: list[str], unit: Ints, limit: float, seed: int) -> list[Leak]:
    """Single columns that one of the larger environments fills in from the target."""
    fewest, most = _ROWS_OF_AN_ENVIRONMENT
    sizes = np.bincount(data.environment)
    leaks = []
    for code in np.argsort(-sizes, kind="stable")[:_MOST_ENVIRONMENTS]:
        rows = np.flatnonzero(data.environment == code)
        if not fewest <= len(rows) < len(data):
            continue
        strata = data.y[rows] if data.classes else np.zeros(len(rows), dtype=int)
        rows = rows[balanced_sample(strata, most, seed)]
        x, y = data.x.iloc[rows].drop(columns=skip), data.y[rows]
        if len(y) - np.unique(y, return_counts=True)[1].max() < fewest / 5:
            continue
        y = np.unique(y, return_inverse=True)[1] if data.classes else y
        recovery = Recovery(y, bool(data.classes), unit[rows], seed)
        for name in _promising(x.loc[:, x.nunique(dropna=False) > 1], recovery):
            miss = recovery.by_tree(x[[name]])
            if miss <= limit and _enough_rows(miss, recovery):
                leaks.append(Leak((name,), miss, True, data.environments[code]))
    return leaks


def _promising(x: pd.DataFrame, recovery: Recovery) -> list[str]:
    """Columns whose coarse bins explain much of the target, the best first."""
    target, weights = recovery.outputs, np.ones(len(x))
    if recovery.discrete:
        weights = target @ (1 / target.sum(axis=0))
    target = target - np.average(target, axis=0, weights=weights)
    explained = {}
    for name, values in x.items():
        bins = Bins.of(values, 32, len(x) // 2 if is_category(values) else 0)
        between = sum(bins.totals(weights) @ bins.means(each, weights) ** 2 for each in target.T)
        explained[str(name)] = between / (weights @ target**2).sum()
    best = sorted(explained, key=lambda name: -explained[name])[:_MOST_TRIED]
    return [name for name in best if explained[name] > 0.3]


def _rule(x: pd.DataFrame, recovery: Recovery, limit: float) -> tuple[list[str], float] | None:
    """A few columns whose thresholds, or whose weighted sum, decide the target."""
    tries: list[tuple[list[str], Callable[[pd.DataFrame], float]]] = [
        (recovery.tree_order(x), recovery.by_tree)
    ]
    if recovery.discrete:
        tries.append((linear_order(x, recovery.outputs, least=0.25), recovery.by_plane))
    for order, miss_of in tries:
        columns = order[:_MOST_IN_A_RULE]
        if len(columns) < 2 or (miss := miss_of(x[columns])) > _NEAR * limit:
            continue
        for name in columns[::-1]:
            fewer = [other for other in columns if other != name]
            if len(fewer) > 1 and (without := miss_of(x[fewer])) <= max(limit, miss):
                columns, miss = fewer, without
        if miss <= limit:
            return columns, miss
    return None


def _enough_rows(miss: float, recovery: Recovery) -> bool:
    """Whether an honest predictor that errs on one row in twenty could not have been so lucky."""
    if not recovery.discrete:
        return True
    units = recovery.class_units
    size = len(units) ** 2 / (1 / units).sum()
    return bool(stats.beta.ppf(0.99, miss * size + 1, size * (1 - miss)) < 0.05)


def leak_findings(leaks: list[Leak], data: Dataset) -> list[Finding]:
    target, findings = f'"{data.roles.target}"', []
    for leak in leaks:
        if data.classes:
            how = f"tells the class of {target} with {leak.miss:.1%} errors"
        else:
            how = f"reproduces {target}, leaving {leak.miss:.2%} of its variance"
        for name in leak.columns:
            others = format_names(other for other in leak.columns if other != name)
            company = f"Together with {others}" if others else "On its own"
            company += f' in "{leak.environment}"' if leak.environment else ""
            meaning = (
                "It was very likely derived from the target or recorded after it, and scores that "
                "use it say nothing about real use."
                if leak.certain
                else "That could be a leak or a very strong predictor: these rows cannot tell."
            )
            findings.append(
                Finding(
                    code="leak",
                    outcome="concern" if leak.certain else "inconclusive",
                    feature=name,
                    environment=leak.environment,
                    message=f'{company}, "{name}" {how}. {meaning}',
                    advice="Ignore leaking columns (--ignore), unless they are known in time.",
                )
            )
    message = (
        f"No covariate, and no simple rule or formula of several, reproduces {target}. A column "
        "that is recorded after the outcome can still leak a part of it."
    )
    return findings or [Finding(code="leak", outcome="clear", message=message)]
