"""Refuses, before any fit, a threshold or a criterion that none of the audit's models allows."""

from collections.abc import Sequence

from auditor.api import Dataset, FitRequest, InputError, Option, Predictions, format_names
from auditor.api.requirements import AT_A_THRESHOLD, Requirement, parse_requirements, site_measures
from auditor.api.thresholds import given_thresholds, model_thresholds

_TRAINED = Predictions(FitRequest("A trained method"), ())
_OUTPUTS = {"mean": "probabilities", "score": "a score that only ranks", "label": "classes"}


def check_decisions(data: Dataset, supplied: Sequence[Predictions], trains: bool) -> list[str]:
    """Returns notes on how the thresholds were read. `trains` is whether a method is fitted."""
    models = [*supplied, _TRAINED] if trains else list(supplied)
    if not models:
        return []
    _check_thresholds(data, models)
    for requirement in parse_requirements(data.roles.require):
        _check_requirement(requirement, data, models)
    return [note for model in models if data.roles.threshold and (note := _note(data, model))]


def _check_thresholds(data: Dataset, models: list[Predictions]) -> None:
    if data.roles.threshold and not data.task.is_binary:
        raise InputError(
            f"A threshold needs a target of two classes, and this one is {data.task}. Leave the "
            "threshold out, or say which of the target's values count as positive.",
            Option("positive"),
        )
    usable = {each.value for model in models for each in given_thresholds(data, model)}
    for value in (value for value in data.roles.threshold if value not in usable):
        needed = "a probability, above 0 and below 1"
        if models[0].scale == "score":
            needed = f'a value of "{models[0].request.method}" with rows on both sides of it'
        elif models[0].written_as == "percent":
            needed = "a percentage, above 0 and below 100"
        elif 1 <= value < 100:
            needed += f". For {value:g}%, give {value / 100:g}"
        raise InputError(
            f"The threshold {value:g} is impossible. It must be {needed}.", Option("threshold")
        )


def _check_requirement(requirement: Requirement, data: Dataset, models: list[Predictions]) -> None:
    name = requirement.measure
    able = [model for model in models if name in site_measures(data.task, model.scale)]
    if not able:
        scale = models[0].scale
        given = f" and {_OUTPUTS[scale]}" if data.classes else ""
        message = (
            f'"{name}" cannot be required, since it is not measured for a {data.task} target'
            f"{given}. The measures are {format_names(site_measures(data.task, scale), 20)}."
        )
        if scale == "score" and name in site_measures(data.task, "mean"):
            own = models[0].request.method
            message += f' It can be if "{own}" holds percentages or logits.'
            raise InputError(message, Option("scale", ("percent", "logit"), about=own))
        raise InputError(message, Option("require"))
    if name == "observed_expected" and data.y.min() < 0:
        raise InputError(
            f'"{name}" cannot be required of a target with negative values. Use '
            '"calibration_intercept", which is the mean outcome less the mean prediction.',
            Option("require"),
        )
    values = {each.value for model in able for each in model_thresholds(data, model)}
    if name in AT_A_THRESHOLD and not values:
        raise InputError(
            f'"{name}" cannot be required of a score until you say at which value you act.',
            Option("threshold"),
        )
    if (at := requirement.threshold) is not None and at not in values:
        raise InputError(
            f'A criterion is about "{name}" at {at:g}, which is not one of your thresholds.',
            Option("threshold", (f"{at:g}",)),
        )


def _note(data: Dataset, model: Predictions) -> str | None:
    own = given_thresholds(data, model)
    name = f'"{model.request.method}"' if model.supplied else "a trained method"
    if not own:
        return f"None of your thresholds is on the scale of {name}, so none was used for it."
    if model.scale == "label":
        return f"Since {name} gives classes, a threshold only weighs its errors in the net benefit."
    if model.scale == "score":
        side = "below" if model.negated else "above"
        values = " or ".join(each.words for each in own)
        return f"For {name}, a row is called positive at or {side} a score of {values}."
    risks = " or ".join(f"{each.words} (the threshold {each.value:g})" for each in own)
    return f"For {name}, a row is called positive at or above a risk of {risks}."
