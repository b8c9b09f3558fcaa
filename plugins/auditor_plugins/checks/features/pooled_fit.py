"""The model that a change of effect is measured against: one flexible function of all covariates,
an intercept for each environment, and the changes already found.

It also runs inside the fits of torch methods, to choose the stable set, so it avoids XGBoost.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from auditor.api import Floats, Ints
from auditor.api.coded_columns import CodedColumn
from auditor.api.stats import (
    Link,
    StrongTerms,
    effective_units,
    fit_ridge,
    inverse_link,
    link_slope,
    log_probabilities,
    relative_weights,
)
from auditor_plugins.shared.redraws import noise_weights

_MOST_COLUMNS = 200
_UNITS_PER_COLUMN = 15
_MOST_TREE_INPUTS = 20
_FEWEST_UNITS_FOR_TREES = 300


@dataclass(frozen=True)
class EffectsProblem:
    """`environment`, `group` and `unit` are codes with no gaps. Groups are what is compared."""

    columns: list[CodedColumn]
    y: Floats
    environment: Ints
    group: Ints
    unit: Ints
    revealing: frozenset[int]
    """Columns that give away the group. Interactions with them would hide every change."""
    seed: int
    sampling: Floats | None = None
    """The rows' sampling weights, with a mean of 1 in each group."""

    @cached_property
    def weights(self) -> Floats:
        return relative_weights(self.sampling, len(self.y))

    @cached_property
    def effective(self) -> int:
        """How many units of equal weight these are worth."""
        return round(effective_units(self.unit, self.sampling))

    @property
    def units(self) -> int:
        return int(self.unit.max()) + 1

    @property
    def membership(self) -> Floats:
        return np.eye(self.group.max() + 1, dtype=np.float32)[self.group]

    @cached_property
    def linear(self) -> NDArray[np.float32]:
        """(n, k), without the revealing columns."""
        kept = [c.linear for at, c in enumerate(self.columns) if at not in self.revealing]
        return np.vstack([np.zeros((1, len(self.y)), dtype=np.float32), *kept]).T

    def basis(self, features: list[int]) -> NDArray[np.float32]:
        """(k, n)"""
        empty = np.zeros((0, len(self.y)), dtype=np.float32)
        return np.vstack([empty, *(self.columns[at].basis for at in features)])


@dataclass(frozen=True)
class Linearised:
    """A fit as a least-squares problem, with each row multiplied by the root of its weight."""

    response: Floats
    """The working residual, with the fitted changes of effect put back."""
    group_residuals: NDArray[np.float32]
    """(groups, n): membership minus its weighted mean given x. Multiplied by any function of x it
    is orthogonal to the fit's error, so only errors in both models can bias a test."""
    optimism: float
    """The factor by which squared residuals understate the noise."""
    link: Link
    noise: Floats
    """The variance of each row's response, over what it would be with equal weights."""


def group_chances(problem: EffectsProblem) -> Floats:
    """p(group | x) as (n, groups), from strong columns, their products, and a ridge on all."""
    x, group = problem.linear, problem.group
    groups, copies = int(group.max()) + 1, len(group) / problem.units
    terms, on_terms = StrongTerms.fit(
        x, group, groups, rows_per_unit=copies, weights=problem.sampling
    )
    fitted = on_terms.margin(terms.design(x))
    on_all = fit_ridge(
        x, group, groups, weights=problem.sampling, offset=fitted, rows_per_unit=copies, rough=True
    )
    return np.exp(log_probabilities(fitted + on_all.margin(x)))


