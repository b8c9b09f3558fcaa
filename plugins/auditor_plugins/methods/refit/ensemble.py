"""Cross-fitting: each backbone is trained on some rows, and its last layer on the others.

The members' features stand side by side, so that the average of their linear predictors is one
readout of them all.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Self, cast

import numpy as np

from auditor.api import (
    Context,
    Dataset,
    FeatureMap,
    Floats,
    Ints,
    Mask,
    ModelState,
    Rows,
    assign_folds,
)
from auditor.api.stats import design_effect, effective_units, weights_at
from auditor.neural.backbone_choice import choose_backbone
from auditor.neural.placement import may_use_gpu
from auditor_plugins.shared.last_layer.layer import ENOUGH_VALIDATION_ROWS, LayerRows, Readout

if TYPE_CHECKING:
    import torch

Scheme = Literal["cross-fit", "split", "same-sample"]

_VALIDATION_FOLDS = 5


@dataclass(frozen=True)
class Ensemble:
    backbone: str
    members: tuple[FeatureMap, ...]
    widths: tuple[int, ...]

    def transform(self, rows: Rows) -> Floats:
        return np.hstack([member.transform(rows) for member in self.members])

    def gradient(self, rows: Rows, readout: Readout) -> Floats | None:
        """(outputs, *shape of a scan). None unless the members give gradients."""
        parts = [
            [member.gradient(rows, column) for column in weights.T]
            for member, weights in self._with_weights(readout)
        ]
        return None if parts[0][0] is None else np.asarray(parts, np.float32).sum(axis=0)

    def state(self, readout: Readout) -> ModelState:
        """What is needed to compute this one readout."""
        members, tensors = [], {"offset": readout.offset}
        for number, (member, weights) in enumerate(self._with_weights(readout)):
            member, weights = member.narrowed(weights)
            state = member.state()
            members.append(state.description)
            tensors[f"weights.{number}"] = weights
            tensors |= {f"member.{number}.{name}": value for name, value in state.tensors.items()}
        tensors = {name: np.ascontiguousarray(value) for name, value in tensors.items()}
        return ModelState({"backbone": self.backbone, "members": members}, tensors)

    @classmethod
    def restore(cls, state: ModelState, context: Context) -> tuple[Self, Readout]:
        backbone = context.backbone(state.description["backbone"])
        members, weights = [], []
        for number, description in enumerate(state.description["members"]):
            prefix = f"member.{number}."
            own = {k.removeprefix(prefix): v for k, v in state.tensors.items() if prefix in k}
            members.append(backbone.restore(ModelState(description, own), context))
            weights.append(state.tensors[f"weights.{number}"])
        ensemble = cls(backbone.id, tuple(members), tuple(map(len, weights)))
        return ensemble, Readout(np.vstack(weights), state.tensors["offset"])

    def _with_weights(self, readout: Readout) -> Iterator[tuple[FeatureMap, Floats]]:
        weights = np.split(readout.weights, np.cumsum(self.widths)[:-1])
        return zip(self.members, weights, strict=True)


@dataclass(frozen=True)
class CrossFit:
    """An ensemble with its `features` (n, Σq) of the training rows.

    Member k's last layer is fitted where `fold` is k. With a split, the other fold has no member.
    """

    ensemble: Ensemble
    features: Floats
    fold: Ints
    unit: Ints
    context: Context
    row_weights: Floats | None = None

    @classmethod
    def of(
        cls, train: Dataset, backbone_id: str, scheme: Scheme, folds: int, context: Context
    ) -> Self:
        backbone = choose_backbone(backbone_id, train, context)
        if scheme != "cross-fit" and not backbone.learns_from_target:
            context.note(
                f'The scheme "{scheme}" changes nothing here: the backbone "{backbone.id}" does '
                "not learn from the target, so all rows serve it and the last layer."
            )
        if backbone.learns_from_target and scheme != "same-sample":
            fold = assign_folds(train.unit, folds, context.seed, train.task.strata(train.y))
            count = 1 if scheme == "split" else fold.max() + 1
            members = tuple(
                backbone.fit(train.take(fold != k), cast(Context, _Stage(context, k, count)))
                for k in range(count)
            )
        else:
            fold, members = np.zeros(len(train), dtype=int), (backbone.fit(train, context),)
        features = [member.transform(train) for member in members]
        ensemble = Ensemble(backbone.id, members, tuple(part.shape[1] for part in features))
        side_by_side = np.hstack(features)
        if not np.isfinite(side_by_side).all():
            raise FloatingPointError(f'The backbone "{backbone.id}" gave NaN or infinite features.')
        return cls(ensemble, side_by_side, fold, train.unit, context, train.weight)

    def layers(self, usable: Mask | bool = True) -> Iterator[tuple[Ints, LayerRows]]:
        """For each member, its `usable` training rows: their positions and their features."""
        parts = np.split(self.features, np.cumsum(self.ensemble.widths)[:-1], axis=1)
        for number, features in enumerate(parts):
            rows = np.flatnonzero((self.fold == number) & usable)
            weights = weights_at(self.row_weights, rows)
            yield rows, layer_rows(features[rows], self.unit[rows], weights, self.context)

    def centred(self, readout: Readout) -> Readout:
        """With a mean of 0 over all training rows."""
        if self.row_weights is None:
            mean = self.features.mean(axis=0, dtype=float)
        else:
            mean = self.row_weights @ self.features / self.row_weights.sum()
        return Readout(readout.weights, -mean @ readout.weights)


def layer_rows(features: Floats, unit: Ints, weights: Floats | None, context: Context) -> LayerRows:
    """With folds of whole subjects, and on a GPU if there is one and they are worth it."""

    def folds(strata: Ints | None) -> list[Ints]:
        fold = assign_folds(unit, _VALIDATION_FOLDS, context.seed, strata)
        if not fold.any():
            # With a single subject there is nothing to hold out.
            return [fold[:0]]
        # With many rows, fewer folds are enough. Rows of the commonest class say little.
        counted = None if strata is None else 2.0 * (strata != np.bincount(strata).argmax())
        sizes = np.bincount(fold, counted)
        needed = sizes.cumsum() - sizes < ENOUGH_VALIDATION_ROWS * design_effect(weights)
        return [np.flatnonzero(fold == number) for number in np.flatnonzero(needed)]

    device = _gpu(context, features.size)
    return LayerRows(features, effective_units(unit, weights), folds, weights, device, context.note)


def _gpu(context: Context, numbers: int) -> "torch.device | None":
    if not may_use_gpu(context, numbers, float64=True):
        return None
    from auditor.neural.devices import CPU, choose_device

    device = choose_device(context, numbers, float64=True)
    return None if device == CPU else device


def average(readouts: Sequence[Readout]) -> Readout:
    """One readout of the ensemble, from one of each member."""
    weights = np.vstack([readout.weights for readout in readouts]) / len(readouts)
    return Readout(weights, np.mean([readout.offset for readout in readouts], axis=0))


class _Stage:
    """A context whose progress is that of one of several equal stages of the job."""

    def __init__(self, context: Context, stage: int, stages: int) -> None:
        self._context, self._stage, self._stages = context, stage, stages

    def progress(self, fraction: float) -> None:
        self._context.progress((self._stage + fraction) / self._stages)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)
