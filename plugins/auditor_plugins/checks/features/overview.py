"""The charts and the table that set the features side by side."""

from auditor.api import (
    OUTCOME_LABELS,
    Block,
    Estimate,
    FeatureEffect,
    Interval,
    IntervalChart,
    Roles,
    TableBlock,
    format_estimate,
    format_number,
    format_p,
)
from auditor_plugins.checks.features.claims import TIERS, claimed_tier
from auditor_plugins.checks.features.information import FeatureShifts

_MOST_IN_A_CHART = 20
_MOST_IN_THE_TABLE = 30


def overview(
    effects: list[FeatureEffect],
    shifts: dict[str, FeatureShifts],
    moves: dict[str, float],
    roles: Roles,
) -> list[Block]:
    """`effects` are in order of interest."""
    concept = {name: each.concept for name, each in shifts.items()}
    ranked = sorted(concept, key=lambda name: -concept[name].value)
    shown = effects[:_MOST_IN_THE_TABLE]
    return [
        TableBlock(
            title="Features",
            caption=(
                "Shift is what the feature alone reveals about the environment. Move is the gap "
                "between its highest and lowest environment mean, in its own standard deviations. "
                "Change of effect is how far its contribution to the outcome differs between one "
                "environment and the rest, in standard deviations of the outcome, once curvature, "
                "the other features and each environment's level are allowed for. Intervals are "
                "95%. Shift and change of effect are lower bounds, since bins and smooth curves "
                f"miss finer patterns.{_some(len(shown), len(effects), 'most notable')}"
            ),
            columns=("Feature", "Shift (bits)", "Move", "Change of effect", "p-value", "Outcome"),
            rows=tuple(
                (
                    effect.feature,
                    format_estimate(shifts[effect.feature].shift),
                    format_number(moves[effect.feature]) if effect.feature in moves else "",
                    format_estimate(effect.change),
                    format_p(effect.change.p_value),
                    OUTCOME_LABELS[effect.outcome],
                )
                for effect in shown
            ),
        ),
        IntervalChart(
            title="Concept shift given each feature alone",
            caption=(
                "How much the outcome still differs between environments once this one feature is "
                "known. When the outcome's rate differs, even pure noise scores about the label "
                "shift, so only a change of effect marks a feature as unstable. Bars are 95% "
                "intervals. Each feature is taken in bins, which miss finer patterns, so read "
                "these as lower bounds."
                f"{_some(_MOST_IN_A_CHART, len(ranked), 'largest')}"
            ),
            axis="Bits",
            reference=0,
            intervals=_by_tier({name: concept[name] for name in ranked[:_MOST_IN_A_CHART]}, roles),
        ),
    ]


def _by_tier(estimates: dict[str, Estimate], roles: Roles) -> tuple[Interval, ...]:
    """Grouped by tier, so that the tiers take their colours in one order."""
    return tuple(
        Interval(
            label=name, series=tier * bool(roles.tiered), value=e.value, low=e.low, high=e.high
        )
        for tier in TIERS
        for name, e in estimates.items()
        if claimed_tier(name, roles) == tier
    )


def _some(shown: int, total: int, which: str) -> str:
    return f" These are the {shown} {which} of {total:,}." * (shown < total)
