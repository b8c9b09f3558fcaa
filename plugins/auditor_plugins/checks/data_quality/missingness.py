"""Blanks: how many each column has, and whether that depends on the environment."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import pandas as pd
from scipy import stats

from auditor.api import (
    Action,
    Dataset,
    Estimate,
    Finding,
    Floats,
    HeatMap,
    Ints,
    Mask,
    Measure,
    Section,
    format_count,
    format_names,
)
from auditor.api.stats import judge_all, weights_at, wilson
from auditor_plugins.checks.data_quality.dependence import design_effect

_finding = partial(Finding, code="missingness-shift")
_MOST_COLUMNS = 30
_MOST_TOLD_SINGLY = 3
_MOST_ENVIRONMENTS = 20


@dataclass(frozen=True)
class Contrast:
    """The environment that most surely differs from the rest. `size.high` bounds all of them."""

    environment: int
    there: float
    elsewhere: float
    size: Estimate


@dataclass(frozen=True)
class Sites:
    """Shares of rows with some mark, such as a blank, in every environment at once."""

    environment: Ints
    rows: Ints
    cell: Ints
    """A code for the rows of one unit in one environment."""
    cell_size: Floats
    """The rows in a row's cell, averaged over each environment."""
    weight: Floats | None
    mass: Floats
    """Each environment's total weight."""

    @classmethod
    def of(cls, environment: Ints, unit: Ints, weight: Floats | None = None) -> Self:
        rows = np.bincount(environment)
        cell = pd.factorize(unit * len(rows) + environment)[0]
        cell_size = np.bincount(environment, np.bincount(cell)[cell]) / rows
        return cls(
            environment, rows, cell, cell_size, weight, np.bincount(environment, weight) * 1.0
        )

    def units(self, marked: Mask) -> Floats:
        """Each environment's effective number of independent rows, for this mark."""
        rows = self._effective_rows(marked)
        if self.cell_size.max() == 1:
            return rows
        residuals = marked - (self._totals(marked, None) / self.rows)[self.environment]
        return rows / design_effect(residuals, self.cell, self.cell_size, len(self.rows))

    def _effective_rows(self, marked: Mask) -> Floats:
        """Kish's size, or fewer where the marked rows are the heavy ones."""
        if self.weight is None:
            return self.rows.astype(float)
        share, squares = self.shares(marked), self.weight**2
        spread = (marked - share[self.environment]) ** 2 / (share * (1 - share)).clip(1e-12)[
            self.environment
        ]
        variances = (np.bincount(self.environment, squares * each) for each in (1, spread))
        return np.asarray(self.mass**2 / np.maximum(*variances))

    def shares(self, marked: Mask) -> Floats:
        return self._totals(marked, self.weight) / self.mass

    def _totals(self, marked: Mask, weight: Floats | None) -> Floats:
        own = np.flatnonzero(marked)
        return np.bincount(self.environment[own], weights_at(weight, own), len(self.rows)) * 1.0

    def estimates(self, marked: Mask) -> list[Estimate]:
        """For each environment, and last for all rows."""
        shares = np.append(self.shares(marked), np.average(marked, weights=self.weight))
        units = self.units(marked)
        low, high = wilson(shares, np.append(units, units.sum()))
        parts = zip(shares, low, high, (*self.rows, len(marked)), strict=True)
        return [Estimate(float(value), down, up, n=int(rows)) for value, down, up, rows in parts]

    def contrast(self, marked: Mask) -> Contrast:
        """Needs two environments."""
        own = self.shares(marked)
        pooled = float(np.clip(own @ self.rows / len(marked), 0, 1))
        rest = ((own @ self.rows - own * self.rows) / (len(marked) - self.rows)).clip(0, 1)
        inside = self.units(marked)
        outside = inside.sum() - inside
        # Two exact binomial tests, of either side against the pooled share. Each is cautious, the
        # more so for the larger side.
        p_values = np.minimum(_two_sided(own, inside, pooled), _two_sided(rest, outside, pooled))
        (own_low, own_high), (rest_low, rest_high) = wilson(own, inside), wilson(rest, outside)
        # Newcombe's interval, as `Estimate` subtracts, but for thousands of environments at once.
        low = own - rest - np.hypot(own - own_low, rest_high - rest)
        high = own - rest + np.hypot(own_high - own, rest - rest_low)
        surest = np.maximum(low, -high)
        code = int((surest + 1e-9 * (own > rest)).argmax())
        size = Estimate(
            abs(own[code] - rest[code]),
            max(0.0, surest[code]),
            float(np.maximum(high, -low).max()),
            min(1.0, p_values[code] * (len(own) if len(own) > 2 else 1)),
            len(marked),
        )
        return Contrast(code, float(own[code]), float(rest[code]), size)


def _two_sided(share: Floats, size: Floats, chance: float) -> Floats:
    trials = np.maximum(1, np.rint(size))
    below = stats.binom.cdf(np.ceil(share * trials - 1e-9), trials, chance)
    above = stats.binom.sf(np.floor(share * trials + 1e-9) - 1, trials, chance)
    return np.asarray(2 * np.minimum(below, above))