def fit_pooled(
    problem: EffectsProblem, link: Link, chances: Floats, changed: list[int]
) -> Linearised:
    """The effects of the `changed` columns may differ by group. `chances` is p(group | x)."""
    y, member, x = problem.y, problem.membership, problem.linear
    copies, weights = len(y) / problem.units, problem.weights
    intercepts = np.eye(problem.environment.max() + 1, dtype=np.float32)[problem.environment]
    shapes = problem.basis(changed).T
    design = np.hstack([intercepts, *(own[:, None] * shapes for own in member.T)])

    def fit(design: NDArray[np.float32]) -> tuple[Floats, Floats, Floats]:
        """The coefficients, margin and residual, under a weak ridge."""
        ridge = fit_ridge(
            design, y, 0, link=link, weights=problem.sampling, penalty=0.1 + 1e-5 * len(y)
        )
        margin = ridge.margin(design)[:, 0]
        return ridge.coefficients[:, 0], margin, y - inverse_link(margin, link)

    coefficients, margin, residual = fit(design)
    strong: list[int] = []
    # The second look finds covariates that stronger ones had masked.
    for _ in range(2):
        if more := _strong_columns(problem, residual, changed + strong):
            strong += more
            design = np.hstack([design, problem.basis(more).T])
            coefficients, margin, residual = fit(design)
    products = StrongTerms.screen(x, residual[:, None], copies, problem.sampling)
    products = products.with_products(x, residual[:, None], copies, problem.sampling)
    if len(products.first):
        design = np.hstack([design, products.design(x)])
        coefficients, margin, residual = fit(design)
    margin, optimism = _boost(problem, margin, link, changed + strong)

    levels, rest = np.split(coefficients, [intercepts.shape[1]])
    slopes = rest[: member.shape[1] * shapes.shape[1]].reshape(member.shape[1], -1)
    changes, level = shapes @ slopes.T, levels[problem.environment]
    common = margin - level - (member * changes).sum(axis=1)
    typical = level * weights @ member / member.sum(axis=0)
    weighted = chances * _weight(common[:, None] + typical + changes, link)
    root, mean = np.sqrt(weights * _weight(margin, link)), inverse_link(margin, link)
    group_residuals = root[:, None] * (member - weighted / weighted.sum(axis=1, keepdims=True))
    spent = design.shape[1] - intercepts.shape[1] * (1 - 1 / copies)
    return Linearised(
        response=weights * (y - mean) / root + (group_residuals * changes).sum(axis=1),
        group_residuals=np.ascontiguousarray(group_residuals.T, dtype=np.float32),
        optimism=optimism / max(0.2, 1 - spent / problem.effective),
        link=link,
        noise=noise_weights(weights, y, mean, problem.group) if link == "logit" else weights,
    )


def _weight(margin: Floats, link: Link) -> Floats:
    """The slope of the mean in the margin, kept off zero so that no row has a huge residual."""
    weight = link_slope(inverse_link(margin, link), link)
    return weight if link == "identity" else weight + 1e-3 * weight.mean() + 1e-12


def _strong_columns(problem: EffectsProblem, residual: Floats, present: list[int]) -> list[int]:
    """Those that explain some of the residual, strongest first, while there is room for them."""
    residual = residual * problem.weights
    residual = (residual / (np.linalg.norm(residual) + 1e-12)).astype(np.float32)
    widths = np.array([len(column.basis) for column in problem.columns])
    explained = np.array([((c.basis @ residual) ** 2).sum() for c in problem.columns])
    explained *= problem.units / len(residual)
    explained[present] = 0
    order = np.argsort(widths - explained, kind="stable")
    order = order[(explained > special.chdtri(widths.clip(1), 0.01))[order]]
    room = (
        min(_MOST_COLUMNS, max(12, problem.effective // _UNITS_PER_COLUMN)) - widths[present].sum()
    )
    return [int(at) for at in order[widths[order].cumsum() <= room]]


def _boost(
    problem: EffectsProblem, margin: Floats, link: Link, features: list[int]
) -> tuple[Floats, float]:
    """The margin with trees on top, and how much their overfit shrinks the squared residuals."""
    inputs = [problem.columns[at] for at in features if at not in problem.revealing]
    inputs = inputs[:_MOST_TREE_INPUTS]
    if not inputs or problem.effective < _FEWEST_UNITS_FOR_TREES:
        return margin, 1.0
    from sklearn.ensemble import HistGradientBoostingRegressor

    codes: NDArray[Any] = np.column_stack([column.codes.clip(max=100) for column in inputs])
    weight = _weight(margin, link)
    working = (problem.y - inverse_link(margin, link)) / weight
    # One row of each subject, so that the rows that stop the boosting are new to it.
    rows = np.unique(problem.unit, return_index=True)[1]
    trees = HistGradientBoostingRegressor(
        learning_rate=0.2,
        max_leaf_nodes=8,
        l2_regularization=10,
        categorical_features=[column.numbers is None for column in inputs],
        early_stopping=True,
        validation_fraction=0.2,
        n_iter_no_change=5,
        random_state=problem.seed,
    ).fit(codes[rows], working[rows], sample_weight=(weight * problem.weights)[rows])
    seen, unseen = trees.train_score_, trees.validation_score_
    best = int(unseen.argmax())
    if not best:
        return margin, 1.0
    added = next(islice(trees.staged_predict(codes), best - 1, None))
    optimism = unseen[best] / unseen[0] / (seen[best] / seen[0])
    return margin + (added if link == "identity" else added.clip(-2, 2)), max(1.0, optimism)
