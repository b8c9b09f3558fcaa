"""What a method's predictions Ŷ say about the target, split into the six terms of `Decomposition`.

The identity is from "When Shift Happens - Confounding Is to Blame".
"""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from auditor.api.arrays import Floats, Ints
from auditor.api.dataset import Dataset
from auditor.api.fits import Predictions, SplitKind
from auditor.api.information import Decomposition, Sample
from auditor.api.plugins import Context
from auditor.api.stats import (
    THRESHOLD,
    Estimate,
    Link,
    apply_link,
    effective_units,
    orthonormal,
    sample_units,
    weights_at,
)
from auditor.api.thresholds import given_cut

TERM_WEIGHTS = {
    "conditional_informativeness": 1.0,
    "variation": -0.5,
    "label_shift": 0.5,
    "feature_shift": 0.5,
    "concept_shift": -0.5,
    "residual": -1.0,
}
"""With these weights the terms sum to `predictive_information`, I(Y;Ŷ)."""

# The four halves, with their signs in the chain rule I(φ;E) − I(φ;E|Y) = I(Y;E) − I(Y;E|φ).
_HALVES = {"variation": -1.0, "label_shift": -1.0, "feature_shift": 1.0, "concept_shift": 1.0}
_NAMES = ("predictive_information", *TERM_WEIGHTS)
_FEWEST_UNITS_IN_FIT = 30
# A class is rare with under this share of the rows that it would have if all were equally common.
_RARE = 0.5
_NEARLY_ALL = 0.95
_MOST_ENVIRONMENTS = 12
_ROWS_PER_COMPONENT = 30
_MOST_PATTERNS = 32
_ROWS_PER_PATTERN = 25


def decompose(
    predictions: Predictions,
    data: Dataset,
    kind: SplitKind,
    context: Context,
    max_rows: int = 20_000,
    components: int = 8,
) -> dict[str, Estimate]:
    """In bits: `predictive_information`, the six terms, and the sum of the four halves, which is
    `environment_information`. An undefined one says why.

    Each fit's features have their own coordinates, so fits are decomposed apart and averaged by
    weight. About `max_rows` rows are used at most, the same for every method, and the score with
    that many principal `components` of the features. A check that calls this sets `uses_estimator`.
    """
    calls = data.task.plain_score in data.task.score_names(predictions.scale)
    if not calls and given_cut(data, predictions) is None:
        return _undefined("the model gives a score but predicts no class")
    scored = len(predictions.rows(kind))
    if scored > max_rows:
        context.note(
            f"The decomposition used a random sample of about {max_rows:,} of the {scored:,} rows "
            f"scored {'in' if kind == 'id' else 'out of'} distribution."
        )
    return _average_over_fits(predictions, data, kind, max_rows / scored, components, context)


def cuts_at_mean(predictions: Predictions, data: Dataset, kind: SplitKind) -> bool:
    """Whether Ŷ is the class whose probability is furthest above its mean, as a ratio.

    Otherwise it is the most probable class, which is hardly ever a rare one, however well the model
    ranks. For two classes the cut is then the mean prediction: the rate, if that is calibrated.
    The user's own threshold comes before either.
    """
    if not data.classes or predictions.scale != "mean" or given_cut(data, predictions) is not None:
        return False
    called = data.task.decide(predictions.scored(kind))
    counts = np.bincount(data.y, data.weight)
    is_rare = counts[counts > 0].min() < _RARE / len(data.classes) * counts.sum()
    calls = np.bincount(called, weights_at(data.weight, predictions.rows(kind)))
    return bool(is_rare or calls.max() > _NEARLY_ALL * calls.sum())


def _evened(chances: Floats, weights: Floats | None) -> Floats:
    """The probabilities as they would be if all classes were equally common."""
    table = np.column_stack([1 - chances, chances]) if chances.ndim == 1 else chances
    table = table / np.average(table.astype(float), axis=0, weights=weights).clip(1e-300)
    table /= table.sum(axis=1, keepdims=True).clip(1e-300)
    return np.asarray(table[:, 1] if chances.ndim == 1 else table)


def _average_over_fits(
    predictions: Predictions,
    data: Dataset,
    kind: SplitKind,
    share: float,
    components: int,
    context: Context,
) -> dict[str, Estimate]:
    fits = [fit for fit in predictions.fits if fit.split.kind == kind]
    evened, cut = cuts_at_mean(predictions, data, kind), given_cut(data, predictions)
    link: Link = "logit" if data.classes and predictions.scale != "score" else "identity"
    parts: list[Decomposition] = []
    sizes, masses, several_environments, discrete = [], [], False, bool(data.classes)
    for fit in fits:
        unit = data.unit[fit.split.test]
        most = int(share * len(unit))
        kept = sample_units(unit, most, context.seed, fewest=2 * _FEWEST_UNITS_IN_FIT)
        rows = fit.split.test[kept]
        weights = weights_at(data.weight, rows)
        if effective_units(unit[kept], weights) < _FEWEST_UNITS_IN_FIT:
            continue
        prediction = fit.outputs.get("marginalised", fit.outputs["prediction"])[kept]
        features = fit.outputs["features"][kept] if "features" in fit.outputs else None
        if features is not None and not np.isfinite(features).all():
            return _undefined("the model's features hold NaN or infinite values")
        phi = _reduced_features(prediction.astype(float), features, link, components)
        environment = _pooled(data.environment[rows], context)
        sample = Sample(phi, data.y[rows], discrete, environment, unit[kept], weights)
        called = data.task.decide(
            _evened(prediction, weights) if evened else prediction,
            THRESHOLD if cut is None else cut,
        )
        parts.append(context.estimator().decompose(sample, called, context))
        sizes.append(len(rows))
        masses.append(len(rows) if weights is None else float(weights.sum()))
        several_environments |= bool(np.ptp(environment))
    too_few = f"scored fewer than {_FEWEST_UNITS_IN_FIT} independent rows"
    if not parts:
        return _undefined(f"each fit {too_few}")
    if len(parts) < len(fits):
        context.note(f"The decomposition leaves out the fits that {too_few}.")
    for note in (note for part in parts for note in part.notes):
        context.note(note)

    weighted = {
        name: [getattr(p, name) * (m / sum(masses)) for p, m in zip(parts, masses, strict=True)]
        for name in _NAMES
    }
    if failed := [e for estimates in weighted.values() for e in estimates if math.isnan(e.value)]:
        return _undefined(failed[0].undefined_because or "the estimator gave no value")
    terms = _never_negative({name: _sum_with_bias(weighted[name]) for name in _NAMES})
    if not several_environments:
        reason = "the rows that each fit scored come from one environment"
        return terms | _undefined(reason, tuple(_HALVES))
    # The sum of the halves has the interval of I(Y;E) − I(Y;E|φ), taken as if independent.
    halves = sum(TERM_WEIGHTS[name] * terms[name].value for name in _HALVES)
    same = _sum_with_bias([terms["label_shift"], -terms["concept_shift"]])
    return terms | {"environment_information": replace(same - same.value + halves, n=sum(sizes))}


