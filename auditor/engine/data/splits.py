"""Which rows each model is trained and scored on.

Each set of left-out environments gets one model for its own rows (`ood`) and some cross-validated
ones for unseen rows of its training environments (`id`). A drop is then always a comparison of
models with the same training environments and nearly the same number of rows. With a time column,
`time_splits` makes them instead.
"""

import math
from dataclasses import dataclass

import numpy as np

from auditor.api import (
    Dataset,
    Estimate,
    Ints,
    Mask,
    Split,
    assign_folds,
    count_distinct,
    format_names,
)
from auditor.api.coded_columns import target_columns
from auditor.api.stats import FEWEST_UNITS
from auditor.engine.data.time_splits import Timeline

_FOLDS = 5
_MOST_GROUPS = 5
_FEWEST_UNITS = 10
_MOST_SHARED = 0.2
# In standard deviations of the outcome.
_LEAST_BIAS, _LEVEL_OF_BIAS = 0.03, 0.001
_SHARED_UNITS = (
    "The environments share their groups of dependent rows. A model that is scored on one "
    "environment has learned from the same groups in the others, so its scores there may be better "
    "than they would be on new groups."
)


@dataclass(frozen=True)
class Splits:
    splits: tuple[Split, ...]
    description: str
    notes: tuple[str, ...] = ()


def make_splits(data: Dataset, seed: int) -> Splits:
    groups = _groups(data)
    if data.time is not None:
        timeline = Timeline.of(data, groups)
        _, scorer, slot = _share_rows(data, groups, timeline.folds, seed)
        made = tuple(timeline.splits(scorer, slot % timeline.folds))
        return Splits(made, timeline.describe(made), tuple(timeline.notes(made)))
    # Every row is scored in distribution once. With several groups, it falls to the folds of one
    # of the other groups, so that more groups need fewer folds each.
    folds = _FOLDS if len(groups) == 1 else math.ceil((_FOLDS - 1) / (len(groups) - 1))
    own_group, scorer, slot = _share_rows(data, groups, folds, seed)

    splits: list[Split] = []
    notes = []
    for number, group in enumerate(groups):
        inside = own_group == number
        pool = _apart_from(data, inside)
        names = format_names(data.environments[code] for code in group)
        shared = int((~pool & ~inside).sum())
        in_parts = bool(data.roles.subject) and _would_bias(data, pool, ~pool & ~inside)
        if in_parts:
            pool = ~inside
            notes.append(
                f"{shared:,} other rows belong to subjects who also have rows in {names}. Their "
                "outcomes differ from the rest's, so to drop them would bias every model. Each "
                "subject there was instead scored by a model that saw none of that subject's rows."
            )
        elif shared and not data.roles.subject:
            notes.append(f"{shared:,} training rows were dropped as copies of rows of {names}.")
        elif shared:
            notes.append(
                f"{shared:,} rows were dropped from training while {names} was held out, because "
                "their subjects also have rows there. That leaves fewer subjects with many rows, "
                "which can itself lower the held-out scores."
            )
        also_trained_on = np.isin(data.unit[inside], data.unit[pool]).sum()
        if not in_parts and also_trained_on > _MOST_SHARED * inside.sum():
            notes.append(_SHARED_UNITS)
        if count_distinct(data.unit[pool]) < _FEWEST_UNITS:
            without = f" without {names}" if group else ""
            notes.append(
                f"No model was trained{without}: there are fewer than {_FEWEST_UNITS} independent "
                "rows or subjects to train on."
            )
            continue
        if in_parts:
            for part in np.unique(slot[inside]):
                train, test = pool & (slot != part), inside & (slot == part)
                splits.append(Split("ood", group, np.flatnonzero(train), np.flatnonzero(test)))
        elif group:
            splits.append(Split("ood", group, np.flatnonzero(pool), np.flatnonzero(inside)))
        for fold in range(folds):
            test = pool & (scorer == number) & (slot % folds == fold)
            train = pool & ~np.isin(data.unit, data.unit[test])
            if test.any() and train.any():
                splits.append(Split("id", group, np.flatnonzero(train), np.flatnonzero(test)))
    return Splits(tuple(splits), _describe(data, len(groups)), tuple(dict.fromkeys(notes)))


