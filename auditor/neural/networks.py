"""Networks: a trunk that gives features, and one linear head on those."""

import math
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn

from auditor.neural.devices import CPU, seeded

_CHANNELS = (8, 16, 32)
_LARGEST_FINAL_SIDE = 4
# Over all layers: 27 weights × the channels in and out, for every 8th, 64th and 512th voxel.
_MULTIPLICATIONS_PER_VOXEL = 100


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """All that is needed to build a network again."""

    columns: int
    """Encoded covariates."""
    volume: tuple[int, ...] = ()
    """The shape of a scan, with any channels last; empty for a table."""
    hidden: tuple[int, ...]
    """Widths of the dense layers, the last of which gives the features."""
    outputs: int
    direct: bool = True
    """Whether the covariates also reach the head directly, and so count as features."""

    @property
    def numbers_in_a_row(self) -> int:
        """Of its inputs and dense layers."""
        return self.columns + sum(self.hidden) + math.prod(self.volume)

    @property
    def multiplications_in_a_row(self) -> int:
        """Roughly."""
        dense = sum(map(math.prod, pairwise((self.columns, *self.hidden))))
        return dense + (_MULTIPLICATIONS_PER_VOXEL * math.prod(self.volume) if self.volume else 0)


class Network(nn.Module):
    """A perceptron on the covariates or, given scans, a convolutional network on those.

    The covariates may also reach the head directly, so that a linear effect is not learned twice.
    There is no batch normalisation: a row's features do not depend on its batch.
    """

    def __init__(self, architecture: Architecture, seed: int) -> None:
        super().__init__()
        self.architecture = architecture
        # Weights are drawn on the CPU, so that a seed gives the same start on every device.
        with CPU, seeded(seed):
            layers: list[nn.Module] = []
            width = architecture.columns
            if architecture.volume:
                layers, width = _convolutions(architecture.volume)
            self.trunk = nn.Sequential(*layers, *perceptron(width, *architecture.hidden))
            direct = architecture.columns if architecture.direct else 0
            self.head = nn.Linear(architecture.hidden[-1] + direct, architecture.outputs)

    def features(self, table: Tensor, scans: Tensor | None = None) -> Tensor:
        """(b, columns) and (b, *volume) to (b, hidden[-1]), and then any direct columns."""
        hidden: Tensor = self.trunk(table if scans is None else scans)
        return torch.cat([hidden, table], dim=1) if self.architecture.direct else hidden

    def forward(self, table: Tensor, scans: Tensor | None = None) -> Tensor:
        """(b, outputs) scores on the link scale."""
        scores: Tensor = self.head(self.features(table, scans))
        return scores


def perceptron(*widths: int) -> nn.Sequential:
    """Dense layers from the first width to the last, each followed by a SiLU."""
    return nn.Sequential(
        *(layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.SiLU()))
    )


class _ChannelsFirst(nn.Module):
    """(b, voxels × channels), with the channels last, to (b, channels, *sides)."""

    def __init__(self, sides: list[int]) -> None:
        super().__init__()
        self.sides = sides

    def forward(self, flat: Tensor) -> Tensor:
        return flat.reshape(len(flat), *self.sides, -1).movedim(-1, 1)


def _convolutions(volume: tuple[int, ...]) -> tuple[list[nn.Module], int]:
    """Layers that halve each side until all are small, and the width of their flat output.

    Axes of length 1 are dropped, so a single slice gets 2D convolutions.
    """
    sides = [side for side in volume[:3] if side > 1] or [1]
    convolution = (nn.Conv1d, nn.Conv2d, nn.Conv3d)[len(sides) - 1]
    layers: list[nn.Module] = [nn.Flatten(), _ChannelsFirst(sides)]
    channels, depth = math.prod(volume[3:]), 0
    while max(sides) > _LARGEST_FINAL_SIDE:
        wider = _CHANNELS[min(depth, len(_CHANNELS) - 1)]
        layer = convolution(channels, wider, kernel_size=3, stride=2, padding=1)
        nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
        layers += [layer, nn.SiLU()]
        channels, depth, sides = wider, depth + 1, [math.ceil(side / 2) for side in sides]
    return [*layers, nn.Flatten()], channels * math.prod(sides)
