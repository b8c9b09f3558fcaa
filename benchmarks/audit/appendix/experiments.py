"""Each experiment's fits, and what the engine measures of one on the held-out sites."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from auditor.api import Check, Dataset, FitRequest, Predictions
from auditor.api.scorecard import score_predictions
from auditor.engine.data.splits import make_splits
from auditor.engine.models.fitting import fit_split
from auditor.testing import make_context, make_dataset
from benchmarks.audit.appendix import tables

# The paper's own grouping of its 22 methods.
FAMILIES = {
    "ERM": [
        "xgboost",
        "lightgbm",
        "mlp",
        "resnet",
        "saint",
        "tabtransformer",
        "node",
        "ft-transformer",
        "expgrad",
    ],
    "generalisation": [
        "irm",
        "ib-irm",
        "ib-erm",
        "causirl",
        "dann",
        "mmd",
        "coral",
        "vrex",
        "mixup",
    ],
    "robust": ["dro", "groupdro", "label-dro", "adversarial-label-dro"],
}
NOISY, CLEAN = 1.0, 0.1
"""The proxies' noise SD. The paper does not give it and results turn on it, so both are run."""


@dataclass(frozen=True)
class Trial:
    """One fit. Within an experiment and a seed, `setting`, `level` and `method` name it."""

    setting: str
    level: float | str
    method: str
    data: Dataset
    settings: dict[str, Any] = field(default_factory=dict)
    decomposed: bool = False


def _dataset(table: pd.DataFrame, *covariates: str) -> Dataset:
    kept = table[["site", "y", *covariates]] if covariates else table
    return make_dataset(kept, target="y", environment="site", holdout=("C", "D"))


def proxy_noise(seed: int, rows: int) -> Iterator[Trial]:
    for noise in (2.0, 1.0, 0.5, 0.2, 0.1, 0.0):
        data = _dataset(tables.one_proxy(np.random.default_rng(seed), rows, noise))
        yield Trial("one proxy", noise, "linear", data, decomposed=True)


def confounders(seed: int, rows: int) -> Iterator[Trial]:
    for (name, noise), count in product({"noisy": NOISY, "clean": CLEAN}.items(), (0, 5, 10, 20)):
        table = tables.many_confounders(np.random.default_rng(seed), rows, noise)
        data = _dataset(table, "x", *tables.PROXIES[:count])
        yield Trial(f"{name} proxies", count, "linear", data, decomposed=True)


def overlap(seed: int, rows: int) -> Iterator[Trial]:
    for (name, spread), method in product({"low": 1.0, "high": 0.25}.items(), ("mlp", "xgboost")):
        noisy, clean = (
            tables.curved(np.random.default_rng(seed), rows, spread, noise)
            for noise in (NOISY, CLEAN)
        )
        setting = f"{name} overlap, {method}"
        yield Trial(setting, "X", method, _dataset(noisy, "x"))
        yield Trial(setting, "statistics", "envstats", _dataset(noisy, "x"), {"method": method})
        yield Trial(setting, "noisy proxies", method, _dataset(noisy, "x", *tables.PROXIES))
        yield Trial(setting, "clean proxies", method, _dataset(clean, "x", *tables.PROXIES))
        yield Trial(setting, "U", method, _dataset(noisy, "x", "u"))


def ratio(seed: int, rows: int) -> Iterator[Trial]:
    for number, (causal, form) in enumerate(product((0.0, 0.5, 1.0), ("linear", "nonlinear"))):
        rng = np.random.default_rng([seed, number])
        data = _dataset(tables.causes_and_effects(rng, rows, causal, form == "linear"))
        for methods in FAMILIES.values():
            yield from (Trial(form, causal, method, data) for method in methods)


EXPERIMENTS = {each.__name__: each for each in (proxy_noise, confounders, overlap, ratio)}


def measure(trial: Trial, seed: int) -> dict[str, float]:
    """An audit's held-out fit. Its five others, which no conclusion here needs, are left out."""
    start, data = time.process_time(), trial.data
    context = make_context(seed=seed, device="cpu", settings={trial.method: trial.settings})
    (split,) = (each for each in make_splits(data, seed).splits if each.kind == "ood")
    request = FitRequest(trial.method)
    predictions = Predictions(request, (fit_split(data, request, split, context),))
    scores = score_predictions(predictions, data, "ood", [data.task.plain_score])
    found = {name: estimate.value for name, estimate in scores.items()}
    if trial.decomposed:
        context.predictions[request] = predictions
        section = context.create(Check, "decomposition").run(data, context)
        found |= {each.name: each.value for each in section.measures}
    return found | {"seconds": time.process_time() - start}
