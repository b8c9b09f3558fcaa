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
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from scipy import special

from auditor.api import Estimate, Floats
from auditor.api.stats import (
    curves,
    fit_ridge,
    inverse_link,
    link_slope,
    normal_scores,
    whitening,
)
from auditor_plugins.shared.leaning.regression import Fitted, Regression
from auditor_plugins.shared.leaning.revealed import Revealed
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
    together_with: str | None = None
    """Another confounder or the environment, if this is of the interaction of the two."""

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

    def is_suspect(self, minimum: float) -> bool:
        """Whether it could become a concern."""
        bias = self.bias(minimum)[1]
        return bias.value > minimum and bias.p_value < _PLAUSIBLE


class _Direction(NamedTuple):
    """d: what the inputs reveal of one function of a confounder."""

    shown: Estimate
    """Its correlation with that function."""
    values: Floats
    """With a standard deviation of 1, or else all 0."""
    left: Floats
    """What the groups and the confounders leave unexplained of it."""


class Score:
    """One model's score beside what the inputs reveal. `learned` is its prediction from them.

    `modified` has, by confounder, any products with the inputs that the score follows.
    """

    def __init__(
        self, seen: Revealed, model: str, learned: Floats, modified: Mapping[str, Floats]
    ) -> None:
        self._seen, self._learned, self._modified = seen, learned, modified
        given, self._on_link = seen.target.scores[model], seen.target.on_link[model]
        self._curve = curves(given, _CURVE_SIZE)
        self._given = [seen.groups, *seen.basis.values()]
        self._margin, self._target, self._precision = self._working_target()
        self._weights = len(seen.unit) * seen.shares * self._precision
        self._adjusted = self._on(*self._given)
        self._target_left = self._adjusted.residuals(self._target)
        self._score = self._scaled(given)
        self._calibration, within = (
            float(self._plain(self._score, *blocks).coefficients(self._margin)[0])
            for blocks in ([seen.groups], self._given)
        )
        # A timid model ranks its rows as a bold one does, so its bias is bounded as if it were
        # calibrated. Confounding alone can make a sound model look half as bold as it should be.
        self._boldness = max(1.0, within, self._calibration / 2)
        self._own_effect, self._effects = self._refit()
        # Names that end in "left" are of what the groups and the confounders leave unexplained.
        self._score_left, self._own_effect_left, self._curve_left = (
            self._adjusted.residuals(each) for each in (self._score, self._own_effect, self._curve)
        )

    def leanings(
        self, names: Sequence[str], concurvity: float, may_read: Collection[str], ordinary: bool
    ) -> dict[str, Leaning]:
        """`may_read` are the confounders that the model could have been given, and `ordinary` is
        whether it was fitted to these data with no control."""
        seen, found = self._seen, {}
        signs = list(seen.signs.values())
        inputs = [self._learned, curves(self._learned, 2 * _CURVE_SIZE), *signs]
        # Confounders that have no twin share their regressions.
        for beside in dict.fromkeys(seen.beside[name] for name in names):
            given, columns = [*(seen.basis[n] for n in beside), seen.groups], seen.columns(beside)
            own = {name: columns[name] for name in names if seen.beside[name] == beside}
            # Each fit holds its whole design, so only what is needed of it is kept.
            fit = self._on(*given, *signs, seen.ordinary).fit(self._target)
            offered = {name: fit.spread(at) for name, at in own.items()}
            del fit
            fit = self._plain(*given, *inputs).fit(self._score)
            direct = {name: self._direct_use(fit, at, name in may_read) for name, at in own.items()}
            for name in own.keys() & self._modified.keys():
                products = self._modified[name]
                fit = self._plain(products, *given, *inputs).fit(self._score)
                use = self._direct_use(fit, slice(0, products.shape[1]), name in may_read)
                # Otherwise they only stand in for a curve in the inputs that went unlearned.
                if use.p_value < _PLAUSIBLE and use.value > direct[name].value:
                    direct[name] = use
            fit = self._plain(*given).fit(self._score)
            directions = self._directions({name: fit.coefficients[at] for name, at in own.items()})
            for (name, at), (effect, along) in zip(own.items(), directions, strict=True):
                movement = fit.spread(at)
                if max(effect.shown.value, along.shown.value) ** 2 > concurvity:
                    bound = movement.high * seen.target.size * self._boldness
                    found[name] = Leaning({}, f'the inputs all but determine "{name}"', bound)
                    continue
                taken = self._taken(effect, offered[name], ordinary)
                excess = product(self._excess(along), along.shown)
                found[name] = self._leaning(movement, taken, excess, direct[name])
        return found

    def _directions(self, along: dict[str, Floats]) -> list[tuple[_Direction, _Direction]]:
        """For each confounder: that of its effect, and that `along` which the score moves."""
        seen, shown, revealed = self._seen, [], []
        for name, coefficients in along.items():
            both = seen.basis[name], seen.signs[name]
            effect = [np.einsum("ij,ij->i", each, self._effects[name][seen.fold]) for each in both]
            for whole, part in (effect, [each @ coefficients for each in both]):
                shown.append(correlation(whole, part, seen.unit, seen.weights))
                spread = seen.spread(part)
                revealed.append(part / spread if spread >= 1e-9 else np.zeros(len(part)))
        left = np.ascontiguousarray(self._adjusted.residuals(np.array(revealed).T).T)
        found = list(map(_Direction, shown, revealed, left))
        return list(zip(found[::2], found[1::2], strict=True))

    def _taken(self, effect: _Direction, offered: Estimate, ordinary: bool) -> Estimate:
        """How much the score took up of the confounder's effect, whose size is `offered`."""
        weight = self._excess(effect)
        if ordinary and weight.p_value < _PLAUSIBLE:
            # Such a fit takes up whatever is offered, so its weight need only bear that out.
            weight = replace(weight, p_value=0.0)
        return smaller(weight, product(offered, effect.shown))

    def _leaning(
        self, movement: Estimate, taken: Estimate, excess: Estimate, itself: Estimate
    ) -> Leaning:
        routes: dict[Route, Estimate] = {
            # A fair model that leaves out some inputs can look as if it had added d to the rest.
            "effect": replace(taken, p_value=max(taken.p_value, movement.p_value)),
            "signs": smaller(excess, movement),
            "itself": itself,
        }
        routes = {route: sized(each, self._seen.target.size) for route, each in routes.items()}
        moved = movement.value - itself.value
        justified = excess.high < moved and excess.value < moved / 2
        bound = self._boldness * max(each.high for each in routes.values())
        return Leaning(routes, None, bound, justified)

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
        fits = (self._adjusted.beside(self._adjusted.residuals(each)) for each in forms)
        errors = [each.residuals(self._target_left) ** 2 for each in fits]
        score = forms[int(self._weights @ errors[1] < 0.998 * self._weights @ errors[0])]
        if not self._on_link:
            left = self._plain(score, seen.ordinary, seen.groups).residuals(self._margin)
            spread = max(seen.spread(self._margin - left), _LEAST_SPREAD / seen.target.size)
        return np.asarray(score * spread)

    def _refit(self) -> tuple[Floats, dict[str, Floats]]:
        """Each row's f_X, and each fold's coefficients of each f_Z, from the other folds."""
        seen = self._seen
        inputs = np.column_stack([seen.ordinary, *seen.signs.values()])
        table = np.column_stack([*seen.basis.values(), seen.groups, inputs, self._target])
        table *= np.sqrt(self._weights)[:, None]
        folds = (table[seen.fold == number] for number in range(seen.fold.max() + 1))
        sums = np.array([each.T @ each for each in folds])
        sums = sums.sum(axis=0) - sums
        # The small ridge keeps a column that the inputs barely predict from running wild.
        grams = sums[:, :-1, :-1] + np.eye(table.shape[1] - 1) * (0.002 * sums[:, :-1, :-1] + 1e-9)
        by_fold = np.linalg.solve(grams, sums[:, :-1, -1:])[:, :, 0]
        own = (inputs @ by_fold[:, -inputs.shape[1] :].T)[np.arange(len(inputs)), seen.fold]
        return own, {name: by_fold[:, at] for name, at in seen.columns(seen.basis).items()}

    def _excess(self, direction: _Direction) -> Estimate:
        """δ, with both regressions' larger p-value."""
        if not direction.values.any():
            return Estimate(0.0, 0.0, 0.0, 1.0, len(direction.values))
        alone = self._adjusted.beside(direction.left)
        both = self._adjusted.beside(direction.left, self._own_effect_left)
        target = both.fit(self._target_left)
        instrument = target.slope(1)
        # Two estimates of one direction differ by their errors, which tell nothing about α.
        apart = 1 - pearson(direction.values, self._own_effect, self._seen.weights)[0] ** 2
        alike = apart < _LEAST_APART + _ERROR_IN_UNITS / both.units
        if alike or not instrument.value > _LEAST_T_OF_AN_INSTRUMENT * instrument.standard_error:
            return self._excess_by_scale(alone)
        score, earned = both.fit(self._score_left), target.slope()
        alpha = score.slope(1) / instrument
        excess = score.slope() - earned * alpha.value - (alpha - alpha.value) * earned.value
        reverse = self._adjusted.beside(direction.left, self._curve_left).fit(self._target_left)
        against = reverse.slope().tested("below", least_error=reverse.usual_error())
        p_value = max(excess.tested("above").p_value, against.p_value)
        # A model that makes too little of its other inputs has not made too much of these.
        bold = self._score_left * max(1.0, self._calibration)
        outright = alone.fit(bold - self._target_left).slope()
        value = min(excess.value, outright.value)
        return replace(excess, value=value, low=min(excess.low, outright.low), p_value=p_value)

    def _excess_by_scale(self, on_direction: Regression) -> Estimate:
        """Where the inputs show no effect apart from d, α cannot be estimated and is taken as 1."""
        fit, score, target = on_direction.fit, self._score_left, self._target_left
        excess = fit(score - target).slope()
        if not self._on_link:
            return replace(excess, p_value=1.0)
        # Neither an overconfident model nor a timid one is blamed for its scale.
        modest = score * min(1.0, max(0.0, self._calibration))
        beyond = fit(modest - target).slope().tested("above", least_error=fit(target).usual_error())
        at_all = fit(modest).slope().tested("above")
        return replace(excess, p_value=max(beyond.p_value, at_all.p_value))

    def _direct_use(self, given_inputs: Fitted, columns: slice, may_read: bool) -> Estimate:
        """The spread of the part of the score that goes with the confounder, given the inputs."""
        seen, size, on = self._seen, given_inputs.spread(columns), given_inputs.regression
        if not may_read or seen.unlearned >= 1:
            return replace(size, p_value=1.0)
        added = on.squares_added(given_inputs.coefficients, columns)
        before = added + on.weights @ given_inputs.residuals**2
        if before < 1e-12:
            return replace(size, p_value=1.0)
        share = min(1 - 1e-9, max(0.0, added / before - (columns.stop - columns.start) / on.units))
        beyond = (math.atanh(math.sqrt(share)) - math.atanh(seen.unlearned)) * math.sqrt(on.units)
        return replace(size, p_value=max(size.p_value, float(special.ndtr(-beyond))))
