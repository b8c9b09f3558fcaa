"""Newton's method for F fits with L penalties each, whose steps conjugate gradients find together.

Coefficients θ are (F, L, classes or 1, k), and margins (F, L, outputs, n).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from auditor_plugins.shared.last_layer.arrays import Array, beside, namespace, to_host, weigh
from auditor_plugins.shared.last_layer.axes import Axes, nonzero
from auditor_plugins.shared.last_layer.links import Link, means_and_losses, weight_of

_MOST_NEWTON_STEPS = 100
_MOST_GRADIENT_STEPS = 200
_MOST_HALVINGS = 40
_RESIDUAL_OF_A_STEP = 1e-2
# The host must wait for a GPU to learn whether to go on, so there it asks once in a Newton step.
# Conjugate gradients then take this many steps, which doubles whenever it was too few.
_UNCHECKED_GRADIENT_STEPS = 8


@dataclass(frozen=True)
class Design:
    """D of each fit. For cumulative logits, θ has an intercept for each of the `cuts` in the place
    of the constant axis, and then the slopes that they share."""

    axes: Axes
    cuts: int = 0

    def times(self, theta: Array) -> Array:
        if not self.cuts:
            return self.axes.times(theta)
        shared = self.axes.times(theta[..., self.cuts - 1 :])
        return shared + (theta[..., : self.cuts] - theta[..., self.cuts - 1, None]).mT

    def transposed_times(self, values: Array) -> Array:
        if not self.cuts:
            return self.axes.transposed_times(values)
        shared = self.axes.transposed_times(values.sum(-2, keepdims=True))
        return self._joined(values.sum(-1, keepdims=True), shared)

    def diagonal(self, weight: Array) -> Array:
        """Of DᵀWD, if every row had this `weight` (F, L, outputs, 1)."""
        sizes = self.axes.sizes[:, None, None]
        if not self.cuts:
            return sizes * weight
        return self._joined(sizes[..., :1] * weight, sizes * weight.sum(-2, keepdims=True))

    def by_output(self, theta: Array) -> Array:
        """(F, L, outputs, axes), in which each cut has a copy of the slopes."""
        if not self.cuts:
            return theta
        xp = namespace(theta)
        slopes = xp.tile(theta[..., self.cuts :], (1, 1, self.cuts, 1))
        return xp.concatenate([theta[..., : self.cuts].mT, slopes], -1)

    def shared(self, theta: Array) -> Array:
        """The inverse of `by_output`."""
        return self._joined(theta[..., :1], theta[:, :, :1]) if self.cuts else theta

    @staticmethod
    def _joined(of_cuts: Array, shared: Array) -> Array:
        return namespace(shared).concatenate([of_cuts.mT, shared[..., 1:]], -1)


def _totals(values: Array) -> Array:
    return values.sum((-2, -1), keepdims=True)


class _Point(NamedTuple):
    """Coefficients, and what a Newton step from them needs."""

    theta: Array
    margins: Array
    mean: Array
    value: Array
    """The objective."""
    descent: Array
    """Minus its gradient."""
    weight: Array
    """dμ/dη times the row's weight."""
    inverse: Array
    """Of the curvature along each axis, roughly, or 0 where a coefficient is held."""


