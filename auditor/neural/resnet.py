"""A ResNet that is built from its weights alone.

After He, Zhang, Ren and Sun, "Deep Residual Learning for Image Recognition", with the names and
strides of torchvision and timm. Neither is needed for these few lines.
"""

from collections.abc import Mapping
from itertools import count

import torch
from torch import Tensor, nn
from torch.nn import functional

STAGES = 5
"""The stem, and `layer1` to `layer4`."""


class ResNet(nn.Module):
    """Its last `tuned` stages learn. Batch normalisation keeps the statistics that it was given,
    so a scan's features do not depend on its batch."""

    def __init__(self, weights: Mapping[str, Tensor], device: torch.device, tuned: int = 0) -> None:
        super().__init__()
        self.weights = {name: each.to(device) for name, each in weights.items()}
        self.learning = nn.ParameterList()
        for name, each in self.weights.items():
            stage = int(name[5]) if name.startswith("layer") else 0
            if stage >= STAGES - tuned and "running" not in name:
                self.weights[name] = nn.Parameter(each.clone())
                self.learning.append(self.weights[name])
        stem = weights["conv1.weight"]
        self.channels, self.takes_volumes = stem.shape[1], stem.ndim == 5

    def forward(self, images: Tensor) -> Tensor:
        """(b, channels, *sides) to (b, features): the last stage's maps, averaged."""
        pool = functional.max_pool3d if self.takes_volumes else functional.max_pool2d
        maps = pool(self._convolved(images, "conv1", "bn1", 2).relu(), 3, 2, 1)
        for stage in range(1, STAGES):
            for block in count():
                if f"layer{stage}.{block}.conv1.weight" not in self.weights:
                    break
                maps = self._block(maps, f"layer{stage}.{block}.", 2 if stage > 1 > block else 1)
        features: Tensor = maps.flatten(2).mean(dim=2)
        return features

    def _block(self, given: Tensor, name: str, stride: int) -> Tensor:
        # A bottleneck has three convolutions, and strides in the second.
        strides = (1, stride, 1) if f"{name}conv3.weight" in self.weights else (stride, 1)
        maps = given
        for at, step in enumerate(strides, 1):
            maps = maps.relu() if at > 1 else maps
            maps = self._convolved(maps, f"{name}conv{at}", f"{name}bn{at}", step)
        if f"{name}downsample.0.weight" in self.weights:
            given = self._convolved(given, f"{name}downsample.0", f"{name}downsample.1", stride)
        return (maps + given).relu()

    def _convolved(self, maps: Tensor, layer: str, norm: str, stride: int) -> Tensor:
        kernel, bias = self.weights[f"{layer}.weight"], self.weights.get(f"{layer}.bias")
        convolve = functional.conv3d if self.takes_volumes else functional.conv2d
        padding, groups = [side // 2 for side in kernel.shape[2:]], maps.shape[1] // kernel.shape[1]
        maps = convolve(maps, kernel, bias, stride, padding, groups=groups)
        parts = ("running_mean", "running_var", "weight", "bias")
        mean, variance, scale, shift = (self.weights[f"{norm}.{part}"] for part in parts)
        return functional.batch_norm(maps, mean, variance, scale, shift)
