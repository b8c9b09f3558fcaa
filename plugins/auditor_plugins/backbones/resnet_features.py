"""A ResNet's features of scans, frozen or fine-tuned. This module imports torch."""

import hashlib
import math
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.torch
import torch
from joblib import Memory
from torch import Tensor, nn
from torch.nn import functional

from auditor.api import (
    Context,
    Dataset,
    Encoder,
    FeatureMap,
    FileDigest,
    Floats,
    InputError,
    Ints,
    ModelState,
    RowArrays,
    Rows,
    format_names,
)
from auditor.api.stats import margin_width
from auditor.api.voxel_grid import CoarseGrid
from auditor.neural.devices import CPU, BatchSize, choose_device
from auditor.neural.objective import Objective
from auditor.neural.resnet import ResNet
from auditor.neural.schedule import Schedule
from auditor.neural.training import Reader, in_batches, train_network

# ImageNet's, for red, green and blue.
_MEAN, _SD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_BRIGHTEST = 0.995
_MIDDLE = 0.6
_SCANS_IN_A_BATCH = 4
_MOST_CACHED_BYTES = 10**9
_NAME = re.compile(
    r"(layer[1-4]\.\d+\.)?(conv[123]|bn[123]|downsample\.[01])\.(weight|bias|running_(mean|var))"
)
_UNUSED = re.compile(r"(fc|head|classifier|conv_seg)\..*|.*\.num_batches_tracked")


@dataclass(frozen=True)
class Views:
    """How a scan of `shape` is shown to a network. Each of its channels is shown on its own."""

    shape: tuple[int, ...]
    slices: int
    size: int

    def reader(self, rows: Rows, network: ResNet) -> Reader:
        """From positions in `rows` to images (b, views, channels, *sides)."""
        scans = CoarseGrid(self.shape, 1).check(rows.arrays)
        show = self._volumes if network.takes_volumes else self._slices
        return lambda chosen: (show(scans.channels_first(scans.read(chosen)), network.channels),)

    def _volumes(self, scans: Floats, channels: int) -> Floats:
        mean, spread = (each(scans, (2, 3, 4), keepdims=True) for each in (np.mean, np.std))
        scans = (scans - mean) / np.where(spread > 0, spread, 1)
        if scans.shape[1] == channels:
            return np.asarray(scans[:, None])
        return np.asarray(scans[:, :, None].repeat(channels, axis=2))

    def _slices(self, scans: Floats, channels: int) -> Floats:
        """Evenly spaced in the middle of the grid, on a grey scale from the scan's darkest voxel to
        all but its brightest."""
        scans = scans - scans.min(axis=(2, 3, 4), keepdims=True)
        white, top = np.quantile(scans, [_BRIGHTEST, 1], axis=(2, 3, 4), keepdims=True)
        # A mask may fill less than that share of its voxels.
        white = np.where(white > 0, white, np.where(top > 0, top, 1))
        grey = torch.as_tensor((scans / white).clip(max=1), dtype=torch.float32, device=CPU)
        places = 0.5 + _MIDDLE * ((np.arange(self.slices) + 0.5) / self.slices - 0.5)
        sides, images = scans.shape[2:], []
        for axis in [sides.index(1)] if 1 in sides else range(3):
            planes = grey.movedim(axis + 2, 2)[:, :, np.unique((places * sides[axis]).astype(int))]
            size = self.size, self.size
            images.append(functional.interpolate(planes.flatten(1, 2), size, mode="bilinear"))
        mean, spread = (np.resize(np.array(each, "f4"), (channels, 1, 1)) for each in (_MEAN, _SD))
        return np.asarray((torch.cat(images, dim=1)[:, :, None].numpy() - mean) / spread)


