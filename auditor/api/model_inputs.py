"""The data as it is offered to a model that the user already has, and what that model gives."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from auditor.api.arrays import Floats, RowArrays
from auditor.api.networks import HiddenLayer, ScanPreparation
from auditor.api.roles import OutputKind


@dataclass(frozen=True)
class ModelInputs:
    """Every column is on offer, whatever its role: a model may use a confounder or the site."""

    rows: int
    columns: tuple[str, ...]
    order: tuple[str, ...]
    """The covariates, in the order to give them to a model that does not name its inputs."""
    numbers: Callable[[str], Floats]
    """A column as numbers, with NaN for missing. Raises `InputError` if it holds none."""
    text: Callable[[str], pd.Series]
    """A column's cells as they were written."""
    arrays: RowArrays | None = None
    preparation: ScanPreparation = field(default_factory=ScanPreparation)
    """What the user says a network needs done to `arrays`."""
    layer: str | None = None
    """The layer whose features the user asks for. By default, a network's last hidden one."""
    survival: bool = False
    """Whether the target is a censored time. The output should then rise with the risk."""


@dataclass(frozen=True)
class ModelOutput:
    """A model's output, with all that the model itself says about it."""

    values: NDArray[Any]
    """(rows,) values, scores or labels, or (rows, classes) probabilities or logits."""
    classes: tuple[str, ...] = ()
    """The model's own names for its classes, in order. A single value speaks for the second."""
    scale: OutputKind | None = None
    by_position: bool = False
    """Whether the model names no inputs, and was given `ModelInputs.order`."""
    notes: tuple[str, ...] = ()
    """What was assumed, for the report."""
    layer: HiddenLayer | None = None
    """Of a network, for the same rows."""

    @staticmethod
    def of(output: "NDArray[Any] | ModelOutput") -> "ModelOutput":
        """A plain array is an output about which nothing is said."""
        return output if isinstance(output, ModelOutput) else ModelOutput(np.asarray(output))
