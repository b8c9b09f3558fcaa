"""Runs a check, and has each of its models also score many new rows like its test rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from auditor.api import (
    Check,
    Dataset,
    Fit,
    FitRequest,
    Floats,
    Measure,
    Predictions,
    Section,
    Split,
)
from auditor.engine.data.splits import make_splits
from auditor.testing import make_context
from benchmarks.checks.truths import Reading

Supplied = dict[str, Callable[[pd.DataFrame], Floats]]


@dataclass(frozen=True)
class Replay:
    section: Section
    rows: pd.DataFrame
    """The new ones, with the number, `ood`, `left_out` and `constant` of the `fit` of each."""
    outputs: dict[FitRequest, dict[str, Floats]]

    def scored(self, method: str, covariates: tuple[str, ...] | None = None) -> pd.DataFrame:
        if method == "constant":
            return self.rows.assign(prediction=self.rows.constant)
        return self.rows.assign(**self.outputs[FitRequest(method, covariates)])


def replay(
    check: Check,
    world,
    seed: int,
    models: tuple[str, ...] | Supplied,
    settings=None,
    times=30,
    **roles,
) -> Replay:
    """`models` are methods to train, or a user's own models. `world` is like a `World`.

    There are `times` new rows for each scored one. At 30, their noise costs 0.4 points of coverage.
    """
    frame, rng = world.draw(seed), np.random.default_rng([seed, 1])
    data, supplied = world.tagged(frame, **roles), isinstance(models, dict)
    context = make_context(seed=seed, settings=settings or {})
    context.splits = splits = make_splits(data, seed).splits
    if supplied:
        data, splits = replace(data, supplied=tuple(models)), _supplied_splits(data)
    site = frame.site.to_numpy()
    parts = [
        world.at(np.repeat(site[split.test], times), rng).assign(
            fit=0 if supplied else number,
            ood=split.kind == "ood",
            left_out=split.left_out[0] if split.left_out else -1,
            constant=data.y[split.train if len(split.train) else splits[-1].test].mean(),
        )
        for number, split in enumerate(splits)
    ]
    outputs = {}
    for request in check.plan(data, tuple(models), context):
        fits, new = [], []
        for split, part in zip(splits, parts, strict=True):
            if supplied:
                own, more = (
                    {"prediction": np.asarray(models[request.method](rows))}
                    for rows in (frame.iloc[split.test], part)
                )
                fits.append(Fit(split, own, {}))
            else:
                seen = replace(data, x=data.x[list(request.covariates or data.x.columns)])
                model = context.method(request.method).fit(seen.take(split.train), context)
                test = seen.take(split.test).without_target()
                own, record = model.predict(test), None
                if context.method(request.method).controls_confounders and len(seen.z.columns):
                    record = model.control_record(test, own)
                covariates = tuple(seen.x.columns)
                fits.append(Fit(split, own, model.describe(), covariates, control=record))
                like = seen.take(np.repeat(split.test, times)).without_target()
                more = model.predict(replace(like, x=part[seen.x.columns], z=part[seen.z.columns]))
            new.append({name: values for name, values in more.items() if values.ndim == 1})
        context.predictions[request] = Predictions(request, tuple(fits), supplied)
        outputs[request] = {name: np.concatenate([each[name] for each in new]) for name in new[0]}
    return Replay(check.run(data, context), pd.concat(parts, ignore_index=True), outputs)


def _supplied_splits(data: Dataset) -> tuple[Split, ...]:
    held, none = data.is_held_out, np.empty(0, dtype=int)
    sides = ("ood", np.flatnonzero(held)), ("id", np.flatnonzero(~held))
    return tuple(Split(kind, data.held_out, none, rows) for kind, rows in sides if len(rows))


def about(rows: pd.DataFrame, split: str | None, environment: str | None) -> pd.DataFrame:
    """Those of this kind of split and this environment. None is any."""
    kept = np.ones(len(rows), dtype=bool)
    if split is not None:
        kept &= rows.ood.to_numpy() == (split == "ood")
    if environment is not None:
        kept &= rows.site.to_numpy() == int(environment)
    return rows[kept]


def score(name: str, rows: pd.DataFrame, weights: Floats | None = None) -> float:
    """The plain definition of each score, for a binary or a numeric target."""
    y, prediction = rows.y.to_numpy(), rows.prediction.to_numpy(dtype=float)
    weights = np.ones(len(y)) if weights is None else weights

    def mean(values: Floats, among: Floats | int = 1) -> float:
        return float(np.average(values, weights=weights * among))

    match name:
        case "accuracy":
            return mean((prediction > 0.5) == y)
        case "balanced_accuracy":
            return (mean(prediction > 0.5, y) + mean(prediction <= 0.5, 1 - y)) / 2
        case "auc":
            order = np.argsort(prediction)
            below = np.empty(len(y))
            below[order] = np.cumsum((weights * (1 - y))[order]) / (weights @ (1 - y))
            return mean(below, y)
        case "rank_correlation":
            if not np.ptp(prediction):
                return 0.0
            a, b = (_share_below(values, weights) - 0.5 for values in (y, prediction))
            return mean(a * b) / (mean(a**2) * mean(b**2)) ** 0.5
        case "log_loss":
            return -mean(np.log(np.where(y == 1, prediction, 1 - prediction)))
        case "brier" | "mse":
            return mean((y - prediction) ** 2)
        case "r2":
            return 1 - mean((y - prediction) ** 2) / mean((y - mean(y)) ** 2)
    raise KeyError(name)


def _share_below(values: Floats, weights: Floats) -> Floats:
    """A tie counts as half."""
    rank = np.unique(values, return_inverse=True)[1]
    mass = np.bincount(rank, weights) / weights.sum()
    return (mass.cumsum() - mass / 2)[rank]


def score_within(name: str, rows: pd.DataFrame, sites: bool = True) -> float:
    """Within each site, if `sites`, and for a score of ranks within each fit."""
    if name == "r2" and sites:
        spread = rows.y - rows.groupby("site").y.transform("mean")
        return float(1 - ((rows.y - rows.prediction) ** 2).sum() / (spread**2).sum())
    if name not in ("auc", "rank_correlation"):
        return score(name, rows)
    cells = [cell for _, cell in rows.groupby(["fit", "site"] if sites else "fit")]
    sizes = [len(cell) * (cell.y.var() if name == "auc" else 1) for cell in cells]
    return float(np.average([score(name, cell) for cell in cells], weights=sizes))


def reading(measure: Measure, truth: float, detail: str = "") -> Reading:
    name = f"`{measure.name.partition('[')[0]}`"
    return Reading(f"{name}, {detail}" if detail else name, measure.low, measure.high, truth)
