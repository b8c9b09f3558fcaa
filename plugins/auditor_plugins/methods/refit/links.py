"""The link functions g and their losses in torch, for the solver, which imports no other code."""

from typing import Literal

import torch
from torch import Tensor

Link = Literal["identity", "logit", "log"]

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
