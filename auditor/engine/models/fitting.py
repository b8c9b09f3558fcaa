"""Fits one method on one split, and checks what it predicts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from auditor.api import (
    Arrays,
    Dataset,
    Fit,
    FitRequest,
    FittedTransform,
    Floats,
    Ints,
    Method,
    Model,
    Rows,
    Split,
    UnlabelledOutputs,
)
from auditor.api.control import ControlRecord
from auditor.api.pipeline import adapted, fit_method, fit_transforms, transformed
from auditor.engine.data.splits import training_rows
from auditor.engine.running.context import JobContext


@dataclass(frozen=True)
class _Trained:
    columns: list[str]
    """The covariates that were chosen, before any transform."""
    steps: list[FittedTransform]
    method: Method
    model: Model
    train: Dataset
    """After the transforms."""


def _train(
    data: Dataset, request: FitRequest, rows: Ints, new: Rows, context: JobContext
) -> _Trained:
    """On these `rows` of `data`, for predicting those that are `new`."""
    train = replace(data, unlabelled=None).take(rows)
    if request.covariates is not None:
        train = replace(train, x=train.x[list(request.covariates)])
    if request.select is not None:
        train = replace(train, x=train.x[list(request.select(train))])
    columns = list(train.x.columns)
    method = context.create(Method, request.method, **request.settings)
    if request.weights is not None:
        if not method.needs.weights:
            raise ValueError(f'The method "{method.id}" takes no weights.')
        train = train.known()
        weights = request.weights(train, replace(new, x=new.x[columns]))
        train = replace(train, weight=_weights(weights, train))
    steps, train = fit_transforms(context.study.transforms + request.transforms, train, context)
    return _Trained(columns, steps, method, fit_method(method, train, context), train)


def fit_split(
    data: Dataset, request: FitRequest, split: Split, context: JobContext, *, first: bool = False
) -> Fit:
    """The `first` of a request's fits also predicts the environments that have no outcomes."""
    return fit_together(data, (request,), split, context, first=first)[0]


def fit_together(
    data: Dataset, requests: Sequence[FitRequest], split: Split, context: JobContext, *, first: bool
) -> tuple[Fit, ...]:
    """As `fit_split`, for the first request and for the others, which its method `contains`."""
    test = replace(data, unlabelled=None).take(split.test)
    models = [whole := _train(data, requests[0], split.train, test.without_target(), context)]
    for id in (request.method for request in requests[1:]):
        models.append(replace(whole, method=context.method(id), model=whole.model.contained(id)))
    return tuple(
        _predicted(data, request, split, trained, test, context, first)
        for request, trained in zip(requests, models, strict=True)
    )


def _predicted(
    data: Dataset,
    request: FitRequest,
    split: Split,
    trained: _Trained,
    test: Dataset,
    context: JobContext,
    first: bool,
) -> Fit:
    steps, method, model, train = trained.steps, trained.method, trained.model, trained.train
    test = replace(test, x=test.x[trained.columns])

    def predict(rows: Rows) -> Arrays:
        outputs = {k: np.asarray(a) for k, a in model.predict(rows).items()}
        check_outputs(outputs, test)
        return outputs

    # Adapted once, or a transform would take an alteration for a trait of the site and undo it.
    steps, rows, untreated = adapted(test.without_target(), steps)
    for reason in untreated:
        context.note(f"Some scored rows have {reason}.")
    outputs, control = predict(rows), None
    if method.controls_confounders and len(train.z.columns):
        control = model.control_record(rows, outputs)
        check_control_record(control, test)
    altered: dict[str, Floats | RuntimeError] = {}
    for alteration in request.alterations:
        try:
            # A fresh copy, so that a change made in place reaches no other alteration.
            changed = alteration.change(test.take(np.arange(len(test))).without_target())
            other = predict(transformed(changed, steps))
            altered[alteration.name] = other.get("marginalised", other["prediction"])
        except Exception as error:
            # Other checks share this fit, so only the one that reads this result may fail.
            cause = f'The alteration "{alteration.name}" failed. {type(error).__name__}: {error}'
            altered[alteration.name] = RuntimeError(cause)
    fit = Fit(split, outputs, model.describe(), tuple(train.x.columns), altered, control)
    if train.arrays and split.kind == "id" and replace(request, alterations=()).is_plain:
        fit = replace(fit, gradients=model.gradients(train))
    if len(split.later) and replace(request, alterations=()).is_plain:
        later = replace(data, x=data.x[trained.columns]).take(split.later).without_target()
        aged = {k: np.asarray(a) for k, a in model.predict(transformed(later, steps)).items()}
        check_outputs(aged, data, len(later))
        fit = replace(fit, later=aged.get("marginalised", aged["prediction"]))
    if first and method.has_exhibits and replace(request, alterations=()).is_plain:
        whole = _train(data, request, training_rows(data), rows, context)
        fit = replace(fit, exhibits=tuple(whole.model.exhibits()))
    if first and (request.unlabelled or replace(request, alterations=()).is_plain):
        return replace(fit, unlabelled=_predict_unlabelled(data, request, split, trained, context))
    return fit


