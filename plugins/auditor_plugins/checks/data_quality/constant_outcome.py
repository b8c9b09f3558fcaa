"""Dates, ranges, levels and environments in which every row has the same outcome."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd

from auditor.api import (
    FEWEST_SUBJECTS,
    Dataset,
    Finding,
    Floats,
    Ints,
    Mask,
    count_distinct,
    format_names,
    format_number,
)
from auditor.api.stats import is_category, sample_rows, weights_at
from auditor_plugins.checks.data_quality.stretches import Runs, fixed_levels, range_surprise

_FEWEST_ROWS = 20
# An input may settle the outcome of a few rows by nature. A date or a place should settle none.
_LEAST_SHARE, _LEAST_SHARE_OF_TIME = 0.05, 0.01
_LEAST_SURPRISE = 10.0
# However much environments differ, one with a single outcome cannot be scored.
_MOST_SPREAD_OF_ENVIRONMENTS = 0.05
_SCREENED_ROWS = 20_000
_MOST_RANGES = 30
_MOST_FINDINGS = 5
_TIME = re.compile(r"(?:^|[\W_])(?:date|day|week|mo?nth|quarter|year|yr|period|wave)(?:$|[\W_])")
_OF_THE_OUTCOME = re.compile(r"death|died|end|last|exit|discharg|event|outcome|follow|censor")


@dataclass(frozen=True)
class _Axis:
    """Something by which rows can be ordered or grouped."""

    kind: Literal["date", "environment", "period", "column", "row"]
    name: str
    values: pd.Series

    @property
    def is_time_or_place(self) -> bool:
        return self.kind != "column"

    @property
    def fewest(self) -> float:
        shares = {"environment": 0.0, "column": _LEAST_SHARE}
        return max(_FEWEST_ROWS, shares.get(self.kind, _LEAST_SHARE_OF_TIME) * len(self.values))


@dataclass(frozen=True)
class _Stretch:
    axis: _Axis
    rows: Mask
    target: float
    surprise: float
    where: str
    """To follow "the 100 rows"."""
    also: tuple[str, ...] = ()
    """Other columns that mark much the same rows."""


def constant_outcome_findings(
    data: Dataset, explained: set[str], alpha: float, seed: int, followed: Dataset | None = None
) -> list[Finding]:
    """`explained` are columns that other findings already show to give the outcome away.

    `followed` is a survival study with its censored rows and its whole times.
    """
    axes = [
        each
        for each in _axes(data, followed)
        if each.kind in ("date", "period") or each.name not in explained
    ]
    found = []
    if np.unique(data.y, return_counts=True)[1].max() >= _FEWEST_ROWS:
        # Times and places keep half of alpha, however many other columns there are.
        for kind in (True, False):
            family = [axis for axis in axes if axis.is_time_or_place == kind]
            bar = max(_LEAST_SURPRISE, np.log(2 * max(1, len(family)) / alpha))
            ranges = (
                each for axis in _screened(family, data, seed) for each in _ranges(axis, data)
            )
            levels = (each for axis in family for each in _levels(axis, data))
            found += [
                each
                for each in (*ranges, *levels)
                if each.surprise > bar
                and count_distinct(data.subjects[each.rows]) >= FEWEST_SUBJECTS
            ]
    if found:
        return [_concern(each, data) for each in _distinct(found)[:_MOST_FINDINGS]]
    brief = (
        f'"{data.roles.target}" was not found to be stuck at one value in any period, environment, '
        f"or range or level that holds {_LEAST_SHARE:.0%} of the rows."
    )
    if explained:
        brief = f"{brief[:-1]}, leaving aside {format_names(sorted(explained), 3)}."
    message = f"{brief} A stretch that chance or a smooth trend would give does not count."
    return [Finding(code="constant-outcome", outcome="clear", message=message, brief=brief)]


def _axes(data: Dataset, followed: Dataset | None) -> Iterator[_Axis]:
    columns = dict(data.x.items()) | dict(data.z.items())
    for name, values in data.dates.items():
        # The date of a death, or of the last visit, follows from the outcome and is no fault.
        later = _OF_THE_OUTCOME.search(str(name).lower()) or values.isna().mean() > 0.2
        if name in columns or not later:
            yield _Axis("date", str(name), values)
    if data.time is not None and not data.time_is_date:
        yield _Axis("period", str(data.roles.time), pd.Series(data.time))
    if len(data.environments) > 1:
        places = pd.Categorical.from_codes(data.environment, pd.Index(data.environments))
        yield _Axis("environment", data.roles.environment_name, pd.Series(places))
    personal = {each.column for each in data.identifiers if each.is_personal}
    for name, values in columns.items():
        if name not in personal and (name not in data.dates or is_category(values)):
            values = values.astype("category") if name in data.nested else values
            yield _Axis("period" if _is_named_like_time(str(name)) else "column", str(name), values)
    if not _is_sorted(data.y, data):
        by_outcome = np.isin(data.environment, _sorted_by_follow_up(followed) if followed else [])
        yield _Axis("row", "", pd.Series(data.row + 1.0).mask(by_outcome))


def _is_named_like_time(name: str) -> bool:
    return bool(_TIME.search(re.sub(r"([a-z])([A-Z])", r"\1 \2", name).lower()))


def _sorted_by_follow_up(data: Dataset) -> list[int]:
    """The environments whose rows are in the order of their times, or of how those ended."""
    sites = (
        data.without_inputs().take(data.environment == code) for code in np.unique(data.environment)
    )
    return [
        int(rows.environment[0])
        for rows in sites
        if (times := rows.follow_up)
        and (_is_sorted(times.status, rows) or _is_sorted(times.time, rows))
    ]


def _is_sorted(values: Floats | Ints, data: Dataset) -> bool:
    """Whether the values go almost only up, or only down, within each environment."""
    order = np.lexsort((data.row, data.environment))
    steps = np.diff(values[order].astype(float))[np.diff(data.environment[order]) == 0]
    fewer, more = sorted([(steps > 0).sum(), (steps < 0).sum()])
    return bool(fewer < max(10, more / 4))


def _numbers(axis: _Axis, data: Dataset) -> Floats | None:
    """Each row's place along the axis, if it has an order."""
    if not is_category(axis.values):
        return axis.values.to_numpy(dtype=float)
    if axis.kind == "environment" and data.roles.bins:
        pooled = np.array([name.startswith("(") for name in data.environments])
        return np.where(pooled[data.environment], np.nan, data.environment)
    return None


