"""The methods `envstats`, `experts` and `search`, each of which wraps another.

None imports torch or xgboost, so each can wrap either.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import Field

from auditor.api import (
    WITH_SURVIVAL,
    Arrays,
    Context,
    Dataset,
    Estimate,
    FeatureMap,
    Floats,
    InputError,
    Ints,
    Method,
    Model,
    Needs,
    Option,
    Rows,
    Settings,
    assign_folds,
    count_units,
    hookimpl,
)
from auditor.api.pipeline import fit_method
from auditor.api.stats import Ridge, fit_ridge, log_probabilities, weights_at
from auditor_plugins.shared.references import HIDDEN_CONFOUNDING

_SEARCH_FOLDS = 4
_ROWS_TO_JUDGE_ON = 2000


class WrapperSettings(Settings):
    method: str = Field(
        default="linear",
        description="The id of the method to wrap.",
        json_schema_extra={"names": "method"},
    )


class Wrapper(Method):
    # The wrapped method may want the censored rows. `fit_method` keeps them from one that does not.
    uses_times = True
    settings: WrapperSettings

    def wraps(self) -> str:
        return self.settings.method


class StatisticsSettings(WrapperSettings):
    most: int = Field(
        default=50,
        ge=1,
        description="The most statistics to append. Those that differ most clearly are kept.",
    )


class EnvironmentStatistics(Wrapper):
    """Another method, also given each environment's means, SDs and quartiles of the covariates,
    which can stand in for a hidden confounder. A new one's come from its unlabelled rows."""

    id = "envstats"
    title = "With environment statistics"
    family = "Built on another method"
    needs = Needs(WITH_SURVIVAL, environments=2, covariates=1, weights=True)
    how = (
        "The wrapped method is also given each environment's means, standard deviations and "
        "quartiles of the covariates, where they clearly differ. A new environment's come from its "
        "own rows, without their targets."
    )
    assumes = (
        "A batch of unlabelled rows is at hand wherever the model is used, and those statistics "
        "track what changes the outcome."
    )
    references = (HIDDEN_CONFOUNDING,)
    settings: StatisticsSettings

    def fit(self, train: Dataset, context: Context) -> Model:
        from auditor_plugins.methods.remedies.profiles import ProfiledModel, Profiles

        profiles, method = Profiles.fit(train, self.settings.most), context.method(self.wraps())
        if not profiles.statistics:
            context.note(
                'In some fits "envstats" found no statistic that differs between training '
                f'environments, so there it is the same as "{method.id}".'
            )
            return fit_method(method, train, context)
        context.note(
            '"envstats" reads the covariates of all the rows of a new environment before it '
            "predicts any. It never reads their targets."
        )
        return ProfiledModel(profiles, fit_method(method, profiles.appended_to(train), context))


def expert_groups(train: Dataset, most: int, fewest_units: int) -> Ints:
    """Each row's expert, from 0. Small environments share one, or else join the last."""
    known = train.without_inputs().known()
    units = count_units(known.unit, known.environment, len(train.environments))
    largest = np.argsort(-units, kind="stable")
    own = min(most, int((units >= fewest_units).sum()))
    shared = own < most and units[largest[own:]].sum() >= fewest_units
    last = max(0, own - 1 + int(shared))
    return np.asarray(np.argsort(largest).clip(max=last)[train.environment])


@dataclass(frozen=True)
class Mixture(Model):
    """E[y|x] = Σₑ p(e|x) E[y|x,e].

    The gate p(e|x) is a multinomial ridge regression on `inputs`. It never reads the environment.
    """

    experts: tuple[Model, ...]
    inputs: FeatureMap
    gate: Ridge

    def predict(self, rows: Rows) -> Arrays:
        """`features` are the gate's weights and then every expert's prediction."""
        x = self.inputs.transform(rows).astype(np.float32, copy=False)
        weights = np.exp(log_probabilities(self.gate.margin(x)))
        opinions = [expert.predict(rows) for expert in self.experts]

        def mixed(name: str) -> Floats:
            stacked = np.array([each[name] for each in opinions])
            mean = np.einsum("ne,en...->n...", weights, stacked)
            # Rounding could take a probability just past 1.
            return np.asarray(mean.clip(stacked.min(axis=0), stacked.max(axis=0)))

        features = np.column_stack([weights, *(each["prediction"] for each in opinions)])
        means = {
            name: mixed(name) for name in ("prediction", "marginalised") if name in opinions[0]
        }
        return means | {"features": features.astype(np.float32)}


