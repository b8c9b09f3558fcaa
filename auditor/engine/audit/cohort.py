"""The table that describes the cohort: each environment's size, outcome, main inputs and blanks."""

import re
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from auditor.api import FEWEST_SUBJECTS, Dataset, Floats, Ints, Mask, Section, TableBlock
from auditor.api.coded_columns import target_columns
from auditor.api.follow_up import CENSORED, FollowUp
from auditor.api.stats import Bins, count_units, is_category
from auditor.api.stats.survival import product_limit
from auditor.engine.data.disclosure import Gate
from auditor.engine.data.disclosure.inputs import input_columns

_MOST_SITES = 40
_MOST_COLUMNS = 9
_MOST_RANKED, _ROWS_TO_RANK = 100, 5000
_DEMOGRAPHIC = re.compile(r"(?i)age|sex|gender")
_WITHHELD = "–"


def cohort_table(data: Dataset, gate: Gate) -> TableBlock:
    """Of all the rows that were used, also those that were censored before the horizon."""
    sites = _Sites.of(data)
    columns = {"Rows": sites.counts(np.ones(len(data), dtype=bool))}
    subjects = sites.subjects(np.ones(len(data), dtype=bool))
    if subjects[-1] < len(data) and (data.roles.subject or data.suspected_subject is not None):
        columns["Subjects"] = [f"{count:,}" for count in subjects]
    columns |= _follow_up(data.follow_up, sites) if data.follow_up else _outcome(data, sites)
    inputs = _main_inputs(data)[: max(2, _MOST_COLUMNS - len(columns) - 2)]
    described = [_described(values, sites) for values in inputs]
    if not data.x.columns.empty:
        described.append(("Blank inputs", _blanks(data.x, sites)))
    headings, cells = zip(*columns.items(), *described, strict=True)
    rows = list(zip(sites.names, *cells, strict=True))
    table = TableBlock(
        title="The cohort" + (f' by "{data.roles.environment_name}"' if len(rows) > 2 else ""),
        caption=_caption(data, bool(inputs), any(_WITHHELD in row for row in rows)),
        columns=(data.roles.environment_name, *headings),
        rows=tuple(rows[-1:] + rows[:-1] if len(rows) > 2 else rows[-1:]),
    )
    (gated,) = gate.section(Section(blocks=(table,)), data).blocks
    assert isinstance(gated, TableBlock)
    return gated


