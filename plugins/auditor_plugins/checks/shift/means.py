"""How the outcome, and each input, differs on average between the groups."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from auditor.api import (
    FEWEST_SUBJECTS,
    Dataset,
    Encoder,
    Floats,
    Ints,
    LevelCoding,
    Mask,
    count_distinct,
)
from auditor.api.coded_columns import target_columns
from auditor.api.stats import (
    centre_within,
    column_means,
    curves,
    fit_ridge,
    gapless,
    log_probabilities,
    near_normal,
    orthonormal,
    relative_weights,
    standard_deviation,
    sum_by,
)
from auditor_plugins.checks.shift.differences import Differences, Subject, Term
from auditor_plugins.checks.shift.groups import Groups
from auditor_plugins.checks.shift.score_tests import Cells, ScoreTests, plain_chances
from auditor_plugins.shared.redraws import Redraws

MOST_CLASSES = 10
_MOST_LEVELS = 8
# A level that fewer units have may be somebody's identifier, so it is never named.
_FEWEST_UNITS_AT_A_LEVEL = 10
_OUTCOME_CURVES = 6


@dataclass(frozen=True)
class InputTerms:
    """Each standardised number, common level and flag for blanks, as (rows, terms)."""

    terms: tuple[Term, ...]
    values: Floats
    """NaN where a number is missing."""
    weights: Floats | None

    @classmethod
    def of(cls, x: pd.DataFrame, unit: Ints, weights: Floats | None = None) -> Self:
        encoder = Encoder.fit(x, _MOST_LEVELS, _FEWEST_UNITS_AT_A_LEVEL)
        values, kept = np.asfortranarray(encoder.transform(x)), []
        terms: list[Term] = []
        for coding in encoder.codings:
            name, start = coding.column, len(terms)
            if isinstance(coding, LevelCoding):
                terms += [Term(name, level) for level in coding.levels]
            elif coding.scale > 0:
                terms.append(Term(name))
                values[x[name].isna().to_numpy(), start] = np.nan
            if coding.flag_missing:
                terms.append(Term(name, blank=True))
            # Where there are just two levels, the second says everything.
            if len(terms) - start == 2 and (values[:, start : start + 2].sum(axis=1) == 1).all():
                start += 1
            kept += [
                at
                for at in range(start, len(terms))
                if not terms[at].is_share or _is_common(values[:, at] > 0, unit)
            ]
        by_row = np.ascontiguousarray(values[:, kept], dtype=float)
        return cls(tuple(terms[at] for at in kept), by_row, weights)

    @property
    def is_share(self) -> Mask:
        return np.array([term.is_share for term in self.terms], dtype=bool)

    @cached_property
    def centred(self) -> Floats:
        """With a mean of 0, and with 0 for a missing number."""
        weights, blank = relative_weights(self.weights, len(self.values)), np.isnan(self.values)
        centred = np.where(blank, 0, self.values)
        centred -= weights @ centred / np.einsum("i,ij->j", weights, ~blank)
        centred[blank] = 0
        return centred

    @cached_property
    def standardised(self) -> Floats:
        """`centred`, with a standard deviation of 1."""
        deviation = np.sqrt(column_means(self.centred**2, self.weights))
        return np.asarray(self.centred / deviation.clip(1e-9))


def _is_common(marked: Mask, unit: Ints) -> bool:
    return count_distinct(unit[marked]) >= _FEWEST_UNITS_AT_A_LEVEL and not marked.all()


@dataclass(frozen=True)
class _Means:
    """Of each compared group and of what it is set against: (2, compared groups, terms)."""

    mean: Floats
    variance: Floats
    """Of the mean, with units independent."""
    rows: Floats
    """How many rows of equal weight would give a mean as precise, were they all independent."""
    deviation: Floats
    """The standard deviation within groups: (terms,), or one for each group as well."""

    @classmethod
    def of(
        cls,
        values: Floats,
        code: Ints,
        groups: Groups,
        unit: Ints,
        weights: Floats | None,
        classes: Ints | None,
    ) -> Self:
        """`values` is (rows, terms), with NaN where missing, and `code` is each row's group.

        `weights` have a mean of 1 in each group, and may depend on the outcome's `classes`.
        """
        redraws = Redraws.of(code, plain_chances(code), weights, classes)
        weights = relative_weights(weights, len(code))
        blank = np.isnan(values)
        # Terms with no blank all share the first column of `known`.
        partly = blank.any(axis=0)
        known = np.column_stack([np.ones(len(code)), ~blank[:, partly]])
        column, errors = partly.cumsum() * partly, np.where(blank, 0, values)
        mass, repeated = (sum_by(known, code, each)[:, column] for each in (weights, weights**2))
        sums = sum_by(errors, code, weights)
        errors -= (sums / mass.clip(1e-300))[code]
        errors[blank] = 0
        cells = Cells(code, redraws, unit, weights)
        totals, units = cells.totals(errors), np.bincount(cells.group)[:, None]
        by_cell, squared = np.square(totals, out=totals), np.square(errors, out=errors)
        free = (mass - repeated / mass.clip(1e-300)).sum(axis=0).clip(1)
        within = weights @ squared / free

        squares = sum_by(by_cell, cells.group) * units / (units - 1).clip(1)
        # A small group may happen to show no spread. It is given at least what all the units would
        # show if they were drawn into it, by its share of the values that are known.
        pooled = cells.redraws.masses(2).T * cells.redraws.relative**2 @ by_cell
        shares = mass / mass.sum(axis=0).clip(1e-300) / (np.bincount(code) / len(code))[:, None]
        squares = np.maximum(squares, pooled * shares)
        # The design effect for each mean. Kish's is far too large if only a common class is heavy.
        squared += 1e-12
        first, second = (redraws.masses(k).T * redraws.relative**k @ squared for k in (1, 2))
        stands_for = groups.stands_for(code)[:, None]
        mass, sums, squares = mass * stands_for, sums * stands_for, squares * stands_for**2

        def sides(totals: Floats) -> Floats:
            return np.stack([totals, groups.reference @ totals])[:, groups.compared]

        # The mean of a number that few have would disclose their values.
        enough = sides(cells.units_with(known)[:, column]) >= FEWEST_SUBJECTS
        counted = np.where(enough, sides(mass), np.nan)
        rows = counted**2 / sides(mass * second / first * groups.weight[:, None])
        return cls(sides(sums) / counted, sides(squares) / counted**2, rows, np.sqrt(within))

    def standardised(self) -> tuple[Floats, Floats]:
        """The differences in standard deviations, and their errors."""
        # A column that is constant within groups has only its differences to be measured by.
        gap = self.mean[0] - self.mean[1]
        deviation = np.maximum(self.deviation, np.nan_to_num(np.abs(gap)) / 100).clip(1e-9)
        return gap / deviation, np.sqrt(self.variance.sum(axis=0)) / deviation

    def log_odds_ratios(self) -> tuple[Floats, Floats]:
        """Of shares, and their errors. Half a row is added to each count (Haldane)."""
        share = (self.mean * self.rows + 0.5) / (self.rows + 1)
        spread = share * (1 - share)
        # The errors rest on each side's own share, and on how far units repeat themselves.
        overall = self.deviation.clip(1e-9) ** 2
        repeats = (self.variance * self.rows / np.maximum(spread, overall)).clip(1)
        odds = np.log(share / (1 - share))
        return odds[0] - odds[1], np.sqrt((repeats / (self.rows * spread)).sum(axis=0))

    def log_ratios(self) -> tuple[Floats, Floats]:
        """Of means that are not negative, and their errors."""
        mean = self.mean.clip(0.01 * float(self.mean.max()) + 1e-12)
        return np.log(mean[0] / mean[1]), np.sqrt((self.variance / mean**2).sum(axis=0))


def _plain_tests(
    code: Ints, unit: Ints, weights: Floats | None, classes: Ints | None
) -> ScoreTests:
    return ScoreTests(code, plain_chances(code, weights), unit, weights, classes)


def outcome_differences(data: Dataset, code: Ints, groups: Groups) -> list[Differences]:
    """The odds ratio of each class, or else a number's standardised difference and its spread."""
    weights, targets = data.weight, target_columns(data, MOST_CLASSES)
    design = data.unit, weights, data.task.strata(data.y)
    tests, values = _plain_tests(code, *design), np.column_stack(list(targets.values()))
    means = _Means.of(values, code, groups, *design)
    centred = values - np.average(values, axis=0, weights=weights)
    terms = tuple(Term(outcome=None if at is None else data.classes[at]) for at in targets)
    if data.classes:
        p_value = tests.levels(centred)
        rates = Differences("label", "odds_ratio", groups, terms, *means.log_odds_ratios(), p_value)
        complete = count_distinct(data.y) <= MOST_CLASSES
        return [replace(rates, here=means.mean[0], there=means.mean[1], complete=complete)]
    # A few extreme values of a skewed number would otherwise set its standard deviation.
    scores = near_normal(data.y, weights)[:, None]
    terms = (Term(ranked=not np.allclose(scores * standard_deviation(values, weights), centred)),)
    apart = _Means.of(scores, code, groups, *design).standardised()
    level = Differences("label", "difference", groups, terms, *apart, tests.levels(scores))
    # Rows lie nearer to the mean of a small group, which they helped to make.
    units = groups.effective[code, None]
    distances = np.abs(centre_within(scores, code, weights)) * np.sqrt(units / (units - 1).clip(1))
    ratios = _Means.of(distances, code, groups, *design).log_ratios()
    p_value = tests.levels(distances - np.average(distances, axis=0, weights=weights))
    return [
        replace(level, here=means.mean[0], there=means.mean[1]),
        Differences("label", "spread_ratio", groups, terms, *ratios, p_value),
    ]


