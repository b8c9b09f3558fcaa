"""Newton's method for many ridge penalties at once, each a column of a matrix of coefficients.

The design's columns are orthogonal, so their sums of squares make a good preconditioner (an exact
one for the identity link), and the steps are found together by conjugate gradients. A step need
only be rough, so its products are taken in float32. Gradients and losses are float64, and they
alone decide the answer. The link functions g are here in torch, so that they run on the device.

The last axis of every array runs over the L penalties. For the softmax, coefficients and margins
have an axis of classes before it. Cumulative logits have one of cuts, in their margins only.
`row_weights` are sampling weights with a mean of 1, under which the columns are orthogonal.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import torch
from torch import Tensor

from auditor_plugins.methods.refit.axes import Axes, mean_row, product, weigh

Link = Literal["identity", "logit", "log", "softmax", "cumulative"]

_MOST_AXES_TO_SCORE = 256
_MOST_NEWTON_STEPS = 100
_MOST_GRADIENT_STEPS = 200
_MOST_HALVINGS = 40
_RESIDUAL_OF_A_STEP = 1e-3
_LARGEST_LOG_MEAN = 50.0


def link_of(mean: Tensor, link: Link) -> Tensor:
    """g of one row's mean, kept finite at the ends of its range."""
    if link == "identity":
        return mean
    if link in ("logit", "cumulative"):
        return mean.logit(eps=1e-9)
    logs = mean.clamp(min=1e-9).log()
    return logs - logs.mean() if link == "softmax" else logs


def mean_of(eta: Tensor, link: Link) -> Tensor:
    """The inverse link."""
    if link == "identity":
        return eta
    if link == "softmax":
        return eta.softmax(dim=1)
    return eta.clamp(max=_LARGEST_LOG_MEAN).exp() if link == "log" else eta.sigmoid()


def weight_of(mean: Tensor, link: Link) -> Tensor:
    """dμ/dη, which for these links is also the variance function."""
    if link == "identity":
        return torch.ones_like(mean)
    return mean if link == "log" else mean.addcmul(mean, mean, value=-1)


def loss_of(eta: Tensor, y: Tensor, link: Link, row_weights: Tensor | None = None) -> Tensor:
    """(L,), half of the deviance. That of cumulative logits is the sum over their cuts."""
    if link == "identity":
        losses = (y - eta) ** 2 / 2
    elif link == "softmax":
        losses = eta.log_softmax(dim=1).mul_(-y)
    elif link == "log":
        losses = eta.exp() - y * eta + (torch.xlogy(y, y) - y)
    else:
        losses = torch.nn.functional.softplus(eta, threshold=40).addcmul_(y, eta, value=-1)
    return _totals(weigh(losses, row_weights))


def _totals(values: Tensor) -> Tensor:
    """(L,), the sum for each penalty."""
    return values.flatten(0, -2).sum(dim=0)


@dataclass(frozen=True)
class Design:
    """D (n, d), whose orthogonal columns have the sums of squares `sizes` (d,).

    It is `columns` and, if there are any `features`, then those times `rotation`.
    """

    sizes: Tensor
    columns: Tensor
    features: Tensor | None = None
    rotation: Tensor | None = None

    @classmethod
    def of(cls, fixed: Tensor, axes: Axes, rank: int) -> "Design":
        """The orthogonal columns `fixed`, and then the scores on `rank` leading axes."""
        sizes = torch.cat(
            [weigh(fixed.square(), axes.row_weights).sum(dim=0), axes.eigenvalues[:rank]]
        )
        rotation = axes.rotation[:, :rank]
        # With many axes, rotating the features once costs more than rotating θ at every step.
        if rank > max(_MOST_AXES_TO_SCORE, 0.75 * len(rotation)):
            return cls(sizes, fixed, axes.matrix, rotation)
        return cls(sizes, torch.cat([fixed, product(axes.matrix, rotation)], dim=1))

    @cached_property
    def rough(self) -> "Design":
        parts = (self.columns, self.features, self.rotation)
        return Design(self.sizes, *(part.float() for part in parts if part is not None))

    def times(self, theta: Tensor) -> Tensor:
        if self.features is None or self.rotation is None:
            return product(self.columns, theta)
        fixed, rotated = theta.tensor_split([self.columns.shape[1]])
        margins = product(self.features, product(self.rotation, rotated))
        return margins.flatten(1).addmm_(self.columns, fixed.flatten(1)).view_as(margins)

    def transposed_times(self, values: Tensor) -> Tensor:
        first = product(self.columns.T, values)
        if self.features is None or self.rotation is None:
            return first
        rest = product(self.rotation.T, product(values.flatten(1).T, self.features).T)
        return torch.cat([first, rest.reshape(len(rest), *values.shape[1:])])

    def diagonal(self, weight: Tensor) -> Tensor:
        """Of DᵀWD, if every row had this `weight` (..., L)."""
        return self.sizes.view(-1, *[1] * weight.ndim) * weight


