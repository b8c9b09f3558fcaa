"""Newton's method for many ridge penalties at once, each a column of a matrix of coefficients.

The design's columns are orthogonal, so their sums of squares make a good preconditioner (an exact
one for the identity link), and the steps are found together by conjugate gradients. A step need
only be rough, so its products are taken in float32. Gradients and losses are float64, and they
alone decide the answer. The link functions g are here in torch, so that they run on the device.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import torch
from torch import Tensor

from auditor_plugins.methods.refit.axes import Axes, product

Link = Literal["identity", "logit", "log"]

_MOST_AXES_TO_SCORE = 256
_MOST_NEWTON_STEPS = 100
_MOST_GRADIENT_STEPS = 200
_MOST_HALVINGS = 40
_RESIDUAL_OF_A_STEP = 1e-3
_LARGEST_LOG_MEAN = 50.0


def link_of(mean: Tensor, link: Link) -> Tensor:
    """g, kept finite at the ends of its range."""
    if link == "identity":
        return mean
    return mean.logit(eps=1e-9) if link == "logit" else mean.clamp(min=1e-9).log()


def mean_of(eta: Tensor, link: Link) -> Tensor:
    """The inverse link."""
    if link == "identity":
        return eta
    return eta.sigmoid() if link == "logit" else eta.clamp(max=_LARGEST_LOG_MEAN).exp()


def weight_of(mean: Tensor, link: Link) -> Tensor:
    """dμ/dη, which for these links is also the variance function."""
    if link == "identity":
        return torch.ones_like(mean)
    return mean.addcmul(mean, mean, value=-1) if link == "logit" else mean


def loss_of(eta: Tensor, y: Tensor, link: Link) -> Tensor:
    """Half of each row's deviance."""
    if link == "identity":
        return (y - eta) ** 2 / 2
    if link == "logit":
        return torch.nn.functional.softplus(eta, threshold=40).addcmul_(y, eta, value=-1)
    return eta.exp() - y * eta + (torch.xlogy(y, y) - y)


@dataclass(frozen=True)
class Design:
    """D (n, d), whose orthogonal columns have the sums of squares `sizes` (d, 1).

    It is `columns` and, if there are any `features`, then those times `rotation`.
    """

    sizes: Tensor
    columns: Tensor
    features: Tensor | None = None
    rotation: Tensor | None = None

    @classmethod
    def of(cls, fixed: Tensor, axes: Axes, rank: int) -> "Design":
        """The orthogonal columns `fixed`, and then the scores on `rank` leading axes."""
        sizes = torch.cat([fixed.square().sum(dim=0), axes.eigenvalues[:rank]])[:, None]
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
        return product(self.features, product(self.rotation, rotated)).addmm_(self.columns, fixed)

    def transposed_times(self, values: Tensor) -> Tensor:
        first = product(self.columns.T, values)
        if self.features is None or self.rotation is None:
            return first
        return torch.cat([first, product(self.rotation.T, product(values.T, self.features).T)])


def minimise(
    design: Design, y: Tensor, link: Link, penalty: Tensor, theta: Tensor, tolerance: float
) -> Tensor:
    """`y` is (n, 1). `penalty` and the start `theta` are (d, L). Finished columns drop out."""

    def objective(eta: Tensor, theta: Tensor, penalty: Tensor) -> Tensor:
        return loss_of(eta, y, link).sum(dim=0) + (penalty * theta.square()).sum(dim=0) / 2

    scale = y.sum().clamp(min=1)
    solution, active = theta.clone(), torch.arange(theta.shape[1], device=theta.device)
    eta = design.times(theta)
    value = objective(eta, theta, penalty)
    for _ in range(_MOST_NEWTON_STEPS):
        mean = mean_of(eta, link)
        weight = weight_of(mean, link).float().clamp_(min=1e-14)
        descent = design.transposed_times(y - mean) - penalty * theta
        step = _conjugate_gradients(design.rough, weight, penalty, descent)
        gain, move = (step * descent).sum(dim=0), design.times(step)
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
            solution[:, active] = theta
            if not len(going):
                return solution
            active, value = active[going], value[going]
            theta, eta, penalty = theta[:, going], eta[:, going], penalty[:, going]
    raise FloatingPointError("The last layer did not converge.")


def _conjugate_gradients(design: Design, weight: Tensor, penalty: Tensor, right: Tensor) -> Tensor:
    """Roughly solves (DᵀWD + penalty) x = `right`, for each column with its own weights."""
    diagonal = design.sizes * weight.mean(dim=0) + penalty
    solution, active = torch.zeros_like(right), torch.arange(right.shape[1], device=right.device)
    found, residual, direction = solution.clone(), right, right / diagonal
    size = (residual * direction).sum(dim=0)
    goal, tiny = _RESIDUAL_OF_A_STEP * size, torch.finfo(torch.float64).tiny
    for _ in range(_MOST_GRADIENT_STEPS):
        curved = design.transposed_times(design.times(direction.float()).mul_(weight))
        curved = curved.addcmul(penalty, direction)
        curvature = (direction * curved).sum(dim=0)
        length = torch.where(curvature > 0, size / curvature, 0)
        found, residual = found.addcmul_(length, direction), residual - length * curved
        scaled = residual / diagonal
        size, before = (residual * scaled).sum(dim=0), size
        direction = scaled.addcmul_(size / before.clamp(min=tiny), direction)
        going = torch.nonzero(size > goal)[:, 0]
        if not len(going):
            break
        # Dropping columns copies the rest, so it waits until a quarter are done.
        if len(going) <= 0.75 * len(active):
            solution[:, active] = found
            active, size, goal = active[going], size[going], goal[going]
            found, residual, direction, diagonal, penalty, weight = (
                each[:, going] for each in (found, residual, direction, diagonal, penalty, weight)
            )
    solution[:, active] = found
    return solution
