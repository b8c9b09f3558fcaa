"""What the changes of effect and the reversals mean, in words."""

import math

from auditor.api import (
    Dataset,
    FeatureEffect,
    FeatureEffects,
    Finding,
    Outcome,
    Roles,
    format_estimate,
    format_names,
    format_number,
)
from auditor.api.coded_columns import outcome_words
from auditor_plugins.checks.features.slopes import Slopes

LOGISTIC_SD = math.pi / math.sqrt(3)
"""The standard deviation of the logistic distribution. It puts log-odds on the target's scale."""
_MOST_CONCERNS = 25
TIERS = ("Causal", "Arguably causal", "Anti-causal", "No tier")


def claimed_tier(feature: str, roles: Roles) -> str:
    """The causal tier that the user gave this covariate."""
    tagged = roles.causal, roles.arguably_causal, roles.anti_causal, (feature,)
    return next(tier for tier, names in zip(TIERS, tagged, strict=True) if feature in names)


def outcome_name(data: Dataset, of_class: int | None) -> str:
    if of_class is None:
        return f'mean of "{data.roles.target}"'
    return f"share with {outcome_words(data, of_class)}"


def effect_findings(found: FeatureEffects, data: Dataset, minimum: float) -> list[Finding]:
    """One for each unstable feature, and one for all the others."""
    findings = [_unstable(effect, data) for effect in found.unstable[:_MOST_CONCERNS]]
    if more := [effect.feature for effect in found.unstable[_MOST_CONCERNS:]]:
        brief = f"The effects of {format_names(more, 4)} also change between environments."
        findings.append(_finding("unstable-feature", "concern", brief))
    if rest := [effect for effect in found.effects if effect.outcome != "concern"]:
        kind = "other " if findings else ""
        findings.append(_quiet("unstable-feature", rest, kind, data, minimum))
    return findings


def _finding(
    code: str, outcome: Outcome, brief: str, *rest: str, feature: str | None = None
) -> Finding:
    message = " ".join([brief, *rest])
    return Finding(code=code, outcome=outcome, feature=feature, message=message, brief=brief)


def readable_change(change: float, data: Dataset) -> float:
    """A change of effect as an odds ratio for a class, and else in standard deviations."""
    return math.exp(min(change * LOGISTIC_SD, 10)) if data.classes else change


def _number(change: float, data: Dataset) -> str:
    return f"{readable_change(change, data):,.2f}"


def _amount(change: float, data: Dataset) -> str:
    if data.classes:
        return f"a factor of {_number(change, data)} in the odds"
    return f"{_number(change, data)} standard deviations of the outcome"


def _between(effect: FeatureEffect, data: Dataset) -> str:
    if effect.environment in data.environments:
        return f'"{effect.environment}" and the other environments'
    if effect.environment:
        return "the smaller environments and the others"
    return format_names(data.environments) if len(data.environments) == 2 else "environments"


def _unstable(effect: FeatureEffect, data: Dataset) -> Finding:
    change = effect.change
    on = "" if effect.of_class is None else f' on outcome "{data.classes[effect.of_class]}"'
    size = (
        f'The effect of "{effect.feature}"{on} differs between {_between(effect, data)}, by '
        f"{_amount(change.value, data)} for a typical case"
    )
    message = f"{size} (95% interval {_number(change.low, data)} to {_number(change.high, data)})."
    if effect.environment:
        message += (
            " That is where it differs most, and the upper end holds for all that were compared."
        )
    if effect.copies:
        message += f" It is hard to tell apart from {format_names(effect.copies, 3)}."
    finding = _finding("unstable-feature", "concern", f"{size}.", feature=effect.feature)
    return finding.model_copy(update={"message": message})


def _quiet(
    code: str, effects: list[FeatureEffect], kind: str, data: Dataset, minimum: float
) -> Finding:
    """For features none of which is a concern. `kind` qualifies the word "feature"."""
    reasons: dict[str, list[str]] = {}
    for effect in effects:
        if reason := effect.change.undefined_because:
            reasons.setdefault(reason, []).append(effect.feature)
    untested = [
        f"A change in {format_names(names, 4)} could not be tested: {reason}."
        for reason, names in reasons.items()
    ]
    effects = [effect for effect in effects if effect.outcome != "not_applicable"]
    tested = [effect for effect in effects if not effect.change.undefined_because]
    if not tested:
        return _finding(code, "inconclusive" if effects else "not_applicable", *untested)
    which = f"the {kind}feature" if len(effects) == 1 else f"the {len(effects):,} {kind}features"
    widest = max(tested, key=lambda effect: effect.change.high)
    clear = sum(effect.outcome == "clear" for effect in effects)
    if clear == len(effects):
        brief = (
            f"For {which}, the effect in any one environment differs from that in the others by "
            f"at most {_amount(widest.change.high, data)}, for a typical case."
        )
        return _finding(code, "clear", brief, *untested)
    doubt = "not all could be compared everywhere"
    if widest.change.high >= 1:
        doubt = f'for "{widest.feature}" even a very large one is not ruled out'
    elif widest.change.high >= minimum:
        amount = _amount(widest.change.high, data)
        doubt = f'for "{widest.feature}" it could be as large as {amount}'
    sentences = [f"No change of effect that matters was shown for {which}, but {doubt}."]
    if clear:
        sentences.append(f"For {clear:,} of them, more than {_amount(minimum, data)} is ruled out.")
    if not all(effect.complete for effect in tested):
        sentences.append("Some environments or rare values could not be compared.")
    return _finding(code, "inconclusive", *sentences, *untested)