def minimise(
    design: Design,
    y: Array,
    link: Link,
    penalty: Array,
    free: Array,
    theta: Array,
    tolerance: float,
) -> Array:
    """From the start `theta`, until a further step is expected to gain under `tolerance` × Σy.

    Only the coefficients that are `free` move. It and `penalty` are (1, L, 1, k). One start may
    serve all L penalties. A penalty drops out once all its fits are done.
    """
    xp, row_weights = namespace(y), design.axes.row_weights
    rows, scale = nonzero(design.axes.sizes[:, :1, None, None]), _totals(weigh(y, row_weights))
    # What is left near the minimum is rounding error, which a step must be forgiven.
    goal, rounding = tolerance * scale.clip(min=1), float(xp.finfo(y.dtype).eps) ** 0.75

    def at(theta: Array, margins: Array) -> _Point:
        mean, losses = means_and_losses(margins, y, link)
        value = _totals(weigh(losses, row_weights)) + _totals(penalty * theta**2) / 2
        descent = design.transposed_times(weigh(y - mean, row_weights)) - penalty * theta
        weight = weigh(weight_of(mean, link), row_weights)
        diagonal = design.diagonal(weight.sum(-1, keepdims=True) / rows + 1e-14)
        return _Point(
            theta, margins, mean, value, descent, weight, free / nonzero(diagonal + penalty)
        )

    def is_far(point: _Point) -> Array:
        return ~(_totals(point.descent * _preconditioned(point, point.descent, link)) <= goal)

    point = at(theta * free, design.times(theta))
    solution, active = xp.zeros_like(point.theta), xp.arange(free.shape[1], device=theta.device)
    going = to_host(is_far(point)).any(axis=(0, 2, 3))
    steps = _MOST_GRADIENT_STEPS if xp is np else _UNCHECKED_GRADIENT_STEPS
    for _ in range(_MOST_NEWTON_STEPS):
        if not going.all():
            solution[:, active] = point.theta
            if not going.any():
                return solution
            kept = beside(theta, np.flatnonzero(going))
            active, penalty, free = active[kept], penalty[:, kept], free[:, kept]
            point = _Point(*(each[:, kept] if each.shape[1] > 1 else each for each in point))
        step, move, unsolved = _conjugate_gradients(design, point, link, penalty, goal, steps)
        gain = _totals(step * point.descent)
        # Rounding may keep the gradient from ever looking small, but then a step gains little.
        gains = ~(_RESIDUAL_OF_A_STEP * gain <= goal)
        for _ in range(_MOST_HALVINGS):
            trial = at(point.theta + step, point.margins + move)
            allowed = point.value - 0.1 * gain + rounding * (point.value + scale + 1)
            too_long = ~(trial.value <= allowed)
            flags = xp.stack([too_long, gains & is_far(trial), unsolved])
            halve, going, cut_short = (each.any(axis=(0, 2, 3)) for each in to_host(flags))
            if not halve.any():
                break
            move, step, gain = (xp.where(too_long, each / 2, each) for each in (move, step, gain))
        point = trial
        if cut_short.any():
            steps = min(2 * steps, _MOST_GRADIENT_STEPS)
    raise FloatingPointError("The last layer did not converge.")


def _preconditioned(point: _Point, residual: Array, link: Link) -> Array:
    scaled = residual * point.inverse
    # What is added to every class changes no probability, so each step sums to 0 over them.
    return scaled - scaled.mean(-2, keepdims=True) if link == "softmax" else scaled


def _conjugate_gradients(
    design: Design, point: _Point, link: Link, penalty: Array, enough: Array, steps: int
) -> tuple[Array, Array, Array]:
    """A rough x for (DᵀWD + penalty) x = descent, Dx, and where the `steps` were too few."""
    xp, mean = namespace(penalty), point.mean
    weight = weigh(mean, design.axes.row_weights) if link == "softmax" else point.weight

    def weighted(move: Array) -> Array:
        if link == "softmax":
            # W = diag(p) − ppᵀ. What is taken from every class's margin changes no probability.
            move -= (mean * move).sum(-2, keepdims=True)
        return move * weight

    found, moved, residual = 0, 0, point.descent
    direction = _preconditioned(point, residual, link)
    size = _totals(residual * direction)
    goal = xp.maximum(_RESIDUAL_OF_A_STEP * size, enough / 4)
    for _ in range(steps):
        move = design.times(direction)
        change = design.transposed_times(weighted(move)) + penalty * direction
        curvature = _totals(direction * change)
        length = size / xp.where(curvature > 0, curvature, np.inf)
        move *= length
        move += moved
        found, moved = found + length * direction, move
        residual = residual - length * change
        scaled = _preconditioned(point, residual, link)
        size, before = _totals(residual * scaled), size
        if xp is np and not (size > goal).any():
            break
        direction = scaled + size / nonzero(before) * direction
    return found, moved, size > goal
