"""How a saved model reads the new rows' environments and outcomes, where it needs those."""

from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from auditor.api import (
    Dataset,
    Floats,
    FollowUp,
    InputError,
    Notation,
    Option,
    Record,
    Table,
    format_count,
    format_names,
    missing_codes,
)
from auditor.api.follow_up import CENSORED
from auditor.engine.data.columns import table_column
from auditor.engine.data.environments import (
    bin_edges,
    binned_column,
    categories,
    environment_column,
)
from auditor.engine.data.loading import environment_names
from auditor.engine.data.spellings import LIST_AS_MISSING, Spellings
from auditor.engine.deploy.saved_columns import SavedColumn, shareable_column


class SavedEnvironment(Record):
    columns: dict[str, SavedColumn]
    """Those whose values together name an environment. Their levels are the study's."""
    of_files: str | None = None
    """The one that named each row's file."""
    binned: str | None = None
    bins: str | None = None
    edges: tuple[float, ...] = ()

    @classmethod
    def of(cls, table: Table, data: Dataset) -> Self:
        names, bins = data.roles.environment_columns, data.roles.bins
        binned, columns, edges = binned_column(table, names, bins), {}, []
        shown = (*data.environments, *(data.unlabelled.environments if data.unlabelled else ()))
        # A report names these environments, and no smaller one.
        parts = {part for each in shown for part in (each, *each.split(" / "))}
        for name in names:
            column = table_column(table, name, "numeric" if name == binned else "categorical")
            if bins and name == binned:
                edges = bin_edges(table, column, bins)
            known = column.values[column.values.isin(parts)]
            columns[name] = SavedColumn.of(column.reading, known, has_blanks=True)
        of_files = table.file_column if table.file_column in names else None
        return cls(columns=columns, of_files=of_files, binned=binned, bins=bins, edges=tuple(edges))

    def read(
        self, table: Table, given: tuple[str, ...], files: tuple[Path, ...]
    ) -> pd.Series | None:
        """Each row's environment, or None if a column is absent.

        `given` are the user's columns, which stand in for the saved ones in their order.
        """
        if given and len(given) != len(self.columns):
            return environment_column(table, given, None).values
        found = {}
        for (saved, column), name in zip(self.columns.items(), given or self.columns, strict=True):
            if saved == self.of_files and not given and files:
                own = table.cells.get(table.file_column, environment_names(files)[0])
                found[saved] = pd.Series(own, table.cells.index).astype("category").array
            elif name not in table.cells:
                return None
            elif saved == self.binned:
                found[saved] = self._bins(table, name, column)
            else:
                found[saved] = column.read(table.cells[name], table.notation(name))[0]
        if len(found) == 1:
            return pd.Series(*found.values())
        kept = {name: Notation(keep=tuple(values.categories)) for name, values in found.items()}
        return environment_column(
            Table(pd.DataFrame(found), notations=kept), tuple(found), None
        ).values

    def _bins(self, table: Table, name: str, column: SavedColumn) -> pd.Categorical:
        """With the training rows' edges, and their order of day and month."""
        order = table.notation(name).dates or (column.dates and column.dates.order)
        notation = column.notation.model_copy(update={"dates": order})
        table = replace(table, notations={name: notation})
        return pd.Categorical(categories(table, name, self.bins, self.edges).values)


class SavedTarget(Record):
    column: str
    reading: SavedColumn
    codes: tuple[float, ...] = ()
    """For each of the reading's levels, its class or grade as in `Dataset.y`."""
    event: "SavedTarget | None" = None
    """If the column holds times, the one that says how each ended. Its codes are statuses."""
    horizon: float | None = None

    @classmethod
    def of(cls, table: Table, data: Dataset) -> Self:
        name = str(data.roles.target)
        if (follow_up := data.follow_up) is None:
            return cls._of_column(table, name, data)
        event = cls._of_column(table, str(data.roles.event), replace(data, y=follow_up.status))
        times = shareable_column(table, name, data, "numeric")
        return cls(column=name, reading=times, event=event, horizon=follow_up.horizon)

    @classmethod
    def _of_column(cls, table: Table, name: str, data: Dataset) -> Self:
        spellings = Spellings.of(table.cells[name], table.notation(name))
        numbers = spellings.spread(spellings.numbers())
        used = table.cells.index.isin(data.row)
        blanks = np.setdiff1d(missing_codes(numbers), numbers[used])
        if not (data.classes or data.grades):
            return cls(column=name, reading=shareable_column(table, name, data, "numeric", blanks))
        column = table_column(table, name, "categorical")
        codes = pd.Series(data.y).groupby(column.values.reindex(data.row).to_numpy()).first()
        codes = pd.Series({grade: at for at, grade in enumerate(data.grades)} | codes.to_dict())
        reading = SavedColumn.of(column.reading, codes.index.to_series(), True).with_codes(blanks)
        return cls(column=name, reading=reading, codes=tuple(codes[list(reading.levels)]))

    def read(self, table: Table, name: str) -> Floats:
        """As `Dataset.y`, with NaN where there is no outcome."""
        values, _ = self.reading.read(table.cells[name], table.notation(name))
        if not isinstance(values, pd.Categorical):
            return np.where(np.isin(values, missing_codes(values)), np.nan, values)
        if strange := [level for level in values.categories if level not in self.reading.levels]:
            raise InputError(
                f'Column "{name}" has the outcome {format_names(strange, most=3)}, and the model '
                f"knows {format_names(self.reading.levels)}. Correct it, or list it as missing.",
                LIST_AS_MISSING,
            )
        codes = pd.Series(self.codes, index=self.reading.levels, dtype=float)
        return codes.reindex(values.astype(object)).to_numpy()

    def read_follow_up(self, table: Table, name: str, event: str | None) -> FollowUp:
        """With a time of NaN for a row that has not been followed up."""
        assert self.event is not None and self.horizon is not None
        if (event := event or self.event.column) not in table.cells:
            raise InputError(
                f'The times in "{name}" need the column "{event}", which says whether each ended '
                "in the event or was censored.",
                Option("event"),
            )
        status = self.event.read(table, event)
        time = np.asarray(self.reading.read(table.cells[name], table.notation(name))[0], float)
        # A code such as 9999 beside a censored row says only that the event had not yet come.
        time = np.where(np.isin(time, missing_codes(time)) & (status != CENSORED), np.nan, time)
        if (unusable := (time < 0) | (np.isnan(time) != np.isnan(status))).any():
            raise InputError(
                f'In {format_count(int(unusable.sum()), "row")}, the time "{name}" is negative, or '
                f'only one of it and "{event}" is given. Leaving those out could bias the remedy. '
                "Give both, for censored rows too, or leave both blank."
            )
        return FollowUp(time, np.nan_to_num(status).astype(int), self.horizon)
