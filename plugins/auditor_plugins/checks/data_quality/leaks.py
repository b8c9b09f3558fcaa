"""Columns that give the target away, alone or together.

No honest measurement reproduces the target all but exactly. One that comes near may be honest,
and only the user knows whether it is at hand in time, so that is a concern which asks.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Self

import numpy as np
import pandas as pd
from scipy import special

from auditor.api import (
    Action,
    Dataset,
    Estimate,
    Finding,
    Ints,
    Outcome,
    format_count,
    format_names,
)
from auditor.api.stats import sample_rows
from auditor_plugins.checks.data_quality import DataSettings
from auditor_plugins.checks.data_quality.formulas import find_formula, find_rule
from auditor_plugins.checks.data_quality.marks import telling_marks
from auditor_plugins.checks.data_quality.recovery import Miss, Recovery
from auditor_plugins.checks.data_quality.screening import Screen

MOST_ROWS = 6000
_MOST_TRIED, _ALWAYS_TRIED = 20, 2
_MOST_GROUPS = 3
_MOST_WITH_BLANKS = 10
_ROWS_OF_A_PART = (100, 1500)
# Environments are searched until they come to this many columns between them.
_COLUMNS_IN_PARTS, _ENVIRONMENTS = 600, (8, 40)
# The chance that an honest predictor, with an AUC of 0.9 or r = 0.85, is called a leak.
_LEVEL = 0.001
# A column whose error may be this large is not known to be even a strong predictor.
_VAGUE = 0.25
_ASK = "a leak, unless it is a very strong predictor that is known at the time of prediction"
_DERIVED = "very likely a part of the outcome, or derived from it"


@dataclass(frozen=True)
class _Limits:
    """On the error of a column: a balanced error rate, or the share of variance that is left."""

    exact: float
    near: float
    doubtful: float

    @classmethod
    def of(cls, data: Dataset, settings: DataSettings) -> Self:
        exact, near = settings.leak_variance, settings.near_leak_variance
        if data.classes:
            exact, near = settings.leak_error, settings.near_leak_error
        return cls(exact, max(exact, near), max(3 * exact, 1.4 * near))

    def judge(self, error: Estimate, tests: int) -> Outcome:
        if error.value <= self.near and error.p_value * tests <= _LEVEL:
            return "concern"
        return "inconclusive" if error.value <= self.doubtful or error.low <= self.near else "clear"


def leak_findings(data: Dataset, settings: DataSettings, seed: int) -> list[Finding]:
    # A row counter stays in: where rows are sorted by the target, it does leak it.
    skip = [e.column for e in data.identifiers if e.kind == "subject"]
    columns = [str(name) for name in data.x if name not in skip]
    limits = _Limits.of(data, settings)
    bare, screen = data.without_inputs(), Screen(data.x)
    rows = _sample(data, np.arange(len(data)), MOST_ROWS, seed)
    sample = bare.take(rows)
    recovery = Recovery(sample, seed)
    explained = screen.explained(columns, rows, recovery)
    x, strong = (
        data.x[[name for name in columns if name in explained]].take(rows),
        _strong(explained, 0.3),
    )
    misses = {name: recovery.alone(x[name]) for name in strong or [*explained][:_ALWAYS_TRIED]}
    misses = dict(sorted(misses.items(), key=lambda pair: pair[1].error.value))

    found: dict[str, Finding] = {}
    vague = []
    for name, miss in misses.items():
        outcome = limits.judge(miss.error, max(1, len(strong)))
        if outcome == "inconclusive" and miss.error.high > _VAGUE:
            vague.append(_too_few_rows(name, miss, data))
        elif outcome != "clear":
            exact = miss.error.value <= limits.exact and _enough_rows(miss.error.value, recovery)
            found[name] = _alone(name, miss, "concern" if exact else outcome, exact, data)
    close = [name for name, miss in misses.items() if miss.error.value <= 3 * limits.exact]
    together = _together(x.drop(columns=close), sample, recovery, limits.exact)
    marks = telling_marks(data, columns, _LEVEL)
    marked = [_finding(name, "concern", fact, exact=False) for name, fact in marks.items()]
    for finding in (*together, *marked):
        if finding.outcome == "concern" or finding.feature not in found:
            found[str(finding.feature)] = finding

    settled = [name for name, finding in found.items() if finding.outcome == "concern"]
    parts = list(_parts(data, [name for name in explained if name not in settled]))
    found |= _in_parts(parts, screen, bare, limits, seed)
    searched = sum(part.environment is not None for part in parts)
    return list(found.values()) or vague[:1] or [_clear(misses, searched, data)]


def _sample(data: Dataset, rows: Ints, most: int, seed: int) -> Ints:
    """At most `most` of these rows, rare classes first."""
    return sample_rows(rows, most, seed, data.task.strata(data.y[rows]))


def _strong(explained: dict[str, float], least: float) -> list[str]:
    return [name for name, share in explained.items() if share > least][:_MOST_TRIED]


def _enough_rows(error: float, recovery: Recovery) -> bool:
    """Whether an honest predictor that errs on one row in twenty could not have been so lucky."""
    if not recovery.discrete:
        return True
    size = recovery.balanced_units
    return bool(special.betaincinv(error * size + 1, size * (1 - error), 0.99) < 0.05)


def _together(x: pd.DataFrame, sample: Dataset, recovery: Recovery, limit: float) -> list[Finding]:
    """One finding for each column of each rule or formula."""
    # Many honest columns can come close between them, so a formula is held to a tenth.
    bar, findings = limit if sample.classes else limit / 10, []
    for _ in range(_MOST_GROUPS):
        if x.shape[1] < 2:
            break
        found = find_rule(x, recovery, bar)
        if not (found or sample.classes):
            found = find_formula(x, sample.y, recovery.units, bar)
        if not found:
            break
        columns, error = found
        exact = _enough_rows(error, recovery)
        how = _how(Miss(Estimate(error), "class" if sample.classes else "variance"), sample)
        for name in columns:
            others = format_names((other for other in columns if other != name), 4)
            fact = f'Together with {others}, "{name}" {how}'
            findings.append(_finding(name, "concern" if exact else "inconclusive", fact, exact))
        x = x.drop(columns=columns)
    return findings


@dataclass(frozen=True)
class _Part:
    """Rows in which a column may copy the target, though it does not in the table as a whole."""

    rows: Ints
    columns: list[str]
    where: str
    environment: str | None = None


def _parts(data: Dataset, columns: list[str]) -> Iterator[_Part]:
    """The larger environments, and the filled rows of the most telling columns that have blanks."""
    if not columns:
        return
    fewest = _ROWS_OF_A_PART[0]

    def can_tell(rows: Ints) -> bool:
        if not fewest <= len(rows) < len(data):
            return False
        return bool(len(rows) - np.unique(data.y[rows], return_counts=True)[1].max() >= fewest / 5)

    sizes = np.bincount(data.environment)
    ranked = np.lexsort((-sizes, ~np.isin(np.arange(len(sizes)), data.held_out)))
    for code in ranked[: np.clip(_COLUMNS_IN_PARTS // len(columns), *_ENVIRONMENTS)]:
        if can_tell(rows := np.flatnonzero(data.environment == code)):
            name = data.environments[code]
            yield _Part(rows, columns, f'In "{name}", ', name)
    for name in islice((name for name in columns if data.x[name].hasnans), _MOST_WITH_BLANKS):
        rows = np.flatnonzero(data.x[name].notna())
        if len(rows) < 0.98 * len(data) and can_tell(rows):
            yield _Part(rows, [name], f"In the {len(rows):,} rows where it is filled in, ")


def _in_parts(
    parts: list[_Part], screen: Screen, data: Dataset, limits: _Limits, seed: int
) -> dict[str, Finding]:
    """For each column, the part in which it comes closest to the target."""
    found = []
    for part in parts:
        rows = _sample(data, part.rows, _ROWS_OF_A_PART[1], seed)
        if not np.ptp(data.y[rows]):
            continue
        recovery = Recovery(data.take(rows), seed)
        strong = _strong(screen.explained(part.columns, rows, recovery), 0.45)
        for name in strong:
            miss = recovery.alone(screen.x[name].take(rows))
            if limits.judge(miss.error, len(strong) * len(parts)) == "concern":
                exact = miss.error.value <= limits.exact and _enough_rows(
                    miss.error.value, recovery
                )
                finding = _alone(name, miss, "concern", exact, data, part.where)
                finding = finding.model_copy(update={"environment": part.environment})
                found.append((miss.error.value, name, finding))
    return {name: finding for _, name, finding in sorted(found, key=lambda each: -each[0])}


def _how(miss: Miss, data: Dataset) -> str:
    error, target = max(0.0, miss.error.value), f'"{data.roles.target}"'
    if miss.kind == "class":
        what = f"who has the {data.classes[1]}" if data.follow_up else f"the class of {target}"
        return f"tells {what} with {error:.{1 if error < 0.15 else 0}%} errors"
    if miss.kind == "equal":
        return f"equals {target} in {1 - error:.0%} of the rows"
    digits = 0 if error > 0.02 else 1 if error > 0.002 else 2
    ranks = " (by rank)" if miss.kind == "rank" else ""
    return f"accounts for {max(0.0, 1 - error):.{digits}%} of the variation in {target}{ranks}"


def _alone(
    name: str, miss: Miss, outcome: Outcome, exact: bool, data: Dataset, where: str = ""
) -> Finding:
    return _finding(name, outcome, f'{where}"{name}" alone {_how(miss, data)}', exact)


def _finding(name: str, outcome: Outcome, fact: str, exact: bool) -> Finding:
    advice = f'Ignore "{name}" (--ignore), unless it is known at the time of prediction.'
    if exact:
        brief = f"{fact}: it was {_DERIVED}."
        message = f"{fact}. It was {_DERIVED}, and scores that use it say nothing about real use."
    elif outcome == "concern":
        brief = f"{fact}: {_ASK}."
        message = (
            f"{fact}. That is {_ASK}. If it is not known by then, scores that use it are void."
        )
    else:
        brief = f"{fact}, which could be a leak or a very strong predictor."
        message = f"{brief} These rows cannot tell: is it known at the time of prediction?"
    return Finding(
        code="leak",
        outcome=outcome,
        feature=name,
        message=message,
        brief=brief,
        advice=advice,
        actions=(Action.ignore(name, "Ignore these leaks"),),
    )


def _too_few_rows(name: str, miss: Miss, data: Dataset) -> Finding:
    brief = f'There are too few cases to rule out a leak: "{name}" alone {_how(miss, data)}.'
    return Finding(code="leak", outcome="inconclusive", message=brief, brief=brief)


def _clear(misses: dict[str, Miss], environments: int, data: Dataset) -> Finding:
    brief = "No input gives the outcome away: none of them varies."
    for name, miss in list(misses.items())[:1]:
        brief = f'No input comes close to copying the outcome: the best, "{name}", '
        guessing = 1 - 1 / len(data.classes) if data.classes else 1.0
        if miss.error.high >= guessing:
            brief = (
                "No input comes close to copying the outcome: none alone clearly beats guessing."
            )
        elif data.classes:
            wrong = f"{max(0.0, miss.error.value):.0%}"
            brief += (
                f"alone gets {wrong} of cases wrong, against {guessing:.0%} for guessing, with "
                "the classes counted equally."
            )
        else:
            brief += f"{_how(miss, data)}."
    message = f"{brief} No simple rule or formula of several reproduces it."
    if environments:
        message += (
            f" Single columns were also tried within {format_count(environments, 'environment')}."
        )
    message += " A column that is recorded after the outcome can still leak a part of it."
    return Finding(code="leak", outcome="clear", message=message, brief=brief)