def input_differences(
    inputs: InputTerms, code: Ints, groups: Groups, unit: Ints, classes: Ints | None = None
) -> Differences:
    means = _Means.of(inputs.values, code, groups, unit, inputs.weights, classes)
    p_value = _plain_tests(code, unit, inputs.weights, classes).columns(inputs.standardised)
    return _of_inputs("covariate", inputs, groups, means, p_value)


def input_differences_given_outcome(
    inputs: InputTerms, data: Dataset, code: Ints, groups: Groups
) -> Differences:
    """An analysis of covariance, with the classes or with curves of a numeric outcome."""
    x, member = inputs.standardised, np.eye(len(groups))[code]
    weights, classes = relative_weights(data.weight, len(data)), data.task.strata(data.y)
    if data.classes:
        y = gapless(data.y)
        shapes = np.eye(y.max() + 1)[y]
        chances = member - centre_within(member, y, data.weight)
    else:
        shapes = np.column_stack(
            [curves(data.y, _OUTCOME_CURVES), near_normal(data.y, data.weight)]
        )
        design, copies = shapes.astype(np.float32), len(data) / count_distinct(data.unit)
        ridge = fit_ridge(design, code, len(groups), weights=data.weight, rows_per_unit=copies)
        chances = np.exp(log_probabilities(ridge.margin(design)))
    root = np.sqrt(weights)[:, None]
    pooled = orthonormal(shapes * root) / root
    tests = ScoreTests(code, chances, data.unit, data.weight, classes)
    p_value = tests.columns(x - pooled @ (pooled.T * weights @ x))

    shapes = (pooled - weights @ pooled / len(x)) * np.sqrt(len(x))
    within = centre_within(shapes, code, data.weight)
    weighted = within.T * weights
    slopes = np.linalg.pinv(weighted @ within, rcond=1e-8) @ (weighted @ inputs.centred)
    adjusted = inputs.values - shapes @ slopes
    means = _Means.of(adjusted, code, groups, data.unit, data.weight, classes)
    # The adjustment has an error too, which grows as the outcome gives the group away.
    left = weights @ (member - chances) ** 2 / len(x) / member.var(axis=0)
    means = replace(means, variance=means.variance / left[groups.compared, None].clip(1e-3, 1))
    return _of_inputs("conditional_covariate", inputs, groups, means, p_value)


def _of_inputs(
    subject: Subject, inputs: InputTerms, groups: Groups, means: _Means, p_value: float
) -> Differences:
    # A level that only a small group has would vary next to nothing over all the rows.
    shares = means.mean.clip(0, 1)
    on_both_sides = np.sqrt((shares * (1 - shares)).mean(axis=0)) * inputs.is_share
    sizes = replace(means, deviation=np.fmax(means.deviation, on_both_sides)).standardised()
    here, there = means.mean
    return Differences(subject, "difference", groups, inputs.terms, *sizes, p_value, here, there)
