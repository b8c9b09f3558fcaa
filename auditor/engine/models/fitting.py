"""Fits one method on one split, and checks what it predicts."""

from dataclasses import replace

import numpy as np

from auditor.api import Arrays, Dataset, Fit, FitRequest, Floats, Method, Rows, Split
from auditor.api.control import ControlRecord
from auditor.engine.models.transforms import fit_transforms, transformed
from auditor.engine.running.context import JobContext


def fit_split(data: Dataset, request: FitRequest, split: Split, context: JobContext) -> Fit:
    data = replace(data, unlabelled=None)
    if request.covariates is not None:
        data = replace(data, x=data.x[list(request.covariates)])
    if request.select is not None:
        data = replace(data, x=data.x[list(request.select(data.take(split.train)))])
    train, test = data.take(split.train), data.take(split.test)
    method = context.create(Method, request.method, **request.settings)
    if request.weights is not None:
        if not method.takes_weights:
            raise ValueError(f'The method "{method.id}" takes no weights.')
        train = replace(
            train, weight=_weights(request.weights(train, test.without_target()), train)
        )
    steps, train = fit_transforms(context.study.transforms + request.transforms, train, context)
    model = method.fit(train, context)

    def predict(rows: Rows) -> Arrays:
        outputs = {k: np.asarray(a) for k, a in model.predict(rows).items()}
        check_outputs(outputs, test)
        return outputs

    rows = transformed(test.without_target(), steps)
    outputs, control = predict(rows), None
    if method.controls_confounders and len(train.z.columns):
        control = model.control_record(rows, outputs)
        check_control_record(control, test)
    altered: dict[str, Floats | RuntimeError] = {}
    for alteration in request.alterations:
        try:
            # A fresh copy, so that a change made in place reaches no other alteration.
            changed = alteration.change(data.take(split.test).without_target())
            other = predict(transformed(changed, steps))
            altered[alteration.name] = other.get("marginalised", other["prediction"])
        except Exception as error:
            # Other checks share this fit, so only the one that reads this result may fail.
            cause = f'The alteration "{alteration.name}" failed. {type(error).__name__}: {error}'
            altered[alteration.name] = RuntimeError(cause)
    return Fit(split, outputs, model.describe(), tuple(train.x.columns), altered, control)


def _weights(given: Floats, train: Dataset) -> Floats:
    weights = np.asarray(given, dtype=float)
    if weights.shape != (len(train),) or not (weights.min() >= 0 and 0 < weights.sum() < np.inf):
        raise ValueError("Weights must be finite, never negative, and one for each training row.")
    return np.asarray(weights / weights.mean())


def check_control_record(record: ControlRecord, test: Dataset) -> None:
    """A record that does not fit the rows must fail its own method, and not the check."""
    try:
        check_outputs({"prediction": record.uncontrolled}, test)
    except ValueError as error:
        raise ValueError(f"In `ControlRecord.uncontrolled`: {error}") from None
    if effects := record.effects:
        n, p = effects.terms.basis(test.z).shape
        shapes = {"input_effect": (n,), "confounder_effect": (n,), "term_freedom": (p,)}
        for name, shape in (shapes | {"revealed": (n, p), "absorbed": (n, p)}).items():
            values = getattr(effects, name)
            if values is not None and not (values.shape == shape and np.isfinite(values).all()):
                raise ValueError(f"`AdditiveEffects.{name}` must be finite, with shape {shape}.")


def check_outputs(outputs: Arrays, test: Dataset) -> None:
    """A prediction that makes no sense must fail its method, and never become a score."""
    if "prediction" not in outputs:
        raise ValueError('The model returned no array named "prediction".')
    shape = test.task.shape(len(test))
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
