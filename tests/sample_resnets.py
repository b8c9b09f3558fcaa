"""A tiny ResNet of torch's own layers, with timm's names."""

import torch
from torch import nn


class Block(nn.Module):
    def __init__(self, conv, norm, before, after, stride, bottleneck):
        super().__init__()
        shapes = [(before, after, 3, stride, 1), (after, after, 3, 1, 1)]
        if bottleneck:
            shapes = [(before, 4, 1), (4, 4, 3, stride, 1), (4, after, 1)]
        self.path = []
        for at, shape in enumerate(shapes, 1):
            self.add_module(f"conv{at}", layer := conv(*shape, bias=False))
            self.add_module(f"bn{at}", scaling := norm(shape[1]))
            self.path += [layer, scaling, torch.relu]
        changes = stride > 1 or before != after
        shortcut = [conv(before, after, 1, stride, bias=False), norm(after)] if changes else []
        self.downsample = nn.Sequential(*shortcut)

    def forward(self, x):
        shortcut = self.downsample(x)
        for step in self.path[:-1]:
            x = step(x)
        return torch.relu(x + shortcut)


class PlainResNet(nn.Module):
    def __init__(self, dimensions=2, bottleneck=False):
        super().__init__()
        torch.manual_seed(0)
        kinds = ("Conv", "BatchNorm", "MaxPool")
        conv, norm, pool = (getattr(nn, f"{kind}{dimensions}d") for kind in kinds)
        self.conv1 = conv(3 if dimensions == 2 else 1, 8, 7, 2, 3, bias=False)
        self.bn1, self.pool, self.fc = norm(8), pool(3, 2, 1), nn.Linear(16, 5)
        sizes = [(8, 8, 1), (8, 8, 1)], [(8, 12, 2), (12, 12, 1)], [(12, 16, 2)], [(16, 16, 2)]
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(*(Block(conv, norm, *size, bottleneck) for size in stage))
            for stage in sizes
        )
        for each in self.eval().modules():
            if isinstance(each, conv):
                nn.init.kaiming_normal_(each.weight)
            if isinstance(each, norm):
                for values in (each.weight.data, each.running_var):
                    values.uniform_(0.7, 1.4)
                for values in (each.bias.data, each.running_mean):
                    values.normal_(0, 0.1)

    def forward(self, x):
        x = self.pool(torch.relu(self.bn1(self.conv1(x))))
        return self.layer4(self.layer3(self.layer2(self.layer1(x)))).flatten(2).mean(2)
