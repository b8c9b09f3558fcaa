"""How far one model's score moves with a confounder, beyond what the inputs' own effects justify.

Let g(E[y | x, z]) = f_X(x) + f_Z(z), and let d(x) be what the inputs reveal of some function of z.
Write the score as s = α f_X + δ d + error. An ordinary model has δ d = E[f_Z | x], and a fair one
has δ = 0. The estimate of f_X is only an instrument: s and the target are each regressed on it,
on d and on b(z), and δ = (s's slope on d) − α (the target's). So an error in f_X or in d makes the
interval wider, and gives a fair model no weight on d.

A concern must also show in the reverse regression, of the target on a curve of s, on b(z) and on
d. For any increasing function of the true f_X, however curved, d has no weight there.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from scipy import special

from auditor.api import Estimate, Floats, Ints
from auditor.api.stats import (
    curves,
    fit_ridge,
    inverse_link,
    link_slope,
    normal_scores,
    relative_weights,
    standard_deviation,
    whitening,
)
from auditor_plugins.shared.leaning.comparison import Comparison
from auditor_plugins.shared.leaning.regression import Regression
from auditor_plugins.shared.leaning.sizes import correlation, pearson, product, sized, smaller

Route = Literal["effect", "signs", "itself"]
"""The score took up the confounder's effect; gives weight to its signs in the inputs, whatever its
effect; or depends on it even among rows with the same inputs."""

_CURVE_SIZE = 5
_LEAST_T_OF_AN_INSTRUMENT = 3.0
# The share of f_X that must lie off d: this much, and what a fit to n units errs by, 25 / n.
_LEAST_APART, _ERROR_IN_UNITS = 0.02, 25
_PLAUSIBLE = 0.05
# In standard deviations of the target. A score that predicts nothing may still follow a confounder.
_LEAST_SPREAD = 0.3
# The correlation above which two confounders are one, told twice.
_TWINS = 0.95


@dataclass(frozen=True)
class Leaning:
    """One model and one confounder. Sizes are in standard deviations of the target."""

    routes: dict[Route, Estimate]
    """Each tested against 0. Empty if there is an `obstacle`."""
    obstacle: str | None = None
    """Why the bias cannot be estimated, as a clause to follow "because"."""
    bound: float = math.inf
    """The most that the bias can be."""
    justified: bool = False
    """Whether the inputs' own effects account for most of how the score moves with it."""

    def bias(self, minimum: float) -> tuple[Route | None, Estimate]:
        """The surest route above `minimum`, or else the largest, with the bound of them all."""
        if not self.routes:
            return None, Estimate(math.nan, high=self.bound)
        above = [route for route, each in self.routes.items() if each.value > minimum]
        # Beyond doubt, the size says more than the p-value.
        route = min(
            above or self.routes,
            key=lambda r: (max(self.routes[r].p_value, 1e-6) * bool(above), -self.routes[r].value),
        )
        p_value = min(1.0, len(self.routes) * self.routes[route].p_value)
        return route, replace(self.routes[route], high=self.bound, p_value=p_value)


@dataclass(frozen=True)
class Revealed:
    """What the inputs show, on held-out rows. Every matrix is centred within `groups`."""

    target: Comparison
    unit: Ints
    weights: Floats | None
    """Sampling weights. Every mean, spread and regression here heeds them."""
    fold: Ints
    groups: Floats
    """Indicators of the rows whose models were trained alike. They span the constant."""
    basis: dict[str, Floats]
    """b(z) of each confounder, white."""
    signs: dict[str, Floats]
    """The same columns, predicted from the inputs."""
    ordinary: Floats
    """The target, predicted from the inputs."""
    unlearned: float
    """The correlation with a confounder that a score can keep by reading the inputs better."""

    def apart_from(self, name: str) -> list[Floats]:
        """The other confounders' columns, less near copies, behind which this one would hide."""
        own = self.basis[name]
        others = (each for each in self.basis.values() if each is not own)
        weighted = own.T * self.shares
        return [each for each in others if np.linalg.norm(weighted @ each, 2) < _TWINS]

    @cached_property
    def shares(self) -> Floats:
        """Each row's share of the total weight."""
        return relative_weights(self.weights, len(self.unit)) / len(self.unit)

    def spread(self, values: Floats) -> float:
        return float(standard_deviation(values, self.weights))


