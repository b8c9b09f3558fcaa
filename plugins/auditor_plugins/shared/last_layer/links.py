"""Link functions and their losses. Margins and targets are (..., outputs, n)."""

from typing import Literal

from auditor_plugins.shared.last_layer.arrays import Array, namespace

Link = Literal["identity", "logit", "log", "softmax", "cumulative"]

_LARGEST_EXPONENT = 50.0


def link_of(mean: Array, link: Link) -> Array:
    """g, kept finite at the ends of its range."""
    if link == "identity":
        return mean
    xp = namespace(mean)
    logs = xp.log(mean.clip(min=1e-9))
    if link == "softmax":
        return logs - logs.mean(-2, keepdims=True)
    return logs if link == "log" else logs - xp.log((1 - mean).clip(min=1e-9))


def weight_of(mean: Array, link: Link) -> Array:
    """dμ/dη, which for these links is also the variance function."""
    if link == "identity":
        return namespace(mean).ones_like(mean)
    return mean if link == "log" else mean * (1 - mean)


def means_and_losses(margins: Array, y: Array, link: Link) -> tuple[Array, Array]:
    """The inverse link, and each row's and output's part of half the deviance."""
    xp = namespace(margins)
    if link == "identity":
        return margins, (y - margins) ** 2 / 2
    if link == "softmax":
        shifted = margins - xp.amax(margins, -2, keepdims=True)
        powers = xp.exp(shifted)
        total = powers.sum(-2, keepdims=True)
        return powers / total, y * (xp.log(total) - shifted)
    capped = margins.clip(max=_LARGEST_EXPONENT)
    powers = xp.exp(capped)
    # Beyond the cap, both losses go on in a straight line.
    if link == "log":
        own = y * xp.log(y + (y == 0)) - y
        return powers, powers * (margins - capped + 1) - y * margins + own
    total = powers + 1
    powers /= total
    losses = margins * (1 - y)
    losses -= capped
    losses += xp.log(total)
    return powers, losses