def _predict_unlabelled(
    data: Dataset, request: FitRequest, split: Split, trained: _Trained, context: JobContext
) -> UnlabelledOutputs | None:
    """By a model of all the rows that are not held out, which the one of `split` may be already."""
    if (new := data.unlabelled) is None:
        return None
    # Numbered after the others, so that no method takes one for an environment that it has seen.
    new = replace(
        new,
        environment=new.environment + len(data.environments),
        environments=data.environments + new.environments,
    )
    rows = training_rows(data)
    try:
        if request.weights is not None or not np.array_equal(rows, split.train):
            trained = _train(data, request, rows, new, context)
        inputs = transformed(replace(new, x=new.x[trained.columns]), trained.steps)
        found = trained.model.predict(inputs)
        outputs = {name: np.asarray(each) for name, each in found.items() if name != "features"}
        check_outputs(outputs, data, len(new))
    except Exception as error:
        # The scores where there are outcomes do not rest on these rows, and must not be lost.
        context.note(
            f'"{request.method}" gave no usable predictions where there are no outcomes. '
            f"{type(error).__name__}: {error}"
        )
        return None
    return UnlabelledOutputs(np.array(new.row), outputs)


def _weights(given: Floats, train: Dataset) -> Floats:
    weights = np.asarray(given, dtype=float)
    if weights.shape != (len(train),) or not (weights.min() >= 0 and 0 < weights.sum() < np.inf):
        raise ValueError("Weights must be finite, never negative, and one for each training row.")
    weights = weights if train.weight is None else weights * train.weight
    return np.asarray(weights / weights.mean())


def check_control_record(record: ControlRecord, test: Dataset) -> None:
    """A record that does not fit the rows must fail its own method, and not the check."""
    try:
        check_outputs({"prediction": record.uncontrolled}, test)
    except ValueError as error:
        raise ValueError(f"In `ControlRecord.uncontrolled`: {error}") from None
    if effects := record.effects:
        n, p = effects.terms.basis(test.z).shape
        shapes = dict.fromkeys(("input_effect", "confounder_effect"), test.task.shape(n))
        shapes |= {"slope": (n,), "term_freedom": (p,)}
        for name, shape in (shapes | {"revealed": (n, p), "absorbed": (n, p)}).items():
            values = getattr(effects, name)
            if values is not None and not (values.shape == shape and np.isfinite(values).all()):
                raise ValueError(f"`AdditiveEffects.{name}` must be finite, with shape {shape}.")


def check_outputs(outputs: Arrays, test: Dataset, rows: int | None = None) -> None:
    """A prediction that makes no sense must fail its method, and never become a score.

    `rows` is how many were predicted, if those were not `test` itself.
    """
    if "prediction" not in outputs:
        raise ValueError('The model returned no array named "prediction".')
    shape = test.task.shape(rows or len(test))
    for name, values in outputs.items():
        if values.shape[:1] != shape[:1]:
            raise ValueError(f'"{name}" has shape {values.shape} for {shape[0]} rows.')
        if name not in ("prediction", "marginalised"):
            continue
        if values.shape != shape:
            raise ValueError(f'"{name}" has shape {values.shape}, and should have {shape}.')
        if not np.isfinite(values).all():
            raise ValueError(f'"{name}" holds NaN or infinite values.')
        sums_to_one = values.ndim == 1 or np.allclose(values.sum(axis=1), 1, atol=1e-3)
        if test.classes and not (values.min() >= 0 and values.max() <= 1 and sums_to_one):
            raise ValueError(f'"{name}" must hold probabilities for a {test.task} target.')