class Score:
    """One model's score beside what the inputs reveal. `learned` is its prediction from them."""

    def __init__(self, seen: Revealed, model: str, learned: Floats) -> None:
        self._seen, self._learned = seen, learned
        given, self._on_link = seen.target.scores[model], seen.target.on_link[model]
        self._curve = curves(given, _CURVE_SIZE)
        self._given = [seen.groups, *seen.basis.values()]
        self._margin, self._target, self._precision = self._working_target()
        self._weights = len(seen.unit) * seen.shares * self._precision
        self._score = self._scaled(given)
        self._calibration, within = (
            float(self._plain(self._score, *blocks).coefficients(self._margin)[0])
            for blocks in ([seen.groups], self._given)
        )
        # A timid model ranks its rows as a bold one does, so its bias is bounded as if it were
        # calibrated. Confounding alone can make a sound model look half as bold as it should be.
        self._boldness = max(1.0, within, self._calibration / 2)

    def leaning(self, name: str, concurvity: float, may_read: bool, ordinary: bool) -> Leaning:
        """`may_read` is whether the model could have been given the confounder, and `ordinary`
        whether it was fitted to these data with no control."""
        seen, basis, signs = self._seen, self._seen.basis[name], self._seen.signs[name]
        width, others = basis.shape[1], seen.apart_from(name)
        score, size, boldness = self._score, seen.target.size, self._boldness
        marginal = self._plain(basis, seen.groups, *others)
        movement, along = marginal.spread(score, width), marginal.coefficients(score)[:width]
        effects = self._refit[1][name]
        directions = (
            ((basis * effects).sum(axis=1), (signs * effects).sum(axis=1)),
            (basis @ along, signs @ along),
        )
        shown = [correlation(whole, part, seen.unit, seen.weights) for whole, part in directions]
        if max(each.value for each in shown) ** 2 > concurvity:
            reason = f'the inputs all but determine "{name}"'
            return Leaning({}, reason, movement.high * size * boldness)

        given_inputs = self._on(basis, seen.groups, *others, *seen.signs.values(), seen.ordinary)
        offered = product(given_inputs.spread(self._target, width), shown[0])
        excess = product(self._excess(directions[1][1]), shown[1])
        weight = self._excess(directions[0][1])
        if ordinary and weight.p_value < _PLAUSIBLE:
            # Such a fit takes up whatever is offered, so its weight need only bear that out.
            weight = replace(weight, p_value=0.0)
        taken = smaller(weight, offered)
        itself = self._direct_use(name, may_read)
        routes: dict[Route, Estimate] = {
            # A fair model that leaves out some inputs can look as if it had added d to the rest.
            "effect": replace(taken, p_value=max(taken.p_value, movement.p_value)),
            "signs": smaller(excess, movement),
            "itself": itself,
        }
        routes = {route: sized(each, size) for route, each in routes.items()}
        moved = movement.value - itself.value
        justified = excess.high < moved and excess.value < moved / 2
        return Leaning(
            routes, None, boldness * max(each.high for each in routes.values()), justified
        )

    def _on(self, *blocks: Floats) -> Regression:
        return Regression(list(blocks), self._seen.unit, self._seen.weights, self._precision)

    def _plain(self, *blocks: Floats) -> Regression:
        """For what is not given the inputs and confounders. The precision depends on both."""
        return Regression(list(blocks), self._seen.unit, self._seen.weights)

    def _working_target(self) -> tuple[Floats, Floats, Floats]:
        """The fitted margin, and the target and precision of a generalised model's next step."""
        seen, y, link = self._seen, self._seen.target.y, self._seen.target.link
        if link == "identity":
            return y, y, np.ones(len(y))
        design = np.column_stack([*self._given, *seen.signs.values(), seen.ordinary, self._curve])
        weights = seen.weights
        design -= np.average(design, axis=0, weights=weights)
        white = (design @ whitening(design, relative=1e-8, weights=weights)).astype(np.float32)
        fit = fit_ridge(white, y, 2 * (link == "logit"), link=link, weights=weights, penalty=2.0)
        margin = fit.margin(white)[:, 0]
        mean = inverse_link(margin, link)
        precision = link_slope(mean, link) + 1e-9
        return margin, margin + (y - mean) / precision, precision

    def _scaled(self, given: Floats) -> Floats:
        """The score or its normal scores, whichever is nearer to a straight line in the target.

        One that only ranks is given the spread of what it and the inputs predict.
        """
        seen, spread = self._seen, self._seen.spread(given)
        if spread < 1e-12:
            return np.zeros(len(given))
        forms = [given, normal_scores(given, seen.weights)]
        forms = [(each - seen.shares @ each) / seen.spread(each) for each in forms]
        errors = [self._on(each, *self._given).residuals(self._target) ** 2 for each in forms]
        score = forms[int(self._weights @ errors[1] < 0.998 * self._weights @ errors[0])]
        if not self._on_link:
            left = self._plain(score, seen.ordinary, seen.groups).residuals(self._margin)
            spread = max(seen.spread(self._margin - left), _LEAST_SPREAD / seen.target.size)
        return np.asarray(score * spread)

    @cached_property
    def _refit(self) -> tuple[Floats, dict[str, Floats]]:
        """Each row's f_X, and the coefficients of each f_Z, from the folds that it is not in."""
        seen = self._seen
        inputs = np.column_stack([seen.ordinary, *seen.signs.values()])
        design = np.column_stack([inputs, *seen.basis.values(), seen.groups])
        by_row = np.empty(design.shape)
        for number in np.unique(seen.fold):
            weighted = design * (self._weights * (seen.fold != number))[:, None]
            gram = weighted.T @ design
            # The small ridge keeps a column that the inputs barely predict from running wild.
            gram += np.diag(0.002 * np.diag(gram)) + 1e-9 * np.eye(len(gram))
            by_row[seen.fold == number] = np.linalg.solve(gram, weighted.T @ self._target)
        ends = np.cumsum([inputs.shape[1], *(each.shape[1] for each in seen.basis.values())])
        own, *effects, _ = np.split(by_row, ends, axis=1)
        return (inputs * own).sum(axis=1), dict(zip(seen.basis, effects, strict=True))

    def _excess(self, direction: Floats) -> Estimate:
        """δ for a `direction` of standard deviation 1, with both regressions' larger p-value."""
        if (spread := self._seen.spread(direction)) < 1e-9:
            return Estimate(0.0, 0.0, 0.0, 1.0, len(direction))
        direction = direction / spread
        both, target = self._on(direction, self._refit[0], *self._given), self._target
        instrument = both.slope(target, 1)
        # Two estimates of one direction differ by their errors, which tell nothing about α.
        apart = 1 - pearson(direction, self._refit[0], self._seen.weights)[0] ** 2
        alike = apart < _LEAST_APART + _ERROR_IN_UNITS / both.units
        if alike or not instrument.value > _LEAST_T_OF_AN_INSTRUMENT * instrument.standard_error:
            return self._excess_by_scale(direction)
        score, earned = self._score, both.slope(target)
        alpha = both.slope(score, 1) / instrument
        excess = both.slope(score) - earned * alpha.value - (alpha - alpha.value) * earned.value
        reverse = self._on(direction, self._curve, *self._given)
        against = reverse.slope(target).tested("below", least_error=reverse.usual_error(target))
        p_value = max(excess.tested("above").p_value, against.p_value)
        # A model that makes too little of its other inputs has not made too much of these.
        outright = self._on(direction, *self._given).slope(
            score * max(1.0, self._calibration) - target
        )
        value = min(excess.value, outright.value)
        return replace(excess, value=value, low=min(excess.low, outright.low), p_value=p_value)

    def _excess_by_scale(self, direction: Floats) -> Estimate:
        """Where the inputs show no effect apart from d, α cannot be estimated and is taken as 1."""
        fit, target = self._on(direction, *self._given), self._target
        excess = fit.slope(self._score - target)
        if not self._on_link:
            return replace(excess, p_value=1.0)
        # Neither an overconfident model nor a timid one is blamed for its scale.
        modest = self._score * min(1.0, max(0.0, self._calibration))
        tests = fit.slope(modest - target), fit.slope(modest)
        errors = fit.usual_error(target), 0.0
        p = max(
            t.tested("above", least_error=e).p_value for t, e in zip(tests, errors, strict=True)
        )
        return replace(excess, p_value=p)

    def _direct_use(self, name: str, may_read: bool) -> Estimate:
        """The spread of the part of the score that goes with the confounder, given the inputs."""
        seen, basis, score = self._seen, self._seen.basis[name], self._score
        inputs = [self._learned, curves(self._learned, 2 * _CURVE_SIZE), *seen.signs.values()]
        given = [seen.groups, *seen.apart_from(name), *inputs]
        full = self._plain(basis, *given)
        size = full.spread(score, basis.shape[1])
        before, after = (seen.shares @ e.residuals(score) ** 2 for e in (self._plain(*given), full))
        if not may_read or seen.unlearned >= 1 or before * len(score) < 1e-12:
            return replace(size, p_value=1.0)
        units = full.units
        share = min(1 - 1e-9, max(0.0, 1 - after / before - basis.shape[1] / units))
        beyond = (math.atanh(math.sqrt(share)) - math.atanh(seen.unlearned)) * math.sqrt(units)
        return replace(size, p_value=max(size.p_value, float(special.ndtr(-beyond))))
