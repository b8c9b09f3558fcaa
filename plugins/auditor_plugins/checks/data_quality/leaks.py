"""Columns that give the target away, alone or together.

Strength cannot tell a leak from a good predictor. So a leak is what no honest measurement does:
it reproduces the target all but exactly.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import stats

from auditor.api import Dataset, Finding, Floats, Ints, format_names
from auditor.api.stats import Bins, is_category
from auditor.api.stats.units import sample_rows
from auditor_plugins.checks.data_quality.recovery import Recovery

MOST_ROWS = 6000
_MOST_TRIED = 20
_MOST_GROUPS = 3
_MOST_IN_A_RULE = 4
_MOST_ENVIRONMENTS = 8
_ROWS_OF_AN_ENVIRONMENT = (150, 1500)
# A column that misses by this many times the limit is still worth a look.
_NEAR = 3.0
_MOST_TERMS = 30
_MOST_COLUMNS = 300
# The share of rows in which a formula may fail, as from typing errors.
_SLIPS = 0.01

_Found = tuple[list[str], float] | None
"""The columns, and their error: a balanced error rate, or the share of variance that is left."""


def leak_findings(data: Dataset, limit: float, seed: int) -> list[Finding]:
    # A row counter stays in: where rows are sorted by the target, it does leak it.
    skip = [e.column for e in data.identifiers if e.kind == "subject" and e.column in data.x]
    sample = _sample(data, np.arange(len(data)), skip, MOST_ROWS, seed)
    x, y, recovery = sample.x, sample.y, Recovery(sample, seed)

    leaks: list[Finding] = []
    for name in _promising(x, recovery):
        error = recovery.by_tree(x[[name]])
        if error <= _NEAR * limit:
            certain = error <= limit and _enough_rows(error, recovery)
            leaks += _findings([name], error, data, certain=certain)
    for _ in range(_MOST_GROUPS):
        rest = x.drop(columns=[each.feature for each in leaks])
        if rest.shape[1] < 2:
            break
        # Many honest columns can come close between them, so a formula is held to a tenth.
        bar = limit if data.classes else limit / 10
        found = _rule(rest, recovery, bar) or (
            None if data.classes else _formula(rest, y, recovery.units, bar)
        )
        if not found:
            break
        columns, error = found
        leaks += _findings(columns, error, data, certain=_enough_rows(error, recovery))
    leaks += _local_leaks(data, skip + [str(each.feature) for each in leaks], limit, seed)
    message = (
        f'No covariate, and no simple rule or formula of several, reproduces "{data.roles.target}".'
        " A column that is recorded after the outcome can still leak a part of it."
    )
    return leaks or [Finding(code="leak", outcome="clear", message=message)]


def _local_leaks(data: Dataset, skip: list[str], limit: float, seed: int) -> list[Finding]:
    """Single columns that one of the larger environments fills in from the target."""
    fewest, most = _ROWS_OF_AN_ENVIRONMENT
    sizes = np.bincount(data.environment)
    leaks = []
    for code in np.argsort(-sizes, kind="stable")[:_MOST_ENVIRONMENTS]:
        rows = np.flatnonzero(data.environment == code)
        if not fewest <= len(rows) < len(data):
            continue
        sample = _sample(data, rows, skip, most, seed)
        _, codes, counts = np.unique(sample.y, return_inverse=True, return_counts=True)
        if len(sample) - counts.max() < fewest / 5:
            continue
        recovery = Recovery(replace(sample, y=codes) if data.classes else sample, seed)
        for name in _promising(sample.x, recovery):
            error = recovery.by_tree(sample.x[[name]])
            if error <= limit and _enough_rows(error, recovery):
                leaks += _findings([name], error, data, certain=True, site=data.environments[code])
    return leaks


def _sample(data: Dataset, rows: Ints, skip: list[str], most: int, seed: int) -> Dataset:
    """At most `most` of these rows, rare classes first, with the columns that vary there."""
    sample = data.take(sample_rows(rows, most, seed, data.task.strata(data.y[rows])))
    x = sample.x.drop(columns=skip)
    return replace(sample, x=x.loc[:, x.nunique(dropna=False) > 1])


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


def _rule(x: pd.DataFrame, recovery: Recovery, limit: float) -> _Found:
    """A few columns whose thresholds, or whose weighted sum, decide the target."""
    tries: list[tuple[list[str], Callable[[pd.DataFrame], float]]] = [
        (recovery.tree_order(x), recovery.by_tree)
    ]
    if recovery.discrete:
        tries.append((_linear_order(x, recovery.outputs, least=0.25), recovery.by_plane))
    for order, error_of in tries:
        columns = order[:_MOST_IN_A_RULE]
        if len(columns) < 2 or (error := error_of(x[columns])) > _NEAR * limit:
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


def _formula(x: pd.DataFrame, y: Floats, units: int, limit: float) -> _Found:
    """The fewest columns whose sum or product leaves at most `limit` of the target's variance."""
    found = _find_sum(x, y, units, limit)
    positive = y > 0
    if found or positive.mean() < 0.5:
        return found
    numbers = x[positive].select_dtypes("number")
    logs = pd.DataFrame(np.log(numbers.where(numbers > 0)))
    return _find_sum(logs, np.log(y[positive]), units, limit)


def _find_sum(x: pd.DataFrame, y: Floats, units: int, limit: float) -> _Found:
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


def _enough_rows(error: float, recovery: Recovery) -> bool:
    """Whether an honest predictor that errs on one row in twenty could not have been so lucky."""
    if not recovery.discrete:
        return True
    units = recovery.class_units
    size = len(units) ** 2 / (1 / units).sum()
    return bool(stats.beta.ppf(0.99, error * size + 1, size * (1 - error)) < 0.05)


def _findings(
    columns: list[str], error: float, data: Dataset, *, certain: bool, site: str | None = None
) -> list[Finding]:
    """One for each column of a leak. `site` is where it leaks, if not in the table as a whole."""
    if data.classes:
        how = f'tells the class of "{data.roles.target}" with {error:.1%} errors'
    else:
        how = f'reproduces "{data.roles.target}", leaving {error:.2%} of its variance'
    meaning = (
        "It was very likely derived from the target or recorded after it, and scores that use it "
        "say nothing about real use."
        if certain
        else "That could be a leak or a very strong predictor: these rows cannot tell."
    )
    findings = []
    for name in columns:
        others = format_names(other for other in columns if other != name)
        company = f"Together with {others}" if others else "On its own"
        company += f' in "{site}"' if site else ""
        findings.append(
            Finding(
                code="leak",
                outcome="concern" if certain else "inconclusive",
                feature=name,
                environment=site,
                message=f'{company}, "{name}" {how}. {meaning}',
                advice="Ignore leaking columns (--ignore), unless they are known in time.",
            )
        )
    return findings
