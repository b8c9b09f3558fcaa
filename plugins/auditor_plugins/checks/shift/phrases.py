"""A difference, or a bound on one, in the reader's words."""

import math
from dataclasses import dataclass

from auditor.api import Dataset, Estimate
from auditor.api.coded_columns import outcome_words
from auditor.api.formats import format_number
from auditor_plugins.checks.shift.differences import Difference, Term
from auditor_plugins.checks.shift.groups import Groups


def format_size(value: float) -> str:
    """An odds ratio or a standardised difference, to as many digits as can matter."""
    if not 0.01 <= abs(value) < 100:
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3f}"
    return f"{value:.{2 if abs(value) < 10 else 0}f}"


def format_share(share: float) -> str:
    edge = min(share, 1 - share)
    return f"{share:.{2 if 0 < edge < 0.01 else 1 if 0 < edge < 0.1 else 0}%}"


def input_name(term: Term) -> str:
    """Such as '"age"', '"sex" = "F"' or 'a blank "age"'."""
    if term.blank:
        return f'a blank "{term.column}"'
    return f'"{term.column}"' + (f' = "{term.level}"' if term.level is not None else "")


@dataclass(frozen=True)
class Phrases:
    """Each is a clause, with no capital and no full stop."""

    groups: Groups
    data: Dataset

    @property
    def target(self) -> str:
        """The column, or for survival its event by the horizon."""
        data = self.data
        return outcome_words(data, 1) if data.task == "survival" else f'"{data.roles.target}"'

    def difference(self, found: Difference, interval: bool = False) -> str:
        here, there, term = self.groups.here(found.group), self.groups.there, found.term
        estimate = found.readable
        outcome = self._outcome(term)
        direction = "higher" if found.estimate.value > 0 else "lower"
        if found.scale == "difference" and direction == "lower":
            estimate = -estimate
        size, ends = format_size(estimate.value), _ends(estimate) if interval else ""
        after, within = (f" ({ends})", f", {ends}") if interval else ("", "")
        apart = f"{size} standard deviations {direction}{_on_scores(found)}"
        against = f"{direction} in {here} than in {there}{after}"

        if found.subject == "label":
            if found.scale == "spread_ratio":
                return f"{self._what(found)} in {here} is {size} times that in {there}{after}"
            if found.scale == "odds_ratio":
                return (
                    f"the rate of {outcome} is {format_share(found.here)} in "
                    f"{here}, against {format_share(found.there)} in {there} (odds ratio "
                    f"{size}{within})"
                )
            return (
                f"the mean of {self.target} is {format_number(found.here)} in {here}, against "
                f"{format_number(found.there)} in {there} ({apart}{within})"
            )
        if found.subject == "concept":
            if found.scale == "odds_ratio":
                return (
                    f"at the same inputs, the odds of {outcome} in {here} are "
                    f"{size} times those in {there}{after}"
                )
            return (
                f"at the same inputs, {self.target} is {size} residual standard deviations "
                f"{against}"
            )
        if found.subject == "slope":
            changes = f"the effect of {input_name(term)} changes"
            if found.scale == "odds_ratio":
                return (
                    f"{changes}: per standard deviation, its odds ratio for {outcome} "
                    f"in {here} is {size} times that in {there}{after}"
                )
            return (
                f"{changes}: per standard deviation, its slope is {size} residual standard "
                f"deviations {against}"
            )
        if found.subject == "covariate" and term.is_share:
            return (
                f"{format_share(found.here)} of rows have {input_name(term)} in {here}, against "
                f"{format_share(found.there)} in {there}"
            )
        if term.is_share:
            points = f"{100 * min(1, abs(found.here - found.there)):.1f} percentage points"
            sides = f"{direction} in {here} than in {there}"
            return f"the share with {input_name(term)} is {points} {sides}"
        return f"{input_name(term)} is {size} standard deviations {against}"

    def bounds(self, bounds: tuple[Difference, ...]) -> str:
        """What is ruled out in every environment that can be judged."""
        first, *rest = bounds
        text = f"{self._what(first)} differs by at most {_amount(first)} {self.groups.anywhere}"
        for other in rest:
            what = "its spread" if other.scale == "spread_ratio" else "each input's effect"
            if self._is_grade(other):
                what = "each common grade's rate"
            text += f", {'and ' if other is rest[-1] else ''}{what} by at most {_amount(other)}"
        return text

    def doubt(self, loosest: Difference) -> str:
        """How large a difference could be."""
        what, term = self._what(loosest), loosest.term
        if term.column is not None:
            what = input_name(term)
            if loosest.subject == "slope":
                what = f"the effect of {what}"
            elif term.is_share:
                what = f"the share with {what}"
        sides = f"between {self.groups.here(loosest.group)} and {self.groups.there}"
        return f"{what} could differ by as much as {_amount(loosest)} {sides}"

    def _outcome(self, term: Term) -> str:
        if term.outcome is None:
            return ""
        if not self.data.classes:
            return f'grade "{term.outcome}"'
        return outcome_words(self.data, self.data.classes.index(term.outcome))

    def _is_grade(self, found: Difference) -> bool:
        return found.term.outcome is not None and not self.data.classes

    def _what(self, bound: Difference) -> str:
        if bound.subject in ("covariate", "conditional_covariate"):
            return "each input's mean"
        if bound.scale == "spread_ratio":
            return f"the spread of {self.target}{_on_scores(bound)}"
        average = "rate" if bound.scale == "odds_ratio" else "mean"
        what = f"the {average} of {self.target}{_on_scores(bound)}"
        if self._is_grade(bound):
            what = f"the rate of {self._outcome(bound.term)}"
        return what if bound.subject == "label" else f"at the same inputs, {what}"


def _amount(bound: Difference) -> str:
    if bound.scale == "difference":
        residual = "residual " if bound.subject in ("concept", "slope") else ""
        return f"{_rounded_up(bound.bound)} {residual}standard deviations"
    ratio = _rounded_up(math.exp(min(bound.bound, 20)))
    return f"an odds ratio of {ratio}" if bound.scale == "odds_ratio" else f"a factor of {ratio}"


def _rounded_up(bound: float) -> str:
    return format_size(math.ceil(100 * bound) / 100)


def _on_scores(found: Difference) -> str:
    return " on normal scores" if found.term.ranked else ""


def _ends(estimate: Estimate) -> str:
    return f"95% interval {format_size(estimate.low)} to {format_size(estimate.high)}"
