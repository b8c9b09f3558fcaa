"""Works out which of the target's classes each of a model's outputs is about."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from auditor.api import Dataset, Floats, InputError, Option, Table, format_names
from auditor.engine.data.columns import table_column
from auditor.engine.data.levels import are_no_and_yes, find_level
from auditor.engine.models.output_fit import best_order, clearly_better, clearly_worse, order_gain

_SAME = {"0": "False", "1": "True", "False": "0", "True": "1"}

Codes = list[int | None]
"""For each output, its position in `Dataset.classes`, or None for a class that no row has."""


class ClassOrder:
    """Matches a model's outputs to classes. `table` holds the rows of `data`."""

    def __init__(self, data: Dataset, table: Table, notes: list[str]) -> None:
        self._data, self._notes = data, notes
        if data.follow_up is None:
            target = table_column(table, str(data.roles.target), "categorical").values
        else:  # The target's cells are times. A model knows only of no event, 0, and the event, 1.
            target = pd.Series(pd.Categorical.from_codes(data.y, pd.Index(["0", "1"])))
        typed = target.cat.remove_unused_categories()
        self.levels: list[str] = list(typed.cat.categories)
        self._level = typed.cat.codes.to_numpy()
        self._class_of = [int(code) for code in pd.Series(data.y).groupby(self._level).first()]
        self._has_zero = "0" in self.levels or "False" in self.levels
        # The option may also give the order of a column's risk bands.
        stated = data.roles.classes
        self.stated = stated if any(self._stated_code(name) is not None for name in stated) else ()

    def code(self, name: str) -> int | None:
        """The class of the level that `name` stands for."""
        level = find_level(self.levels, name) or find_level(self.levels, _SAME.get(name, name))
        return None if level is None else self._class_of[self.levels.index(level)]

    def named(self, names: Sequence[str]) -> Codes | None:
        """By the model's own names. None unless they are the target's levels, give or take some."""
        codes = [self.code(name) for name in names]
        # 1 need not be the level "yes", nor the level 1 of a target of 0 to 4 that was made binary.
        merged = len(self.levels) > len(self._data.classes)
        if set(names) <= set(_SAME) and (merged or not self._has_zero):
            return None
        found = len(codes) - codes.count(None)
        return codes if names and found >= min(len(codes), len(self.levels)) else None

    def find(self, model: str, names: Sequence[str], outputs: Floats) -> Codes:
        """By name, or else as the user stated, or else sorted if nothing speaks against that.

        `outputs` is (rows, outputs), and each column rises with its class.
        """
        counted = all(name in (str(at), f"{at}.0", str(bool(at))) for at, name in enumerate(names))
        # Classes 0, 1 and 2 may be codes for any levels, such as 1, 2 and 3, unless one is 0.
        if names and tuple(names) == self._data.classes:
            return list(range(len(names)))
        if (codes := self.named(names)) and (not counted or self._has_zero):
            return codes
        width = outputs.shape[1]
        if self.stated:
            return self._as_stated(model, width)
        if not counted:
            raise InputError(
                f'The model "{model}" has the classes {format_names(names)}, and the target has '
                f"{format_names(self.levels)}. Which level is each of the model's, in turn?",
                Option("classes", tuple(self.levels), ordered=True),
            )
        return self._sorted(model, outputs)

    def _stated_code(self, name: str) -> int | None:
        classes = self._data.classes
        return classes.index(name) if name in classes else self.code(name)

    def _as_stated(self, model: str, width: int) -> Codes:
        codes = [self._stated_code(name) for name in self.stated]
        found = len(codes) - codes.count(None)
        whole = found >= len(self.levels) or found == width
        if len(codes) != width or len(set(self.stated)) < width or not whole:
            raise InputError(
                f'The model "{model}" has {width} classes, and the order given for them is '
                f"{format_names(self.stated)}. Each must be named once, as the target spells it.",
                Option("classes", tuple(self.levels), ordered=True),
            )
        return codes

    def _sorted(self, model: str, outputs: Floats) -> Codes:
        data, width = self._data, outputs.shape[1]
        if width == len(data.classes):
            names, truth, codes = list(data.classes), data.y, list(range(width))
        elif width == len(self.levels):
            names, truth, codes = self.levels, self._level, self._class_of
        else:
            raise InputError(
                f'The model "{model}" gives {width} values for each row and does not name them, '
                f"and the target has {len(self.levels)} levels ({format_names(self.levels)}). If "
                "they are classes, name each in turn with --classes, even one that no row has."
            )
        numbers = pd.to_numeric(pd.Series(names), errors="coerce")
        numeric = bool(numbers.notna().all())
        # Libraries sort capitals first, and know nothing of which class is the positive one.
        usual = np.argsort(np.argsort(numbers.to_numpy() if numeric else np.array(names)))
        if len(names) < len(self.levels):
            usual = np.arange(width)
        known = ~np.isnan(outputs).any(axis=1)
        sample = (outputs[known], truth[known], data.unit[known])
        best = best_order(*sample[:2])
        gain = order_gain(*sample, best)
        if (usual != np.arange(width)).any():
            doubt = clearly_better(gain) or not clearly_worse(order_gain(*sample, usual))
        elif numeric or len(names) < len(self.levels) or are_no_and_yes(names):
            # With two such classes, a model that ranks backwards is a finding and not a question.
            doubt = width > 2 and clearly_better(gain)
        else:
            doubt = gain.value > 0
        if doubt:
            fitting = format_names((names[code] for code in np.argsort(best)), most=20)
            raise InputError(
                f'The model "{model}" does not name its classes, and their order cannot be taken '
                "for granted. A single output is about the last class."
                + (f" These rows suggest {fitting}." if clearly_better(gain) else ""),
                Option("classes", tuple(names), ordered=True),
            )
        self._notes.append(
            f'"{model}" does not name its classes. They were taken in this order: '
            f"{format_names(names, most=50)}."
        )
        return list(codes)
