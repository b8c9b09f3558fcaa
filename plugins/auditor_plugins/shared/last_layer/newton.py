"""Newton's method for F fits with L penalties each, whose steps conjugate gradients find together.

Coefficients θ are (F, L, classes or 1, k), and margins (F, L, outputs, n).
"""

from dataclasses import dataclass

import numpy as np

from auditor_plugins.shared.last_layer.arrays import Array, beside, namespace, to_host, weigh
from auditor_plugins.shared.last_layer.axes import Axes, nonzero
from auditor_plugins.shared.last_layer.links import Link, means_and_losses, weight_of

_MOST_NEWTON_STEPS = 100
_MOST_GRADIENT_STEPS = 200
_MOST_HALVINGS = 40
_RESIDUAL_OF_A_STEP = 1e-3
# The host must wait for a GPU to learn whether to go on, so it asks seldom.
_STEPS_BETWEEN_WAITS = 8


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

    @staticmethod
    def _joined(of_cuts: Array, shared: Array) -> Array:
        return namespace(shared).concatenate([of_cuts.mT, shared[..., 1:]], -1)


def _totals(values: Array) -> Array:
    return values.sum((-2, -1), keepdims=True)


def minimise(
    design: Design,
    y: Array,
    link: Link,
    penalty: Array,
    free: Array,
    theta: Array,
    tolerance: float,
) -> Array:
    """From the start `theta`, until a step is expected to gain under `tolerance` × Σy.

    Only the coefficients that are `free` move. It and `penalty` are (1, L, 1, k). A penalty drops
    out once all its fits are done.
    """
    xp, row_weights = namespace(y), design.axes.row_weights

    def evaluate(margins: Array, theta: Array) -> tuple[Array, Array]:
        mean, losses = means_and_losses(margins, y, link)
        return mean, _totals(weigh(losses, row_weights)) + _totals(penalty * theta**2) / 2

    scale = _totals(weigh(y, row_weights)).clip(min=1)
    rounding = float(xp.finfo(y.dtype).eps) ** 0.75
    solution, active = xp.zeros_like(theta), xp.arange(theta.shape[1], device=theta.device)
    margins = design.times(theta)
    mean, value = evaluate(margins, theta)
    for _ in range(_MOST_NEWTON_STEPS):
        descent = design.transposed_times(weigh(y - mean, row_weights)) - penalty * theta
        step = _conjugate_gradients(design, mean, link, penalty, free, descent)
        gain, move = _totals(step * descent), design.times(step)
        unfinished = ~(gain <= tolerance * scale)
        for _ in range(_MOST_HALVINGS):
            further = margins + move, theta + step
            mean, trial = evaluate(*further)
            # The last term forgives rounding error, which is all that is left near the minimum.
            too_long = ~(trial <= value - 0.1 * gain + rounding * (value + scale))
            halve, going = to_host(xp.stack([too_long, unfinished])).any(axis=(1, 3, 4))
            if not halve.any():
                break
            move, step, gain = (xp.where(too_long, each / 2, each) for each in (move, step, gain))
        (margins, theta), value = further, trial
        if not going.all():
            solution[:, active] = theta
            if not going.any():
                return solution
            kept = beside(theta, np.flatnonzero(going))
            active = active[kept]
            theta, margins, mean, value, penalty, free = (
                each[:, kept] for each in (theta, margins, mean, value, penalty, free)
            )
    raise FloatingPointError("The last layer did not converge.")


def _conjugate_gradients(
    design: Design, mean: Array, link: Link, penalty: Array, free: Array, right: Array
) -> Array:
    """Roughly solves (DᵀWD + penalty) x = `right`, each fit with the W of its own `mean`."""
    xp, axes = namespace(mean), design.axes
    weight = weigh(weight_of(mean, link), axes.row_weights)
    usual = weight.sum(-1, keepdims=True) / nonzero(axes.sizes[:, :1, None, None])
    inverse = free / nonzero(design.diagonal(usual + 1e-14) + penalty)
    if link == "softmax":
        weight = weigh(mean, axes.row_weights)

    def curved(direction: Array) -> Array:
        move = design.times(direction)
        if link == "softmax":
            # W = diag(p) − ppᵀ
            move -= (mean * move).sum(-2, keepdims=True)
        move *= weight
        return design.transposed_times(move) + penalty * direction

    def preconditioned(residual: Array) -> Array:
        scaled = residual * inverse
        # What is added to every class changes no probability, so each step sums to 0 over them.
        return scaled - scaled.mean(-2, keepdims=True) if link == "softmax" else scaled

    found, residual, direction = xp.zeros_like(right), right, preconditioned(right)
    size = _totals(residual * direction)
    goal, interval = _RESIDUAL_OF_A_STEP * size, 1 if xp is np else _STEPS_BETWEEN_WAITS
    for number in range(1, _MOST_GRADIENT_STEPS + 1):
        change = curved(direction)
        curvature = _totals(direction * change)
        length = size / xp.where(curvature > 0, curvature, np.inf)
        found += length * direction
        residual = residual - length * change
        scaled = preconditioned(residual)
        size, before = _totals(residual * scaled), size
        if not number % interval and not (size > goal).any():
            break
        direction = scaled + size / nonzero(before) * direction
    return found
