"""What the report says of dependent rows."""

import numpy as np

from auditor.api import Action, Dataset, Finding, count_distinct, count_units
from auditor.api.stats import FEWEST_UNITS
from auditor.engine.data.dependence.variables import Dependence

_NARROW = 0.08


def dependence_finding(found: Dependence, data: Dataset) -> Finding:
    """`data` has the units of `found`."""
    count, name = count_distinct(data.unit), found.column and found.column.name
    actions: tuple[Action, ...] = ()
    if found.block_rows is None:
        alike, units = f'Rows with the same "{name}"', f'{count:,} groups of "{name}"'
        advice = (
            f'Split by "{name}" in any other validation: a split of rows would flatter a model.'
        )
        # A subject's rows leave the training set when any of them is held out.
        if name != data.roles.time and count_units(data.unit, data.environment).sum() < 1.1 * count:
            advice = f'Tag "{name}" as the subject (--subject). {advice}'
            actions = (Action.tag_as_subject(str(name)),)
    else:
        alike = f'Rows that are close in "{name}"' if name else "Neighbouring rows"
        units = f"{count:,} blocks of about {len(data) / count:,.0f} consecutive rows"
        advice = (
            "If a column says which rows belong together, tag it as the subject (--subject). Split "
            "by it, or by long blocks, in any other validation: a split of rows would flatter a "
            "model."
        )
    message = (
        f"{alike} are not independent. Within the {units}, {_likeness(found)}, so in that respect "
        f"the {len(data):,} rows say as much as {len(data) / found.design_effect:,.0f} independent "
        f"ones (design effect {found.design_effect:,.1f}). This audit keeps each of them on one "
        "side of its cross-validation, and counts it once in every interval and test."
    )
    if (narrow := 1 - found.variance_seen**0.5) > _NARROW:
        message += (
            f" Neighbouring blocks are still alike, so intervals may be about {narrow:.0%} too "
            "narrow. Tests allow for that."
        )
    few = np.count_nonzero(count_units(data.unit, data.environment) < FEWEST_UNITS)
    if few and len(data.environments) > 1:
        message += (
            f" In {few} of the {len(data.environments)} environments there are fewer than "
            f"{FEWEST_UNITS} of them, too few to judge it on its own."
        )
    return Finding(
        code="dependent-rows",
        outcome="concern",
        feature=name,
        message=message,
        brief=(
            f"{alike} are alike (design effect {found.design_effect:,.1f}), so this "
            f"audit's splits and intervals rest on {units}."
        ),
        advice=f"{advice} To take the rows as independent, say so (--units rows).",
        actions=actions,
    )


def few_groups_note(name: str, found: Dependence | None) -> str:
    """For a column that is nested in the environment, and has too few groups to be the units."""
    measured = f"Within its groups, {_likeness(found)}. " if found else ""
    return (
        f'Too many environments have fewer than {FEWEST_UNITS} values of "{name}" for those to be '
        f"the independent units. {measured}Differences between environments therefore include "
        "those between their few groups, and intervals hold for these groups, not for new ones."
    )


def _likeness(found: Dependence) -> str:
    what = "the outcome, beyond what the inputs explain,"
    if found.variable is not None:
        what = f'"{found.variable}"'
    digits = 2 if found.correlation >= 0.095 else 3
    return f"{what} has a correlation of {found.correlation:.{digits}f} between rows"
