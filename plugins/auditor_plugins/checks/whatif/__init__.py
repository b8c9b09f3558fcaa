"""The check `whatif`: chooses the features to scale and the sets to compare."""

import math

import numpy as np
from pydantic import Field

from auditor.api import (
    WITH_SURVIVAL,
    Check,
    CheckContext,
    Dataset,
    Estimate,
    Finding,
    FitRequest,
    InputError,
    Measure,
    Needs,
    Option,
    Section,
    Series,
    Settings,
    XYChart,
    format_estimate,
    format_names,
    hookimpl,
)
from auditor.api.covariate_sets import SET_LABELS, tagged_sets
from auditor.api.stats import FEWEST_UNITS, SCORE_NAMES, effective_units
from auditor_plugins.checks.whatif.curves import SCALES, Curve, loss_curves
from auditor_plugins.shared.references import CAUSAL_FEATURES

_MOST_ROWS = 20_000


class WhatIfSettings(Settings):
    features: tuple[str, ...] = Field(
        default=(),
        description=(
            "The covariates whose effects are scaled. Left empty: the unstable ones, or else those "
            "not tagged causal."
        ),
        json_schema_extra={"names": "covariate"},
    )


class WhatIf(Check):
    """How far some features' effects could weaken or reverse before a model does better without
    them."""

    id = "whatif"
    title = "What if effects reverse?"
    needs = Needs(WITH_SURVIVAL, covariates=1, weights=True)
    order = 47
    makes_tests = False
    uses = ("features",)
    sees_transforms = True
    how = (
        "A linear model is fitted to each covariate set. The effects of the chosen features are "
        "then multiplied by a strength s, which is 1 as trained, 0 when gone and −1 when reversed, "
        "and each model's expected loss is computed. The crossover is the strength below which a "
        "smaller set does better. Unless some are named, the chosen features are those that the "
        "check features finds unstable, or else those outside the causal tiers."
    )
    assumes = (
        "This is a scenario, not an observation. Effects are linear and additive, the chosen ones "
        "change by one factor, and the inputs and the noise stay as they are."
    )
    references = (CAUSAL_FEATURES,)
    settings: WhatIfSettings

    def fits(self, data: Dataset, methods: tuple[str, ...]) -> list[FitRequest]:
        """None are needed. A mistyped name is refused here, before the audit's fits begin."""
        if unknown := [name for name in self.settings.features if name not in data.x.columns]:
            raise InputError(
                f"The list of effects to scale names {format_names(unknown)}, but the covariates "
                f"are {format_names(data.x.columns, most=20)}.",
                Option("whatif.features"),
            )
        return []

    def run(self, data: Dataset, context: CheckContext) -> Section:
        scaled, why = _features_to_scale(data, self.settings.features, context)
        if not scaled:
            message = (
                "There is no effect to scale: no feature was found to be unstable, and no tier "
                "leaves any out. Tag the causal covariates, or name some in the setting "
                "whatif.features."
            )
            return Section.only("crossover", "not_applicable", message)
        training = data.take(~data.is_held_out)
        if (
            effective_units(training.unit, training.weight) < FEWEST_UNITS
            or np.ptp(training.y) == 0
        ):
            message = (
                f"The curve needs {FEWEST_UNITS} independent training rows and a target that "
                "varies."
            )
            return Section.only("crossover", "not_applicable", message)
        sample = training.sample(_MOST_ROWS, context.seed)
        if len(sample) < len(training):
            context.note(
                f"The what-if curve used a random sample of {len(sample):,} of {len(training):,} "
                "training rows."
            )

        everything = tuple(data.x.columns)
        rest = tuple(name for name in everything if name not in scaled)
        sets = tagged_sets(data)
        sets |= {"stable": rest, None: everything}
        # A tier may hold every covariate too, and that set must still come last.
        distinct = [*dict.fromkeys(s for s in sets.values() if s != everything), everything]
        fitted = loss_curves(sample, scaled, distinct, context.seed)
        curves = dict(zip(distinct, fitted, strict=True))
        labels = {everything: SET_LABELS[None]}
        for key, names in sets.items():
            labels.setdefault(
                names, "Without the scaled features" if key == "stable" else SET_LABELS[key]
            )
        lines = {labels[names]: curve for names, curve in curves.items()}

        measures = tuple(
            Measure.of("crossover", curves[names].crossover, covariates=key)
            for key, names in sets.items()
            if names != everything
        )
        never = [label for label, curve in lines.items() if math.isnan(curve.crossover.value)]
        message = (
            f"There is no crossover for {format_names(never)}: all covariates do better at every s."
        )
        no_crossover = Finding(code="crossover", outcome="not_applicable", message=message)
        return Section(
            summary=_summary(scaled, curves[rest].crossover, data),
            findings=(no_crossover,) if never else (),
            measures=measures,
            blocks=(_chart(lines, scaled, why, data),),
        )


def _features_to_scale(
    data: Dataset, chosen: tuple[str, ...], context: CheckContext
) -> tuple[tuple[str, ...], str]:
    """Their names, and the reason for choosing them."""
    if chosen:
        return chosen, "chosen in the settings"
    if (found := context.analysis("features")) and found.unstable:
        return found.unstable_covariates, "their effect differs between environments"
    for key, kept in reversed(tagged_sets(data).items()):
        if others := tuple(name for name in data.x.columns if name not in kept):
            return others, f"they are outside the {SET_LABELS[key].lower()} set"
    return data.roles.anti_causal, "they are tagged anti-causal"


def _summary(scaled: tuple[str, ...], crossover: Estimate, data: Dataset) -> str:
    names, loss = format_names(scaled, 4), SCORE_NAMES[data.task.proper_loss]
    opening = "In a scenario, not an observation:"
    if math.isnan(crossover.value):
        return (
            f"{opening} a linear model would have a lower {loss} with {names} than without, even "
            "if the effect reversed."
        )
    if crossover.high >= 1:
        return (
            f"A linear model gains nothing clear in {loss} from {names} even as trained, so these "
            "rows cannot say how much weaker the effect could get before it does harm."
        )
    return (
        f"{opening} a linear model would have a lower {loss} without {names} in an environment "
        f"where the effect is below {format_estimate(crossover)} times its strength in training."
    )


def _chart(lines: dict[str, Curve], scaled: tuple[str, ...], why: str, data: Dataset) -> XYChart:
    # More than two bands would hide one another.
    banded = len(lines) <= 2
    bands = " Bands are 95% intervals that take the fitted models as given." if banded else ""
    return XYChart(
        title="Expected loss as the chosen effects change",
        caption=(
            f"Scaled here, as {why}: {format_names(scaled)}. Each line is a linear model, trained "
            "on the training rows as they are and scored on unseen ones after those effects are "
            "multiplied by s. Lower is better. This assumes that effects are linear and add up, "
            "that the chosen ones all change by the same factor, and that the inputs, the other "
            "effects and the noise stay as they are. It is a scenario, not a forecast, and other "
            f"methods may cross elsewhere.{bands}"
        ),
        x_axis="Strength s of the chosen effects (1 as trained, 0 gone, −1 reversed)",
        y_axis=f"Expected {SCORE_NAMES[data.task.proper_loss]}",
        series=tuple(
            Series(
                name=label,
                x=tuple(SCALES.round(6)),
                y=tuple(curve.loss),
                low=tuple(curve.loss - curve.half_width) if banded else (),
                high=tuple(curve.loss + curve.half_width) if banded else (),
            )
            for label, curve in lines.items()
        ),
        slider=True,
    )


@hookimpl
def auditor_checks() -> list[type[Check]]:
    return [WhatIf]