def missingness(
    columns: pd.DataFrame, data: Dataset, sites: Sites, minimum: float, alpha: float
) -> Section:
    blanks = {str(name): values.isna().to_numpy() for name, values in columns.items()}
    blanks = {name: blank for name, blank in blanks.items() if blank.any()}
    findings, order = [], sorted(blanks, key=lambda name: -blanks[name].mean())
    if len(data.environments) > 1:
        contrasts = {name: sites.contrast(each) for name, each in blanks.items() if not each.all()}
        findings = _findings(contrasts, data, minimum, alpha)
        order.sort(key=lambda name: -contrasts[name].size.low if name in contrasts else 0)

    shares = {name: sites.estimates(blanks[name]) for name in order[:_MOST_COLUMNS]}
    named = np.isin(data.environments, [each.environment for each in findings if each.environment])
    largest = np.sort(np.lexsort((-sites.rows, ~named))[:_MOST_ENVIRONMENTS])
    places = {data.environments[code]: int(code) for code in largest if len(largest) > 1}
    measures = [
        Measure.of("missing_fraction", own[code], feature=name, environment=environment)
        for name, own in shares.items()
        for environment, code in ((None, -1), *places.items())
    ]
    caption = "Columns with no blank are left out."
    if len(shares) < len(blanks):
        caption += f" Shown are {len(shares)} of the {len(blanks)} others."
    if len(largest) < len(sites.rows):
        caption += f" Shown are {len(largest)} of {len(sites.rows)} environments."
    chart = HeatMap(
        title="Share of blank values",
        supports=("missingness-shift",),
        caption=caption,
        rows=tuple(shares),
        columns=(*places, "All rows"),
        values=tuple(
            tuple(own[c].value for c in (*places.values(), -1)) for own in shares.values()
        ),
        scale="Share blank",
    )
    blocks = (chart,) if shares else ()
    return Section(findings=tuple(findings), measures=tuple(measures), blocks=blocks)


def _findings(
    contrasts: dict[str, Contrast], data: Dataset, minimum: float, alpha: float
) -> list[Finding]:
    outcomes = judge_all({name: each.size for name, each in contrasts.items()}, minimum, alpha)
    concerns = [name for name in contrasts if outcomes[name] == "concern"]
    if concerns:
        concerns.sort(key=lambda name: -contrasts[name].size.low)
        # Many columns that are blank in one place are one fact about that place.
        groups: dict[object, dict[str, Contrast]] = {}
        for name in concerns:
            key = contrasts[name].environment if len(concerns) > _MOST_TOLD_SINGLY else name
            groups.setdefault(key, {})[name] = contrasts[name]
        return [_concern(group, data) for group in groups.values()]
    if unsure := [name for name in contrasts if outcomes[name] == "inconclusive"]:
        unsure.sort(key=lambda name: -contrasts[name].size.high)
        brief = (
            "Blanks were not shown to depend on the environment, but a difference of up to "
            f"{100 * contrasts[unsure[0]].size.high:.0f} percentage points is not ruled out for "
            f"{format_names(unsure, 3)}."
        )
        if surest := [
            name for name in unsure if contrasts[name].size.p_value * len(contrasts) < alpha
        ]:
            brief = (
                f"The share of blanks in {format_names(surest, 3)} differs between environments, "
                f"but was not shown to differ by over {100 * minimum:g} percentage points."
            )
        return [_finding(outcome="inconclusive", message=brief, brief=brief)]
    brief = (
        f"No column's share of blanks differs by {100 * minimum:g} percentage points between any "
        "environment and the rest."
    )
    if not contrasts:
        brief = "No input is blank in only some of the rows."
    return [_finding(outcome="clear", message=brief, brief=brief)]


def _concern(columns: dict[str, Contrast], data: Dataset) -> Finding:
    """About the first of these columns, which all stand out in one environment."""
    (name, contrast), *others = columns.items()
    environment = data.environments[contrast.environment]
    some = f"blank in {contrast.there:.1%} of the rows of"
    there = {0.0: "never blank in", 1.0: "blank throughout"}.get(contrast.there, some)
    fact = (
        f'"{name}" is {there} "{environment}", against {abs(contrast.elsewhere):.1%} of the '
        "other rows"
    )
    message, brief = f"{fact}.", f"{fact}."
    if others:
        brief = (
            f"{fact}, and blanks also differ there in {format_count(len(others), 'more column')}."
        )
    for often, sign in (("more", 1), ("less", -1)):
        if names := [other for other, each in others if sign * (each.there - each.elsewhere) > 0]:
            verb = "is" if len(names) == 1 else "are"
            message += f" {format_names(names)} {verb} blank {often} often there than elsewhere."
    message += " What a model learns from a blank in one environment may not hold in another."
    return _finding(
        outcome="concern",
        message=message,
        brief=brief,
        feature=name,
        environment=environment,
        actions=(Action.ignore(name),),
    )
