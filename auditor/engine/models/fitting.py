"""Fits one method on one split, and checks what it predicts."""

from dataclasses import replace

import numpy as np

from auditor.api import Arrays, Dataset, Fit, FitRequest, Method, Split
from auditor.engine.running.context import JobContext


def fit_split(data: Dataset, request: FitRequest, split: Split, context: JobContext) -> Fit:
    data = replace(data, unlabelled=None)
    if request.covariates is not None:
        data = replace(data, x=data.x[list(request.covariates)])
    if request.select is not None:
        data = replace(data, x=data.x[list(request.select(data.take(split.train)))])
    method = context.create(Method, request.method)
    model = method.fit(data.take(split.train), context)
    test = data.take(split.test)
    outputs = {name: np.asarray(a) for name, a in model.predict(test.without_target()).items()}
    check_outputs(outputs, test)
    return Fit(split, outputs, model.describe(), tuple(data.x.columns))


def check_outputs(outputs: Arrays, test: Dataset) -> None:
    """A prediction that makes no sense must fail its method, and never become a score."""
    if "prediction" not in outputs:
        raise ValueError('The model returned no array named "prediction".')
    shape = (len(test), len(test.classes)) if test.task == "multiclass" else (len(test),)
    for name, values in outputs.items():
        if values.shape[:1] != shape[:1]:
            raise ValueError(f'"{name}" has shape {values.shape} for {len(test)} rows.')
        if name not in ("prediction", "marginalised"):
            continue
        if values.shape != shape:
            raise ValueError(f'"{name}" has shape {values.shape}, and should have {shape}.')
        if not np.isfinite(values).all():
            raise ValueError(f'"{name}" holds NaN or infinite values.')
        sums_to_one = values.ndim == 1 or np.allclose(values.sum(axis=1), 1, atol=1e-3)
        if test.classes and not (values.min() >= 0 and values.max() <= 1 and sums_to_one):
            raise ValueError(f'"{name}" must hold probabilities for a {test.task} target.')
