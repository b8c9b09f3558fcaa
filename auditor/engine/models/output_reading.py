"""How the numbers that a user's model gives become predictions, once that has been worked out."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from auditor.api import Floats, InputError, Option, OutputKind, Record

SCALES = ("probability", "percent", "logit", "score")
TOPS: dict[OutputKind, float] = {"probability": 1.0, "percent": 100.0}


class OutputReading(Record):
    """A saved remedy keeps it, so that new rows are read as the audited ones were."""

    kind: OutputKind | None = None
    meanings: tuple[float, ...] | tuple[tuple[float, ...], ...] = ()
    """For each output, the prediction that it stands for. Empty for a plain number."""
    takes_largest: bool = False
    """Whether the largest output decides alone. Otherwise the outputs weight their meanings."""

    @classmethod
    def of(cls, kind: OutputKind, meanings: NDArray[Any], takes_largest: bool = False) -> Self:
        return cls(kind=kind, meanings=meanings.astype(float).tolist(), takes_largest=takes_largest)

    def apply(self, name: str, outputs: NDArray[Any]) -> Floats:
        """`outputs` is (rows,) or (rows, outputs). A blank gives NaN."""
        values = as_numbers(name, outputs)
        if not self.meanings:
            return _converted(name, values, self.kind)
        table = outputs_by_class(name, values, self.kind)
        if self.takes_largest:
            blank = np.isnan(table).any(axis=1)
            table = one_hot(np.where(blank, -1, table.argmax(axis=1)), table.shape[1])
        return np.asarray(table @ np.array(self.meanings))


def outputs_by_class(name: str, values: Floats, kind: OutputKind | None) -> Floats:
    """(rows, outputs) probabilities or scores. A single value speaks for the second of two."""
    values = _converted(name, values, kind)
    if values.ndim == 2:
        return values
    return np.column_stack([-values if kind == "score" else 1 - values, values])


def as_numbers(name: str, values: NDArray[Any]) -> Floats:
    try:
        numbers = values.astype(float)
    except (TypeError, ValueError):
        raise InputError(
            f'The model "{name}" gives text, and numbers are needed. Check the target and --task.'
        ) from None
    return np.where(np.isfinite(numbers), numbers, np.nan)


def one_hot(codes: NDArray[Any], width: int) -> Floats:
    """A code of -1 gives a blank row."""
    return np.asarray(np.vstack([np.eye(width), np.full(width, np.nan)])[codes])


def within(values: Floats, top: float) -> bool:
    """From 0 to `top`, but for the rounding of single precision."""
    return not (np.abs(values / top - 0.5) > 0.5 + 1e-6).any()


def _converted(name: str, values: Floats, kind: OutputKind | None) -> Floats:
    """Logits and percentages as probabilities, and anything else as it is."""
    from scipy.special import expit, softmax

    if kind == "logit":
        return np.asarray(softmax(values, axis=1) if values.ndim == 2 else expit(values))
    if kind is None or kind not in TOPS:
        return values
    if not within(values, TOPS[kind]):
        raise InputError(
            f'"{name}" is said to hold the scale {kind}, but has values outside 0 to '
            f"{TOPS[kind]:.0f}.",
            Option("scale", SCALES, about=name),
        )
    chances = (values / TOPS[kind]).clip(0, 1)
    if values.ndim == 1:
        return chances
    total = chances.sum(axis=1, keepdims=True)
    return np.asarray(chances / np.where(total > 0, total, np.nan))
