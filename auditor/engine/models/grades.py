"""Works out which grade of an ordinal target each of a model's classes or labels is."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from auditor.api import Dataset, Floats, InputError, Option, format_names
from auditor.engine.data.columns import type_column
from auditor.engine.data.levels import match_levels

_MOST_LABELS = 60


def grade_names(data: Dataset) -> list[str]:
    """From the lowest to the highest."""
    return list(data.grades) or [f"{grade:.12g}" for grade in np.unique(data.y)]


def holds_grades(cells: pd.Series, data: Dataset) -> bool:
    """Whether a column has a few values, of which some are labels of the target's grades."""
    texts = cells.dropna().astype(str).unique().tolist()
    return len(texts) <= _MOST_LABELS and any(match_levels(data.grades, texts))


def grades_of_outputs(
    model: str, names: Sequence[str], width: int, data: Dataset, notes: list[str]
) -> Floats:
    """The grade that each of `width` outputs is about: by name, as stated, or from low to high."""
    own, grades = _by_name(names, data), _by_name(grade_names(data), data)
    counted = all(name in (str(at), f"{at}.0") for at, name in enumerate(names))
    # Classes 0 to 4 may be codes for the grades 1 to 5, as XGBoost requires.
    are_codes = counted and not set(grades) <= set(own)
    if len(own) == width and not np.isnan(own).any() and not (are_codes and grades[0] != 0):
        return own
    stated = _by_name(data.roles.classes, data)
    if len(stated) == width and not np.isnan(stated).any():
        return stated
    if counted and width == len(grades) and not data.roles.classes:
        notes.append(f'The outputs of "{model}" were taken as the grades from low to high.')
        return grades
    raise InputError(
        f'The model "{model}" gives {width} values for each row, and the target has the grades '
        f"{format_names(grade_names(data), most=20)}. Name the grade of each value in turn, even "
        "one that no row has.",
        Option("classes", tuple(grade_names(data)), ordered=True),
    )


def grades_of_labels(model: str, labels: NDArray[Any], data: Dataset, notes: list[str]) -> Floats:
    """Each row's predicted grade, or NaN for a blank."""
    typed = type_column(pd.Series(labels, name=model), "categorical").values
    names = list(typed.cat.categories)
    own, grades = _by_name(names, data), _by_name(grade_names(data), data)
    if np.isnan(own).any():
        strange = [name for name, grade in zip(names, own, strict=True) if np.isnan(grade)]
        raise InputError(
            f'"{model}" should hold numbers or the target\'s grades '
            f"({format_names(grade_names(data))}), and it has {format_names(strange, most=3)}. "
            "Spell its grades as the target does."
        )
    if set(own) <= set(range(len(grades))) and not set(own) <= set(grades):
        notes.append(f'The classes of "{model}" were taken to count the grades from 0.')
        own = grades[own.astype(int)]
    notes.append(f'"{model}" was read as predicted grades.')
    return np.asarray(np.append(own, np.nan)[typed.cat.codes.to_numpy()])


def _by_name(names: Sequence[str], data: Dataset) -> Floats:
    """A label's position, or else the number that a name spells, or else NaN."""
    numbers = pd.to_numeric(pd.Series(names, dtype=object), errors="coerce").to_numpy(float, True)
    for at, level in enumerate(match_levels(data.grades, names)):
        if level is not None:
            numbers[at] = data.grades.index(level)
    return np.asarray(numbers)
