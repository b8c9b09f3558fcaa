"""The trunk of NODE: layers of differentiable oblivious trees. This module imports torch."""

import torch
from torch import Tensor, nn

_NEWTON_STEPS = 8
# Adam moves each parameter at one pace, and a choice needs its logits about 2 apart to be sparse.
_CHOICE_GAIN = 5.0


def entmax(logits: Tensor) -> Tensor:
    """1.5-entmax along the last axis: [logits/2 − τ]₊², with the τ that makes each row sum to 1.

    The root of that sum is convex in τ, so Newton's method climbs to τ from below. Its last step
    is differentiated, which gives τ's exact gradient.
    """
    halves = logits / 2
    threshold = halves.detach().amax(dim=-1, keepdim=True) - 1
    for step in range(_NEWTON_STEPS, 0, -1):
        excess = ((halves if step == 1 else halves.detach()) - threshold).relu()
        length = torch.linalg.vector_norm(excess, dim=-1, keepdim=True)
        slope = (excess.sum(dim=-1, keepdim=True) / length).detach()
        threshold = threshold + (length - 1) / slope
    return (halves - threshold).relu() ** 2


def entmoid(logits: Tensor) -> Tensor:
    """The first of `entmax` of (logit, 0), in closed form. It is exactly 0 or 1 beyond ±2."""
    half = (logits / 2).clamp(-1, 1)
    return 0.5 + half * (0.5 - half**2 / 4).sqrt()


class Trees(nn.Module):
    """(b, inputs) to (b, trees). All nodes at one depth of a tree make the same split."""

    def __init__(self, sample: Tensor, trees: int, depth: int) -> None:
        """Thresholds start at random rows of the `sample`, and scales so that most of its rows
        fall on the slope of each split, where there is a gradient."""
        super().__init__()
        self.shape = depth, trees
        self.logits = nn.Parameter(torch.rand(depth * trees, sample.shape[1]) / _CHOICE_GAIN)
        self.leaves = nn.Parameter(torch.randn(2**depth, 1, trees))
        values = sample @ self.choices().detach().T
        thresholds = values.gather(0, torch.randint(len(sample), (1, depth * trees)))[0]
        self.thresholds = nn.Parameter(thresholds)
        self.log_scales = nn.Parameter((2 * values.std(dim=0, correction=0) + 1e-3).log())

    def choices(self) -> Tensor:
        """(splits, inputs): each split's weights on the inputs, most of which become 0."""
        return entmax(_CHOICE_GAIN * self.logits)

    def forward(self, table: Tensor) -> Tensor:
        margins = (table @ self.choices().T - self.thresholds) / self.log_scales.exp()
        values: Tensor = self.leaves
        # Each split averages the two halves of the leaves that are left.
        for right in entmoid(margins.float()).reshape(-1, *self.shape).unbind(dim=1):
            lower, upper = values.chunk(2)
            values = lower + right * (upper - lower)
        return values[0]


class Ensemble(nn.Module):
    """Every tree's output. Each layer reads the inputs and all earlier layers."""

    def __init__(self, sample: Tensor, layers: int, trees: int, depth: int) -> None:
        super().__init__()
        self.inputs, self.layers = sample.shape[1], nn.ModuleList()
        for _ in range(layers):
            self.layers.append(Trees(sample, trees, depth))
            sample = torch.cat([sample, self.layers[-1](sample).detach()], dim=1)

    def forward(self, table: Tensor) -> Tensor:
        for layer in self.layers:
            table = torch.cat([table, layer(table)], dim=1)
        return table[:, self.inputs :]