def _undefined(reason: str, names: tuple[str, ...] = _NAMES) -> dict[str, Estimate]:
    return dict.fromkeys((*names, "environment_information"), Estimate.undefined(reason))


def _pooled(environment: Ints, context: Context) -> Ints:
    """Codes from 0, the largest environment first."""
    _, codes, sizes = np.unique(environment, return_inverse=True, return_counts=True)
    if len(sizes) > _MOST_ENVIRONMENTS:
        context.note(
            f"The decomposition takes all but the {_MOST_ENVIRONMENTS - 1} largest environments "
            "among a fit's scored rows as one."
        )
    rank = np.argsort(np.argsort(-sizes, kind="stable"))
    return np.asarray(rank[codes].clip(max=_MOST_ENVIRONMENTS - 1))


def _reduced_features(
    prediction: Floats, features: Floats | None, link: Link, components: int
) -> pd.DataFrame:
    """φ: the model's score, then the leading principal components of the rest of its features.

    The score is always there, so that Ŷ is a function of φ, as the decomposition assumes.
    """
    if prediction.ndim == 1:
        phi = apply_link(prediction, link)[:, None]
    else:
        logs = apply_link(prediction, "log")
        phi = logs - logs.mean(axis=1, keepdims=True)
    if features is not None:
        count = min(components, len(phi) // _ROWS_PER_COMPONENT)
        phi = np.hstack([phi, _components_beyond(phi, features.reshape(len(phi), -1), count)])
    frame = pd.DataFrame(phi, columns=[str(number) for number in range(phi.shape[1])])
    # A φ that takes only a few values is a category: any of them may go with any outcome.
    rounded = np.round(phi / np.maximum(phi.std(axis=0), 1e-9), 4)
    most = min(_MOST_PATTERNS, len(phi) // _ROWS_PER_PATTERN)
    if len(np.unique(rounded[:, 0])) <= most:
        patterns, codes = np.unique(rounded, axis=0, return_inverse=True)
        if 2 < len(patterns) <= most:
            frame["pattern"] = pd.Categorical(codes.ravel().astype(str))
    return frame


def _components_beyond(score: Floats, features: Floats, count: int) -> Floats:
    from sklearn.utils.extmath import randomized_svd

    features = features - features.mean(axis=0, dtype=float)
    along = orthonormal(score - score.mean(axis=0))
    rest = features - along @ (along.T @ features)
    left, sizes, _ = randomized_svd(rest, max(1, count), n_iter=3, random_state=0)
    # Anything smaller is the rounding of float32 features.
    return np.asarray((left * sizes)[:, sizes > 1e-4 * np.linalg.norm(features)][:, :count])


def _sum_with_bias(parts: list[Estimate]) -> Estimate:
    """Of independent estimates. What an interval allows beyond noise does not average away."""
    noises = [Estimate.normal(e.value, float(np.nan_to_num(e.standard_error))) for e in parts]
    beyond = [(n.low - e.low, e.high - n.high) for n, e in zip(noises, parts, strict=True)]
    down, up = np.maximum(beyond, 0).sum(axis=0).tolist()
    total = sum(noises[1:], noises[0])
    return replace(total, low=total.low - down, high=total.high + up, n=sum(e.n for e in parts))


def _never_negative(terms: dict[str, Estimate]) -> dict[str, Estimate]:
    """The nearest values that are all at least 0. The least certain terms move the most.

    Both of the chain rule's equations are left as near to true as the estimator had them.
    """
    from scipy.optimize import nnls

    values = np.array([estimate.value for estimate in terms.values()])
    if values.min() < 0:
        identity = TERM_WEIGHTS | {"predictive_information": -1.0}
        equations = [[each.get(name, 0.0) for name in terms] for each in (identity, _HALVES)]
        errors = np.array([estimate.standard_error for estimate in terms.values()])
        system = np.vstack([np.diag(1e-6 / errors.clip(1e-5)), 100 * np.array(equations)])
        values = nnls(system, system @ values)[0]
    moved = {}
    for (name, estimate), value in zip(terms.items(), values.tolist(), strict=True):
        # The interval still holds the value, and still reaches as far above it.
        low = float(np.clip(estimate.low, 0.0, value))
        high = estimate.high + max(0.0, value - estimate.value)
        moved[name] = replace(estimate, value=value, low=low, high=high)
    return moved