def tier_findings(found: FeatureEffects, data: Dataset, minimum: float) -> list[Finding]:
    causes = data.roles.causal + data.roles.arguably_causal
    claimed = [effect for effect in found.effects if effect.feature in causes]
    if not claimed:
        return []
    conflicts = [
        _finding(
            "tier-conflict",
            "concern",
            f'"{effect.feature}" is tagged {claimed_tier(effect.feature, data.roles).lower()}, yet '
            f"its effect differs between {_between(effect, data)}, by "
            f"{_amount(effect.change.value, data)}.",
            "The tier may be wrong, a confounder missing, or the input measured differently.",
            feature=effect.feature,
        )
        for effect in found.unstable
        if effect in claimed
    ]
    if conflicts:
        return conflicts[:_MOST_CONCERNS]
    return [_quiet("tier-conflict", claimed, "causal or arguably causal ", data, minimum)]


def reversal_findings(found: list[Slopes], data: Dataset) -> list[Finding]:
    if turned := reversals(found):
        return [_reversal(slopes, data) for slopes in turned[:_MOST_CONCERNS]]
    if not found:
        message = "A reversal needs a number or two-level category that varies within environments."
        return [Finding(code="reversal", outcome="not_applicable", message=message)]
    if names := format_names((each.feature for each in found if each.outcome != "clear"), 4):
        brief = f"No misleading reversal of a slope was shown. It is not ruled out for {names}."
        harmless = [
            f'Taken alone, the slope of "{each.feature}" reverses when environments are pooled, '
            f"but {each.harmless_because}."
            for each in found
            if each.harmless_because
        ]
        return [_finding("reversal", "inconclusive", brief, *harmless[:3])]
    brief = (
        "Taken alone, no number or two-level category has a slope that reverses by enough to "
        "matter when environments are pooled."
    )
    return [_finding("reversal", "clear", brief)]


def _reversal(slopes: Slopes, data: Dataset) -> Finding:
    pooled, within = ("rises", "falls") if slopes.pooled.value > 0 else ("falls", "rises")
    return _finding(
        "reversal",
        "concern",
        f"Over all rows the {outcome_name(data, slopes.of_class)} {pooled} with "
        f'"{slopes.feature}", by {format_number(abs(slopes.pooled.value))} per unit, but within '
        f"environments it {within}, by {format_number(abs(slopes.within.value))}.",
        f"The slopes are {format_estimate(slopes.pooled)} and {format_estimate(slopes.within)}.",
        "This is Simpson's reversal. No other input accounts for it, so a model that pools the "
        "environments can learn the wrong sign.",
        feature=slopes.feature,
    )


def reversals(found: list[Slopes]) -> list[Slopes]:
    """Largest first."""
    shown = [slopes for slopes in found if slopes.outcome == "concern"]
    return sorted(shown, key=lambda slopes: -slopes.reversal.value)


def wild_values(data: Dataset, count: int) -> str:
    """To follow the summary, if `count` of the target's values were replaced."""
    rows = "1 row has a value" if count == 1 else f"{count:,} rows have values"
    return (
        f' {rows} of "{data.roles.target}" far beyond all the others, which would hide every '
        "effect. This section uses the nearest other value instead. Check the table for errors."
    )


def summary(found: FeatureEffects, slopes: list[Slopes]) -> str:
    sentences = []
    if found.unstable:
        names = format_names((effect.feature for effect in found.unstable), 5)
        sentences.append(f"The effect on the outcome differs between environments for {names}.")
    if turned := reversals(slopes):
        names = format_names((each.feature for each in turned), 5)
        sentences.append(f"Pooling the environments reverses the slope of {names}.")
    if sentences:
        return " ".join(sentences)
    if {effect.outcome for effect in found.effects} - {"not_applicable"} == {"clear"}:
        return (
            "Taken one at a time, no feature's effect differs between these environments by enough "
            "to matter. This does not compare the outcome's level, or features that act together."
        )
    return (
        "No one feature was shown here to act differently between environments, but these rows "
        "cannot rule it out."
    )
