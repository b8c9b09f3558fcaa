"""What the changes of effect and the reversals mean, in words."""

from functools import partial

from auditor.api import (
    Dataset,
    FeatureEffect,
    FeatureEffects,
    Finding,
    Roles,
    format_estimate,
    format_names,
    format_number,
)
from auditor_plugins.checks.features.slopes import Slopes

_MOST_CONCERNS = 25
TIERS = ("Causal", "Arguably causal", "Anti-causal", "No tier")


def claimed_tier(feature: str, roles: Roles) -> str:
    """The causal tier that the user gave this covariate."""
    tagged = roles.causal, roles.arguably_causal, roles.anti_causal, (feature,)
    return next(tier for tier, names in zip(TIERS, tagged, strict=True) if feature in names)


def outcome_name(data: Dataset, of_class: int | None) -> str:
    if of_class is None:
        return f'mean of "{data.roles.target}"'
    return f'share with outcome "{data.classes[of_class]}"'


def effect_findings(found: FeatureEffects, minimum: float) -> list[Finding]:
    """One for each unstable feature, and one for all the others."""
    findings = [_unstable(effect) for effect in found.unstable[:_MOST_CONCERNS]]
    if more := [effect.feature for effect in found.unstable[_MOST_CONCERNS:]]:
        message = f"The effects of {format_names(more)} also change between environments."
        findings.append(Finding(code="unstable-feature", outcome="concern", message=message))
    if rest := [effect for effect in found.effects if effect.outcome != "concern"]:
        findings.append(_quiet("unstable-feature", rest, "other " if findings else "", minimum))
    return findings


def _unstable(effect: FeatureEffect) -> Finding:
    where = f', most clearly in "{effect.environment}"' if effect.environment else ""
    message = (
        f'The effect of "{effect.feature}" on the outcome changes between environments{where}: by '
        f"{format_estimate(effect.change)} standard deviations of the outcome."
    )
    if effect.copies:
        message += f" It is hard to tell apart from {format_names(effect.copies, 3)}."
    return Finding(
        code="unstable-feature", outcome="concern", feature=effect.feature, message=message
    )


def _quiet(code: str, effects: list[FeatureEffect], other: str, minimum: float) -> Finding:
    """For features none of which is a concern."""
    which = f"the {other}feature" if len(effects) == 1 else f"the {len(effects):,} {other}features"
    clear = sum(effect.outcome == "clear" for effect in effects)
    if clear == len(effects):
        message = (
            f"For {which}, any change of effect between environments is below "
            f"{format_number(minimum)} standard deviations of the outcome."
        )
        return Finding(code=code, outcome="clear", message=message)
    tested = [effect for effect in effects if not effect.change.undefined_because]
    sentences = []
    if tested:
        widest = max(tested, key=lambda effect: effect.change.high)
        sentences.append(f"No change of effect that matters was shown for {which}.")
        if clear:
            sentences.append(
                f"For {clear:,} of them, a change above {format_number(minimum)} standard "
                "deviations of the outcome is ruled out."
            )
        if widest.change.high >= 1:
            sentences.append(f'For "{widest.feature}" even a very large one is not ruled out.')
        elif widest.change.high >= minimum:
            sentences.append(
                f'For "{widest.feature}" it could be as large as '
                f"{format_number(widest.change.high)} standard deviations of the outcome."
            )
        if not all(effect.complete for effect in tested):
            sentences.append("Some environments or rare values could not be compared.")
    reasons: dict[str, list[str]] = {}
    for effect in effects:
        if reason := effect.change.undefined_because:
            reasons.setdefault(reason, []).append(effect.feature)
    sentences += [
        f"A change in {format_names(names, 4)} could not be tested: {reason}."
        for reason, names in reasons.items()
    ]
    return Finding(code=code, outcome="inconclusive", message=" ".join(sentences))


def tier_findings(found: FeatureEffects, data: Dataset, minimum: float) -> list[Finding]:
    causes = data.roles.causal + data.roles.arguably_causal
    claimed = [effect for effect in found.effects if effect.feature in causes]
    if not claimed:
        return []
    conflicts = [
        Finding(
            code="tier-conflict",
            outcome="concern",
            feature=effect.feature,
            message=(
                f'"{effect.feature}" is tagged {claimed_tier(effect.feature, data.roles).lower()}, '
                "yet its effect changes between environments. Either the tier is wrong or a "
                "confounder is missing."
            ),
        )
        for effect in found.unstable
        if effect in claimed
    ]
    if conflicts:
        return conflicts[:_MOST_CONCERNS]
    return [_quiet("tier-conflict", claimed, "causal or arguably causal ", minimum)]


def reversal_findings(found: list[Slopes], data: Dataset) -> list[Finding]:
    findings = [
        Finding(
            code="reversal",
            outcome="concern",
            feature=slopes.feature,
            message=(
                f"Over all rows together the {outcome_name(data, slopes.of_class)} "
                f'{"rises" if slopes.pooled.value > 0 else "falls"} with "{slopes.feature}", with '
                f"slope {format_estimate(slopes.pooled)}, but within environments the slope is "
                f"{format_estimate(slopes.within)}. This is Simpson's reversal: a model that "
                "pools the environments can learn the wrong sign."
            ),
        )
        for slopes in reversals(found)[:_MOST_CONCERNS]
    ]
    if findings:
        return findings
    finding = partial(Finding, code="reversal")
    if not found:
        message = "A reversal needs a number or two-level category that varies within environments."
        return [finding(outcome="not_applicable", message=message)]
    if names := format_names((each.feature for each in found if each.outcome != "clear"), 4):
        message = f"No reversal of a slope was shown. It is not ruled out for {names}."
        return [finding(outcome="inconclusive", message=message)]
    message = (
        "No number or two-level category has a slope that reverses when environments are pooled."
    )
    return [finding(outcome="clear", message=message)]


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
    if found.unstable:
        names = format_names((effect.feature for effect in found.unstable), 5)
        text = (
            f"The effect on the outcome differs between environments for {names}, so what a model "
            "learns from that may not carry to a new one."
        )
    elif all(effect.outcome == "clear" for effect in found.effects):
        text = "Taken one at a time, the features act on the outcome alike in these environments."
    else:
        text = (
            "No feature was shown to act differently between environments, but these rows cannot "
            "rule it out."
        )
    if turned := reversals(slopes):
        names = format_names((each.feature for each in turned), 5)
        text += f" Pooling the environments reverses the slope of {names}."
    return text