class ExpertSettings(WrapperSettings):
    most: int = Field(
        default=10,
        ge=2,
        description="The most experts. The smallest environments share the last.",
    )
    fewest_units: int = Field(
        default=50,
        ge=10,
        description="Environments with fewer independent rows or subjects share an expert.",
    )


class Experts(Wrapper):
    """Another method, fitted once in each training environment. A gate weights these experts by how
    much a row's inputs look like each environment, so it suits new ones that mix the old."""

    id = "experts"
    title = "Mixture of experts"
    family = "Built on another method"
    needs = Needs(WITH_SURVIVAL, environments=2, weights=True)
    how = (
        "The wrapped method is fitted in each of the larger training environments. A second model "
        "weights these experts by how much a row's inputs look like each environment."
    )
    assumes = (
        "A new environment is a mixture of the training ones, and the inputs tell which a row is "
        "from."
    )
    settings: ExpertSettings

    def fit(self, train: Dataset, context: Context) -> Model:
        method, own = context.method(self.wraps()), self.settings
        group = expert_groups(train, own.most, own.fewest_units)
        if not group.any():
            context.note(
                'In some fits "experts" had under two training environments with '
                f'{own.fewest_units} independent rows, so there it is the same as "{method.id}".'
            )
            return fit_method(method, train, context)
        count = int(group.max()) + 1
        experts = tuple(fit_method(method, train.take(group == k), context) for k in range(count))
        backbone = context.backbone("identity" if train.arrays is None else "voxels")
        inputs = backbone.fit(train.known(), context)
        x = inputs.transform(train).astype(np.float32, copy=False)
        gate = fit_ridge(
            x, group, count, weights=train.weight, rows_per_unit=train.rows_per_subject
        )
        return Mixture(experts, inputs, gate)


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
            "set.",
            Option("search.method"),
        )
    random = np.random.default_rng(context.seed)
    drawn = [{name: draw(ends, random) for name, ends in ranges.items()} for _ in range(trials)]
    candidates = [{}, *drawn]

    fold = assign_folds(train.unit, _SEARCH_FOLDS, context.seed, train.task.strata(train.y))
    folds = range(min(fold.max() + 1, math.ceil(_ROWS_TO_JUDGE_ON * _SEARCH_FOLDS / len(train))))
    if not fold.any():
        return {}
    held = train.known()
    held_fold = (
        fold[train.follow_up.is_known] if len(held) < len(train) and train.follow_up else fold
    )
    losses = np.zeros((len(candidates), len(held)))
    for k in folds:
        if not len(test := held.take(held_fold == k)):
            continue
        taught = train.take(fold != k)
        for number, changes in enumerate(candidates):
            model = fit_method(context.method(id, **changes | fixed), taught, context)
            outputs = model.predict(test.without_target())
            losses[number, held_fold == k] = test.task.loss(test.y, outputs["prediction"])
            context.progress((k * len(candidates) + number + 1) / (len(folds) * len(losses) + 1))

    scored = held_fold < len(folds)
    weights = weights_at(held.weight, scored)
    gains = losses[0, scored] - losses[:, scored]
    best = int(np.nan_to_num(np.average(gains, axis=1, weights=weights), nan=-np.inf).argmax())
    gain = Estimate.mean(gains[best], held.unit[scored], weights)
    return candidates[best] if gain.value > gain.standard_error else {}


class SearchSettings(WrapperSettings):
    method: str = Field(
        default="xgboost",
        description="The id of the method to tune.",
        json_schema_extra={"names": "method"},
    )
    trials: int = Field(
        default=8, ge=1, description="Random settings to try, besides the method's own."
    )


class Search(Wrapper):
    """Another method, with the best of some random settings, judged on held-back rows of the
    training environments. An invariance penalty is never searched."""

    id = "search"
    title = "With random search"
    family = "Built on another method"
    needs = Needs(WITH_SURVIVAL, weights=True)
    how = (
        "The wrapped method is fitted with the best of its own settings and some random ones, "
        "judged on held-back rows of the training environments. An invariance penalty is never "
        "searched."
    )
    assumes = "Settings that suit the training environments also suit a new one."
    settings: SearchSettings

    def fit(self, train: Dataset, context: Context) -> Model:
        changes = best_settings(self.wraps(), self.settings.trials, train, context)
        chosen = ", ".join(f"{name}={value:g}" for name, value in changes.items())
        context.note(f'"search" fitted "{self.wraps()}" with {chosen or "its own settings"}.')
        return fit_method(context.method(self.wraps(), **changes), train, context)


@hookimpl
def auditor_methods() -> list[type[Method]]:
    return [EnvironmentStatistics, Experts, Search]
