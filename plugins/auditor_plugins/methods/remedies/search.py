"""Random search over a method's settings, judged on held-back training subjects."""

import math
from typing import Any

import numpy as np

from auditor.api import Context, Dataset, Floats, InputError, Method, assign_folds, standard_error

_FOLDS = 4
_ENOUGH_ROWS = 2000
_SMALLEST_PROBABILITY = 1e-7


def marked(method: Method, key: str) -> dict[str, Any]:
    """What each of the method's settings has under `key` in its `json_schema_extra`."""
    return {
        name: extra[key]
        for name, field in method.settings_model().model_fields.items()
        if isinstance(extra := field.json_schema_extra, dict) and key in extra
    }


def draw(ends: list[float], random: np.random.Generator) -> float:
    """Uniform on the log scale if `low` is positive. Whole if both ends are `int`."""
    (low, high), share = ends, random.random()
    value = low * (high / low) ** share if low > 0 else low + (high - low) * share
    return round(value) if isinstance(low, int) and isinstance(high, int) else float(f"{value:.3g}")


def best_settings(id: str, trials: int, train: Dataset, context: Context) -> dict[str, float]:
    """Changes to the method's settings; none unless they win by more than a standard error.

    A field marked `{"search": [low, high]}` is drawn, unless the user has set it. One marked
    `{"while_searching": value}` has that value in every trial.
    """
    method = context.method(id)
    fixed, own = marked(method, "while_searching"), method.settings.model_fields_set
    ranges = {name: ends for name, ends in marked(method, "search").items() if name not in own}
    if not ranges:
        raise InputError(
            f'The method "{id}" has no setting left to search: it offers none, or all of them are '
            "set. Choose another with --set search.method=ID."
        )
    random = np.random.default_rng(context.seed)
    drawn = [{name: draw(ends, random) for name, ends in ranges.items()} for _ in range(trials)]
    candidates = [{}, *drawn]

    fold = assign_folds(train.unit, _FOLDS, context.seed, train.y if train.classes else None)
    folds = range(min(fold.max() + 1, math.ceil(_ENOUGH_ROWS * _FOLDS / len(train))))
    if not fold.any():
        return {}
    losses = np.zeros((len(candidates), len(train)))
    for number, changes in enumerate(candidates):
        for k in folds:
            test = train.take(fold == k)
            model = context.method(id, **changes | fixed).fit(train.take(fold != k), context)
            outputs = model.predict(test.without_target())
            losses[number, fold == k] = _row_losses(test, outputs["prediction"])
        context.progress((number + 1) / (len(candidates) + 1))

    scored = fold < len(folds)
    gains = losses[0, scored] - losses[:, scored]
    best = int(np.nan_to_num(gains.mean(axis=1), nan=-np.inf).argmax())
    gain = gains[best].mean()
    error = standard_error((gains[best] - gain) / scored.sum(), train.unit[scored])
    return candidates[best] if gain > error else {}


def _row_losses(test: Dataset, prediction: Floats) -> Floats:
    """Log-loss for classes, and squared error for numbers."""
    if not test.classes:
        return np.asarray((test.y - prediction) ** 2)
    chances = np.column_stack([1 - prediction, prediction]) if prediction.ndim == 1 else prediction
    return np.asarray(-np.log(chances[np.arange(len(test)), test.y].clip(_SMALLEST_PROBABILITY)))