def training_rows(data: Dataset) -> Ints:
    """Rows that a final model may learn from: all but held-out environments and their subjects.

    Those subjects' other rows stay if to drop them would bias it, as in the splits.
    """
    kept, held = _apart_from(data, data.is_held_out), data.is_held_out
    biased = data.roles.subject and _would_bias(data, kept, ~kept & ~held)
    return np.flatnonzero(~held if biased else kept)


def describe_without_training(data: Dataset) -> str:
    if data.external:
        return (
            "No method was trained. Every environment is held out, so every score is out of "
            "distribution, and each environment is compared with the others."
        )
    if not data.held_out:
        return "No method was trained. No outcomes are held out, so every score is in distribution."
    names = format_names(data.environments[code] for code in data.held_out)
    return f"No method was trained. Scores on {names} are out of distribution, and the rest are in."


def _share_rows(
    data: Dataset, groups: list[tuple[int, ...]], folds: int, seed: int
) -> tuple[Ints, Ints, Ints]:
    """Each row's own group, the group that scores it in distribution, and its slot.

    A slot is one fold of one of the groups that may score the row.
    """
    slots = max(1, len(groups) - 1) * folds
    classes = data.task.strata(data.y)
    strata = data.environment if classes is None else data.environment * len(data.classes) + classes
    slot = assign_folds(data.unit, slots, seed, strata) if slots > 1 else np.zeros_like(data.unit)
    own_group = np.full(len(data), len(groups))
    for number, group in enumerate(groups):
        own_group[np.isin(data.environment, group)] = number
    scorer = slot // folds
    return own_group, scorer + (scorer >= own_group), slot


def _apart_from(data: Dataset, rows: Mask) -> Mask:
    """All but these rows, their subjects and their copies. A day may have rows at every site."""
    own = data.unit if data.ungrouped is None else data.ungrouped
    return ~np.isin(own, own[rows])


def _would_bias(data: Dataset, kept: Mask, dropped: Mask) -> bool:
    """Whether the rows that are kept have other outcomes than they have with those dropped.

    Patients who come back, and so reach a second site, are the ones who were readmitted.
    """
    if min(count_distinct(data.unit[rows]) for rows in (kept, dropped)) < FEWEST_UNITS:
        return False
    share = dropped.sum() / (kept | dropped).sum()
    for outcome in target_columns(data, len(data.classes)).values():
        those, rest = (Estimate.mean(outcome[rows], data.unit[rows]) for rows in (dropped, kept))
        gap = (those - rest).tested("either")
        if gap.p_value < _LEVEL_OF_BIAS and share * abs(gap.value) > _LEAST_BIAS * outcome.std():
            return True
    return False


def _groups(data: Dataset) -> list[tuple[int, ...]]:
    """The sets of environments to leave out together."""
    count = len(data.environments)
    if data.held_out or count == 1:
        return [data.held_out]
    if count <= _MOST_GROUPS:
        return [(code,) for code in range(count)]
    from sklearn.model_selection import GroupKFold

    folds = GroupKFold(_MOST_GROUPS).split(data.row, groups=data.environment)
    return sorted(tuple(np.unique(data.environment[test]).tolist()) for _, test in folds)


def _describe(data: Dataset, groups: int) -> str:
    if len(data.environments) == 1:
        why = "one environment to score" if data.roles.environment else "no environment"
        text = f"{_FOLDS}-fold cross-validation. With {why}, every score is in distribution."
    elif data.held_out:
        names = format_names(data.environments[code] for code in data.held_out)
        text = (
            f"Held out and never trained on: {names}. In-distribution scores come from "
            f"{_FOLDS}-fold cross-validation on the other rows."
        )
    else:
        how = "Each environment was"
        if groups != len(data.environments):
            how = f"The environments were put in {groups} groups, and each group was"
        text = (
            f"{how} left out of training in turn. In-distribution scores come from unseen rows of "
            "the environments that were trained on."
        )
    if data.roles.subject:
        text += " A subject's rows stay on one side of every split."
    elif data.ungrouped is not None:
        text += " Each group or block of dependent rows stays in one fold."
    return text
