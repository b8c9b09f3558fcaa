"""AdamW, on all of a network's weights as one vector.

torch's optimisers import its compiler, which takes longer than training a small network does, and
they treat each layer by itself.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

_MOMENTUM, _MOMENTUM_OF_SQUARES, _EPSILON = 0.9, 0.999, 1e-8
_LARGEST_GRADIENT = 5.0


class AdamW:
    """From now on the network's parameters are views of `weights`."""

    def __init__(self, network: nn.Module, weight_decay: float) -> None:
        self._parameters, self._decay, self._steps = list(network.parameters()), weight_decay, 0
        self.weights = _joined(self._parameters).detach()
        nn.utils.vector_to_parameters(self.weights, self._parameters)
        self._mean, self._squares = torch.zeros_like(self.weights), torch.zeros_like(self.weights)
        # Where a GradScaler looks for gradients.
        self.param_groups = [{"params": [self.weights]}]

    def differentiate(self, loss: Tensor) -> None:
        self.weights.grad = _joined(torch.autograd.grad(loss, self._parameters))

    def step(self, rate: float) -> None:
        """A gradient that is too long is shortened first."""
        gradient = self.weights.grad
        assert gradient is not None
        gradient /= (torch.linalg.vector_norm(gradient) / _LARGEST_GRADIENT).clamp(min=1)
        self._steps += 1
        self._mean.lerp_(gradient, 1 - _MOMENTUM)
        self._squares.lerp_(gradient.square(), 1 - _MOMENTUM_OF_SQUARES)
        # Both averages start from 0, and are corrected for that.
        root = math.sqrt(1 - _MOMENTUM_OF_SQUARES**self._steps)
        length = rate * root / (1 - _MOMENTUM**self._steps)
        self.weights.mul_(1 - rate * self._decay)
        self.weights.addcdiv_(self._mean, self._squares.sqrt().add_(_EPSILON * root), value=-length)


def _joined(tensors: Sequence[Tensor]) -> Tensor:
    return torch.cat([tensor.flatten() for tensor in tensors])