def _screened(axes: list[_Axis], data: Dataset, seed: int) -> list[_Axis]:
    """Those that have a long run in a sample, so that a large table is not sorted many times."""
    rows = sample_rows(np.arange(len(data)), _SCREENED_ROWS, seed)
    share, y, promising = len(rows) / len(data), data.y[rows], []
    for axis in axes:
        if (numbers := _numbers(axis, data)) is not None:
            runs = Runs.of(numbers[rows], y, 0.7 * share * axis.fewest)
            if runs.most_surprise > share * _LEAST_SURPRISE / 2:
                promising.append((runs.most_surprise, axis))
    return [axis for _, axis in sorted(promising, key=lambda pair: -pair[0])[:_MOST_RANGES]]


def _ranges(axis: _Axis, data: Dataset) -> Iterator[_Stretch]:
    if (numbers := _numbers(axis, data)) is None:
        return
    runs = Runs.of(numbers, data.y, axis.fewest)
    for start, end, target in runs.spans:
        rows, same = runs.rows_in(start, end), data.y == target
        if data.classes and same.sum() - rows.sum() < FEWEST_SUBJECTS:
            continue  # The axis parts the classes, as in a sorted file or a leak.
        if axis.kind == "row" and _borders_other_outcomes(same[np.argsort(data.row)], start, end):
            continue
        surprise = range_surprise(runs, (start, end), same, data.clusters, axis.is_time_or_place)
        where = _describe_range(axis, runs.distinct, start, end, data)
        yield _Stretch(axis, rows, target, surprise, where)


def _borders_other_outcomes(same: Mask, start: int, end: int) -> bool:
    """Whether the rows next to a run lack its outcome for too long, as where a part is sorted."""
    rate = np.delete(same, slice(start, end)).mean()
    if not 0 < rate < 1:
        return False
    length = int(np.ceil(np.log(0.001) / np.log1p(-rate)))
    sides = same[:start][::-1][:length], same[end:][:length]
    return any(len(side) == length and not side.any() for side in sides)