@dataclass(frozen=True)
class CumulativeDesign:
    """θ holds an intercept for each of the `cuts`, and then the slopes that they share.

    The columns of `slopes` are centred, so they are orthogonal to every intercept.
    """

    slopes: Design
    cuts: int

    @cached_property
    def rough(self) -> "CumulativeDesign":
        return CumulativeDesign(self.slopes.rough, self.cuts)

    def times(self, theta: Tensor) -> Tensor:
        return theta[: self.cuts] + self.slopes.times(theta[self.cuts :])[:, None]

    def transposed_times(self, values: Tensor) -> Tensor:
        return torch.cat([values.sum(dim=0), self.slopes.transposed_times(values.sum(dim=1))])

    def diagonal(self, weight: Tensor) -> Tensor:
        rows = len(self.slopes.columns)
        return torch.cat([rows * weight, self.slopes.diagonal(weight.sum(dim=0))])


AnyDesign = Design | CumulativeDesign


def minimise(
    design: AnyDesign,
    y: Tensor,
    link: Link,
    penalty: Tensor,
    theta: Tensor,
    tolerance: float,
    row_weights: Tensor | None = None,
) -> Tensor:
    """`y` is (n, …, 1); `penalty` and the start `theta` (d, …, L). Finished columns drop out."""

    def objective(eta: Tensor, theta: Tensor, penalty: Tensor) -> Tensor:
        return loss_of(eta, y, link, row_weights) + _totals(penalty * theta.square()) / 2

    scale = weigh(y, row_weights).sum().clamp(min=1)
    solution, active = theta.clone(), torch.arange(theta.shape[-1], device=theta.device)
    eta = design.times(theta)
    value = objective(eta, theta, penalty)
    for _ in range(_MOST_NEWTON_STEPS):
        mean = mean_of(eta, link)
        descent = design.transposed_times(weigh(y - mean, row_weights)) - penalty * theta
        step = _conjugate_gradients(design.rough, mean, link, penalty, descent, row_weights)
        gain, move = _totals(step * descent), design.times(step)
        going = torch.nonzero(gain > tolerance * scale)[:, 0]
        for _ in range(_MOST_HALVINGS):
            further = eta + move, theta + step
            trial = objective(*further, penalty)
            # The last term forgives rounding error, which is all that is left near the minimum.
            enough = trial <= value - 0.1 * gain + 1e-12 * (value + scale)
            if enough.all():
                break
            length = (1 + enough.double()) / 2
            move, step, gain = move * length, step * length, gain * length
        (eta, theta), value = further, trial
        if len(going) < len(active):
            solution[..., active] = theta
            if not len(going):
                return solution
            active, value = active[going], value[going]
            theta, eta, penalty = theta[..., going], eta[..., going], penalty[..., going]
    raise FloatingPointError("The last layer did not converge.")


def _conjugate_gradients(
    design: AnyDesign,
    mean: Tensor,
    link: Link,
    penalty: Tensor,
    right: Tensor,
    row_weights: Tensor | None,
) -> Tensor:
    """Roughly solves (DᵀWD + penalty) x = `right`, for each column with the W of its own `mean`."""
    weight = weight_of(mean, link).float().clamp_(min=1e-14)
    diagonal = design.diagonal(mean_row(weight, row_weights)) + penalty
    if link == "softmax":
        weight = mean.float()

    def weighted(move: Tensor) -> Tensor:
        if link == "softmax":
            # W = diag(p) − ppᵀ
            move -= (weight * move).sum(dim=1, keepdim=True)
        return weigh(move.mul_(weight), row_weights)

    def preconditioned(residual: Tensor) -> Tensor:
        scaled = residual / diagonal
        # What is added to every class changes no probability, so each step sums to 0 over them.
        return scaled - scaled.mean(dim=1, keepdim=True) if link == "softmax" else scaled

    solution, active = torch.zeros_like(right), torch.arange(right.shape[-1], device=right.device)
    found, residual, direction = solution.clone(), right, preconditioned(right)
    size = _totals(residual * direction)
    goal, tiny = _RESIDUAL_OF_A_STEP * size, torch.finfo(torch.float64).tiny
    for _ in range(_MOST_GRADIENT_STEPS):
        curved = design.transposed_times(weighted(design.times(direction.float())))
        curved = curved.addcmul(penalty, direction)
        curvature = _totals(direction * curved)
        length = torch.where(curvature > 0, size / curvature, 0)
        found, residual = found.addcmul_(length, direction), residual - length * curved
        scaled = preconditioned(residual)
        size, before = _totals(residual * scaled), size
        direction = scaled.addcmul_(size / before.clamp(min=tiny), direction)
        going = torch.nonzero(size > goal)[:, 0]
        if not len(going):
            break
        # Dropping columns copies the rest, so it waits until a quarter are done.
        if len(going) <= 0.75 * len(active):
            solution[..., active] = found
            active, size, goal = active[going], size[going], goal[going]
            found, residual, direction, diagonal, penalty, weight = (
                each[..., going] for each in (found, residual, direction, diagonal, penalty, weight)
            )
    solution[..., active] = found
    return solution
