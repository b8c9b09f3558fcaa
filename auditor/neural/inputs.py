"""From rows to the table of numbers that a method's network reads."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from torch import Tensor

from auditor.api import Context, Dataset, Encoder, FeatureMap, Floats, LevelCoding, Rows
from auditor.neural.backbone_choice import AUTOMATIC, choose_backbone


@dataclass(frozen=True)
class Layout:
    """What a trunk is given: `numbers` scaled numbers, at least one, and then a code for each
    category. Only a method with `reads_levels` gets codes."""

    numbers: int
    levels: tuple[int, ...]
    """How many codes each category has. 0 is a rare or unseen level, and the last a missing one."""
    sample: Tensor
    """(rows, columns): up to 1,024 training rows in a random order, on the CPU."""

    @property
    def columns(self) -> int:
        return self.numbers + len(self.levels)

    def split(self, table: Tensor) -> tuple[Tensor, Tensor]:
        """(b, numbers) floats, and (b, categories) whole numbers."""
        return table[:, : self.numbers], table[:, self.numbers :].long()


@dataclass(frozen=True)
class Inputs:
    """(The backbone's features − `centre`) × `scale`, both (q,), and then the `categories`."""

    backbone: FeatureMap
    centre: Floats
    scale: Floats
    categories: tuple[LevelCoding, ...]

    @classmethod
    def fit(
        cls, train: Dataset, backbone_id: str, reads_levels: bool, context: Context
    ) -> tuple[Self, Floats]:
        """With the table of the training rows."""
        categories: tuple[LevelCoding, ...] = ()
        if backbone_id == AUTOMATIC and train.arrays is None:
            if reads_levels:
                codings = Encoder.fit(train.x.select_dtypes("category")).codings
                categories = tuple(c for c in codings if isinstance(c, LevelCoding) and c.width)
            numbers = train.x.drop(columns=[each.column for each in categories])
            backbone = context.backbone("identity").fit(replace(train, x=numbers), context)
        else:
            backbone = choose_backbone(backbone_id, train, context).fit(train, context)
        features = _features(backbone, train)
        centre = features.mean(axis=0, dtype=float).astype(np.float32)
        # One scale for all: a backbone's small features, such as late components, stay small.
        scale = np.full_like(centre, 1 / (features.std(axis=0, dtype=float).max() or 1))
        fitted = cls(backbone, centre, scale, categories)
        return fitted, fitted._table(features, train)

    @property
    def levels(self) -> tuple[int, ...]:
        return tuple(each.width + 1 for each in self.categories)

    def table(self, rows: Rows) -> Floats:
        """(n, columns), as float32."""
        return self._table(_features(self.backbone, rows), rows)

    def _table(self, features: Floats, rows: Rows) -> Floats:
        numbers = (features - self.centre) * self.scale
        codes = [
            np.where(values.isna() & each.flag_missing, each.width, each.codes(values) + 1)
            for each in self.categories
            for values in [rows.x[each.column]]
        ]
        return np.hstack([numbers, np.transpose(codes)], dtype=np.float32) if codes else numbers


def _features(backbone: FeatureMap, rows: Rows) -> Floats:
    """As float32, and a column of zeros if there are none."""
    features = backbone.transform(rows).astype(np.float32, copy=False)
    if not np.isfinite(features).all():
        raise FloatingPointError("The backbone gave NaN or infinite features.")
    return features if features.shape[1] else np.zeros((len(rows), 1), dtype=np.float32)