def _describe_range(axis: _Axis, distinct: Floats, start: int, end: int, data: Dataset) -> str:
    def text(value: float) -> str:
        if axis.kind == "date":
            return str(np.datetime64(int(np.floor(value)), "D"))
        if axis.kind == "environment":
            return f'"{data.environments[int(value)]}"'
        return f"{value:.0f}" if value % 1 == 0 else format_number(value)

    low, high = text(distinct[start]), text(distinct[end - 1])
    if axis.kind == "row":
        return f"from row {low} to row {high} of the table"
    below, above = ("earlier", "later") if axis.name in data.dates else ("less", "more")
    # An open end gives no one's own extreme value away.
    if end - start == 1:
        span = low
    elif start == 0:
        span = f"{high} or {below}"
    else:
        span = f"{low} or {above}" if end == len(distinct) else f"from {low} to {high}"
    return f'where "{axis.name}" is {span}'


def _levels(axis: _Axis, data: Dataset) -> Iterator[_Stretch]:
    """A blank is a level too, and so is being filled in for a column of numbers."""
    values = axis.values
    if is_category(values):
        codes = values.cat.codes.to_numpy().astype(int) + 1
    elif values.hasnans and (axis.name in data.x or axis.name in data.z):
        codes = values.notna().to_numpy().astype(int)
    else:
        return
    spread = _MOST_SPREAD_OF_ENVIRONMENTS if axis.kind == "environment" else 1.0
    fewest = axis.fewest if is_category(values) else replace(axis, kind="column").fewest
    for levels, target, surprise in fixed_levels(codes, data.y, data.clusters, fewest, spread):
        names = ["blank"] if levels[0] == 0 else []
        if len(filled := levels[levels > 0] - 1) and is_category(values):
            listed = format_names(map(str, values.cat.categories[filled]), 4)
            names.append(listed if len(filled) == 1 else f"one of {listed}")
        elif len(filled):
            names.append("filled in")
        where = f'where "{axis.name}" is {" or ".join(names)}'
        yield _Stretch(axis, np.isin(codes, levels), target, surprise, where)


def _distinct(found: list[_Stretch]) -> list[_Stretch]:
    """One for each set of rows. A date or a place says most of the cause, the row order least."""
    ranks = {"date": 0, "period": 0, "environment": 0, "column": 1, "row": 2}
    kept: list[_Stretch] = []
    for each in sorted(found, key=lambda each: (ranks[each.axis.kind], -each.rows.sum())):
        shared = [other.rows[each.rows].mean() for other in kept]
        if sum(shared) < 0.8:
            kept.append(each)
            continue
        at = int(np.argmax(shared))
        if each.axis.name not in ("", kept[at].axis.name, *kept[at].also):
            kept[at] = replace(kept[at], also=(*kept[at].also, each.axis.name))
    return kept


def _concern(stretch: _Stretch, data: Dataset) -> Finding:
    rows, target, axis = stretch.rows, stretch.target, stretch.axis
    labels = data.classes or data.grades
    value = f'"{labels[int(target)]}"' if labels else f"{target:.6g}"
    others = np.average(data.y[~rows] == target, weights=weights_at(data.weight, ~rows))
    counted = "rows with a known outcome" if data.follow_up else "rows"
    fact = (
        f'"{data.roles.target}" is {value} in all {rows.sum():,} {counted} {stretch.where}, '
        f"against {others:.{0 if 0.02 < others < 0.98 else 1}%} of the others"
    )
    message = (
        f"{fact}. If no other outcome is possible there, these rows are easy and can flatter a "
        "score. If the outcome was not followed up there, or was filled in, they are wrong."
    )
    if stretch.also:
        message += f" Some or all of them are also marked by {format_names(stretch.also, 4)}."
    places = np.unique(data.environment[rows])
    alone = len(places) == 1 and axis.kind == "environment"
    finding = partial(Finding, code="constant-outcome")
    by_time = axis.name in data.dates or _is_named_like_time(axis.name)
    if axis.kind == "row" or by_time:
        finding = partial(Finding, code="stuck-outcome")
    return finding(
        outcome="concern",
        feature=None if axis.kind in ("environment", "row") else axis.name,
        environment=data.environments[places[0]] if alone else None,
        message=message,
        brief=f"{fact}: either a rule that makes them easy, or a fault in recording.",
    )