@dataclass(frozen=True)
class ResNetFeatures(FeatureMap):
    """The features of every view side by side, less their `mean` and with a total variance of 1
    once divided by `scale`, and then the encoded covariates."""

    network: ResNet
    views: Views
    encoder: Encoder
    mean: Floats
    scale: float
    cache: tuple[Memory, str] | None = None
    """With the hash of the weights, while those are a file's: every fold and every method then asks
    for the same features."""

    @classmethod
    def fit(
        cls, path: Path, name: str, slices: int, size: int, train: Dataset, context: Context
    ) -> Self:
        assert train.arrays is not None
        weights, digest = _read(path, name, path.stat().st_ctime_ns)
        network, views = (
            ResNet(weights, choose_device(context)),
            Views(train.arrays.shape, slices, size),
        )
        shown = f"{slices} slices across each axis of a scan, at {size} pixels a side"
        if network.takes_volumes:
            shown = (
                "each whole scan, standardised, with a stride of 2 in its stem and last 3 stages"
            )
        context.note(f'The ResNet "{name}" (SHA-256 {digest[:16]}…) was applied to {shown}.')
        memory = Memory(context.cache_folder("features"), verbose=0)
        memory.reduce_size(_MOST_CACHED_BYTES)
        bare = cls(network, views, Encoder.fit(train.x), np.zeros(1), 1.0, (memory, digest))
        return bare._centred(train)

    def tuned(self, stages: int, schedule: Schedule, train: Dataset, context: Context) -> Self:
        """After training the last `stages` under a linear head on the target."""
        network = ResNet(self.network.weights, self._device, stages)
        model = _WithHead(network, self, margin_width(len(train.classes)))
        images, table = self.views.reader(train, network), self.encoder.transform(train.x)

        def read(chosen: Ints) -> tuple[Floats, ...]:
            return table[chosen], *images(chosen)

        train_network(model, read, train, Objective(train.task), schedule, context)
        return replace(self, network=network, cache=None)._centred(train)

    def transform(self, rows: Rows) -> Floats:
        features = (self._features(rows) - self.mean) / self.scale
        return np.hstack([features, self.encoder.transform(rows.x)], dtype=np.float32)

    def state(self) -> ModelState:
        description = {
            "views": asdict(self.views),
            "encoder": self.encoder.model_dump(mode="json"),
            "scale": self.scale,
        }
        weights = {name: each.detach().cpu().numpy() for name, each in self.network.weights.items()}
        return ModelState(description, weights | {"mean": self.mean})

    @classmethod
    def restore(cls, state: ModelState, context: Context) -> Self:
        saved, tensors = state.description, dict(state.tensors)
        mean = tensors.pop("mean")
        weights = {name: torch.tensor(each, device=CPU) for name, each in tensors.items()}
        network = ResNet(weights, choose_device(context))
        return cls(
            network, Views(**saved["views"]), Encoder(**saved["encoder"]), mean, saved["scale"]
        )

    @property
    def _device(self) -> torch.device:
        return self.network.weights["conv1.weight"].device

    def _centred(self, train: Dataset) -> Self:
        features = self._features(train)
        scale = math.sqrt(features.var(axis=0, dtype=float).sum()) or 1.0
        return replace(self, mean=features.mean(axis=0), scale=scale)

    def _features(self, rows: Rows) -> Floats:
        read, batch = self.views.reader(rows, self.network), BatchSize(_SCANS_IN_A_BATCH)

        def of(chosen: Ints) -> Floats:
            apply = partial(_of_views, self.network)
            return in_batches(apply, read, chosen, batch, self._device).cpu().numpy()

        if self.cache is None:
            return of(np.arange(len(rows)))
        assert rows.arrays is not None
        memory, digest = self.cache
        kept, hashes = memory.cache(_kept, ignore=["compute"]), _hashes(rows.arrays)
        network, features = f"{digest} {self.views} {self._device} {torch.__version__}", {}
        # Each job takes the scans in an order of its own, so jobs that run together share the work.
        for at in np.random.default_rng(os.getpid()).permutation(len(rows)):
            features[at] = kept(network, hashes[at], partial(of, np.array([at])))
        return np.concatenate([features[at] for at in sorted(features)])


def _kept(network: str, scan: str, compute: Callable[[], Floats]) -> Floats:
    """The first two name the result in the cache."""
    return compute()


class _WithHead(nn.Module):
    """The head starts at 0, so that no random one pulls the given weights astray at first."""

    def __init__(self, network: ResNet, start: ResNetFeatures, outputs: int) -> None:
        super().__init__()
        device, width = network.weights["conv1.weight"].device, len(start.mean)
        self.network, self.mean = network, torch.tensor(start.mean, device=device)
        # One step size must suit the head too, so its inputs have a mean variance of 1.
        self.scale = start.scale / math.sqrt(width)
        self.head = nn.Linear(width + start.encoder.width, outputs, device=device)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def forward(self, table: Tensor, images: Tensor) -> Tensor:
        features = (_of_views(self.network, images) - self.mean) / self.scale
        scores: Tensor = self.head(torch.cat([features, table], dim=1))
        return scores


def _of_views(network: ResNet, images: Tensor) -> Tensor:
    features: Tensor = network(images.flatten(0, 1))
    return features.reshape(len(images), -1)


def _hashes(scans: RowArrays) -> list[str]:
    volumes = (scan for batch in scans.batches() for scan in batch)
    return [hashlib.sha256(scan.tobytes()).hexdigest() for scan in volumes]


@lru_cache(maxsize=1)
def _read(path: Path, name: str, changed: int) -> tuple[dict[str, Tensor], str]:
    """The trunk's weights, and the file's hash."""
    try:
        tensors = safetensors.torch.load(path.read_bytes())
    except (safetensors.SafetensorError, OSError) as error:
        raise InputError(
            f'The weights of "{name}" are no whole safetensors file: {error}'
        ) from None
    return trunk_weights(tensors, name), FileDigest.of(path).sha256


def trunk_weights(tensors: Mapping[str, Tensor], file: str) -> dict[str, Tensor]:
    """Those before the classifier, without a wrapper's prefix such as "module."."""
    first = min((name for name in tensors if name.endswith("conv1.weight")), key=len, default="")
    prefix = first.removesuffix("conv1.weight")
    named = {name.removeprefix(prefix): each for name, each in tensors.items()}
    weights = {name: each.float() for name, each in named.items() if not _UNUSED.fullmatch(name)}
    problem = f'"{file}" does not hold a plain ResNet of 2 or 3 dimensions, as timm names them'
    if strange := [name for name in weights if not _NAME.fullmatch(name)]:
        raise InputError(
            f"{problem}: it has {format_names(strange, most=3)}. Export any other network to ONNX."
        )
    try:
        stem = weights["conv1.weight"]
        ResNet(weights, stem.device)(stem.new_zeros(1, stem.shape[1], *[8] * (stem.ndim - 2)))
    except (KeyError, IndexError, RuntimeError) as error:
        raise InputError(f"{problem}: its layers do not fit together ({error}).") from None
    return weights