@dataclass(frozen=True)
class _Sites:
    """The table's rows: each site, the largest first, and last all of them together."""

    names: list[str]
    site: Ints
    subject: Ints
    weight: Floats

    @classmethod
    def of(cls, data: Dataset) -> Self:
        sizes = np.bincount(data.environment, minlength=len(data.environments))
        order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
        own = order if len(order) <= _MOST_SITES else order[: _MOST_SITES - 1]
        position = np.full(len(sizes), len(own))
        position[own] = np.arange(len(own))
        names = [
            data.environments[at] + (" (held out)" if at in data.held_out else "") for at in own
        ]
        if rest := len(order) - len(own):
            names.append(f"The other {rest:,}")
        weight = np.ones(len(data)) if data.weight is None else data.weight
        return cls([*names, "All"], position[data.environment], data.subjects, weight)

    def totals(self, values: Floats | Mask) -> Floats:
        sums = np.bincount(self.site, values, len(self.names) - 1)
        return np.append(sums, sums.sum())

    def means(self, values: Floats | Mask, among: Floats | Mask | float = 1.0) -> Floats:
        weight = self.weight * among
        return np.asarray(self.totals(weight * values) / self.totals(weight).clip(1e-300))

    def subjects(self, rows: Mask) -> Ints:
        if not rows.any():
            return np.zeros(len(self.names), dtype=int)
        counts = count_units(self.subject[rows], self.site[rows], len(self.names) - 1)
        return np.append(counts, np.count_nonzero(np.bincount(self.subject[rows])))

    def withheld(self, *groups: Mask) -> Mask:
        """Where any of these groups of rows has a few subjects, but too few to be described.

        The total less the other sites would give a lone such cell away, so more are then withheld.
        """
        counts = np.array([self.subjects(rows) for rows in groups])

        def too_few(numbers: Ints) -> Mask:
            return np.asarray(((numbers > 0) & (numbers < FEWEST_SUBJECTS)).any(axis=0))

        hidden = too_few(counts)
        for smallest in reversed(range(len(self.names) - 1)):
            if hidden[-1] or not too_few(counts[:, hidden].sum(axis=1)):
                break
            hidden[smallest] = True
        return hidden

    def counts(self, rows: Mask, hidden: Mask | None = None) -> list[str]:
        return _unless(hidden, [f"{count:,.0f}" for count in self.totals(rows)])

    def shares(self, rows: Mask, among: Mask) -> list[str]:
        hidden = self.withheld(rows & among, ~rows & among) | (self.totals(among) == 0)
        return _unless(hidden, list(map(_percent, self.means(rows, among))))

    def summaries(self, values: Floats) -> list[str]:
        """The mean and the standard deviation. A median or a range would be someone's own value."""
        known = ~np.isnan(values)
        size = np.abs(values[known]).max(initial=0) or 1.0
        scaled = np.where(known, values / size, 0)
        means = self.means(scaled, known)
        own = self.means((scaled - means[self.site]) ** 2, known)[:-1]
        deviations = size * np.sqrt(
            np.append(own, self.means((scaled - means[-1]) ** 2, known)[-1])
        )
        # Enough decimals for two or three digits of the standard deviation.
        decimals = max(0, 1 - int(np.floor(np.log10(deviations[-1] / 2 or size))))
        form = f"z,.{decimals}f" if decimals < 6 and size < 1e9 else ".3g"
        cells = [
            f"{size * mean:{form}} ({deviation:{form}})"
            for mean, deviation in zip(means, deviations, strict=True)
        ]
        return _unless(self.withheld(known) | (self.totals(known) == 0), cells)


def _outcome(data: Dataset, sites: _Sites) -> dict[str, list[str]]:
    if not data.classes:
        return {f"Outcome: {data.roles.target}": sites.summaries(data.y.astype(float))}
    everyone = np.ones(len(data), dtype=bool)
    return {
        "Outcome rate" if data.task.is_binary else f"Outcome: {data.classes[code or 0]}": (
            sites.shares(is_class > 0, everyone)
        )
        for code, is_class in target_columns(data, most=3).items()
    }


def _follow_up(times: FollowUp, sites: _Sites) -> dict[str, list[str]]:
    event, censored = times.had_event, ~times.is_known
    hidden = sites.withheld(event, censored, ~event & ~censored, ~event)
    allowing = times.is_known if times.censoring_weight is None else times.censoring_weight
    risks = list(map(_percent, sites.means(event, allowing)))
    members = [*(sites.site == at for at in range(len(sites.names) - 1)), sites.site >= 0]
    followed = [_median_follow_up(times.take(rows), sites.weight[rows]) for rows in members]
    return {
        "Events": sites.counts(event, hidden),
        "Censored": sites.counts(censored, hidden),
        f"Risk by {times.horizon:g}": _unless(hidden, risks),
        "Median follow-up": _unless(sites.withheld(times.status == CENSORED), followed),
    }


def _median_follow_up(times: FollowUp, weight: Floats) -> str:
    """By the reverse Kaplan–Meier curve. Two digits, since in full it is someone's own time."""
    censored = times.status == CENSORED
    when, followed = product_limit(times.time, censored, weight, earlier=~censored)
    past_half = when[followed <= 0.5 + 1e-9]
    return f"{float(f'{past_half[0]:.2g}'):,g}" if len(past_half) else "not reached"


def _main_inputs(data: Dataset) -> list[pd.Series]:
    """Confounders, subgroups, age and sex, and then those that go most with the outcome."""
    barred = {*(each.column for each in data.identifiers), *data.roles.embedding, *data.nested}
    barred |= set(data.roles.environment_columns)
    columns = {name: values for name, values in input_columns(data).items() if name not in barred}
    first = [*data.z.columns, *data.subgroups.columns, *filter(_DEMOGRAPHIC.fullmatch, columns)]
    rest = [name for name in columns if name not in first][:_MOST_RANKED]
    sample = replace(data, arrays=None).sample(_ROWS_TO_RANK, seed=0).known()
    explained = {name: _explained(sample.x[name], sample) for name in rest}
    rest.sort(key=lambda name: -explained[name])
    return [columns[name] for name in dict.fromkeys(first + rest) if name in columns]


def _explained(values: pd.Series, data: Dataset) -> float:
    """The outcome's variance between a few bins of the column, up to a constant factor."""
    outcome = next(iter(target_columns(data, most=1).values()))
    weight: Floats = np.where(values.notna(), 1.0 if data.weight is None else data.weight, 0.0)
    if not weight.any():
        return -1.0
    bins = Bins.of(values, ranges=4, levels=4)
    centred = outcome - np.average(outcome, weights=weight)
    return float(np.dot(bins.totals(weight), bins.means(centred, weight) ** 2))


def _described(values: pd.Series, sites: _Sites) -> tuple[str, list[str]]:
    """A number by its mean, and a category or a flag by the share of one level."""
    known = values.notna().to_numpy()
    if is_category(values):
        counts = values.value_counts()
        level = counts.index[0] if len(counts) else None
    else:
        level = 1 if values[known].isin((0, 1)).all() else None
    if level is None:
        return str(values.name), sites.summaries(values.to_numpy(dtype=float))
    rows = (values == level).to_numpy()
    # Even the commonest level may be too rare to name.
    if sites.subjects(rows)[-1] < FEWEST_SUBJECTS:
        return str(values.name), [_WITHHELD] * len(sites.names)
    return f"{values.name}: {level}", sites.shares(rows, known)


def _blanks(inputs: pd.DataFrame, sites: _Sites) -> list[str]:
    blank = np.zeros(len(inputs))
    for _, values in inputs.items():
        blank += values.isna().to_numpy()
    shares = sites.means(blank / inputs.shape[1])
    return _unless(sites.withheld(blank > 0), list(map(_percent, shares)))


def _unless(hidden: Mask | None, cells: list[str]) -> list[str]:
    if hidden is None:
        return cells
    return [_WITHHELD if is_hidden else cell for is_hidden, cell in zip(hidden, cells, strict=True)]


def _percent(share: float) -> str:
    edge = min(share, 1 - share)
    return f"{share:.{2 if 1e-9 < edge < 0.01 else 1 if 1e-9 < edge < 0.1 else 0}%}"


def _caption(data: Dataset, has_inputs: bool, has_gaps: bool) -> str:
    said = []
    if data.follow_up:
        said.append(
            "Events and censored rows are those by the horizon, and the risk allows for the "
            "censoring. Median follow-up is by the reverse Kaplan–Meier method, to two digits."
        )
    elif data.task.is_binary:
        said.append(f'The outcome rate is that of "{data.classes[1]}" in "{data.roles.target}".')
    if has_inputs:
        said.append(
            "The inputs shown are confounders, subgroups, age and sex, and then those that go most "
            "with the outcome. A level's share is of the rows that are not blank."
        )
    if has_inputs or not data.classes:
        said.append("Numbers are mean (SD).")
    if data.roles.weight:
        said.append(f'Counts are of rows, and all else is weighted by "{data.roles.weight}".')
    if has_gaps:
        said.append(f"A dash has no value, or would reveal a group of under {FEWEST_SUBJECTS}.")
    return " ".join(said)
