"""Reads new rows for a saved model: their inputs and their environments."""

import numpy as np
import pandas as pd

from auditor.api import (
    InputError,
    Ints,
    NewRows,
    Option,
    Rows,
    Table,
    column_key,
    format_names,
)
from auditor.engine.data import loading
from auditor.engine.data.levels import id_fillers
from auditor.engine.data.reading import OTHER_LEVELS
from auditor.engine.data.spellings import Spellings
from auditor.engine.deploy.saved_columns import UNKNOWN, Marks, SavedColumn
from auditor.engine.deploy.saved_models import ModelCard, SavedModel
from auditor.engine.running.context import JobContext
from auditor.engine.study import Study, revise

_ALL_ROWS, _BLANK = "all rows", "(blank)"


def load_new_rows(model: SavedModel, table: Table | None, context: JobContext) -> Table:
    """The rows of the context's study, or else `table`, under the model's names of columns."""
    card, study = model.card, context.study
    roles, inputs = study.roles, card.covariates | card.confounders
    columns = dict(card.score.columns) if card.score else {}
    if card.environment and not roles.environment:
        columns |= card.environment.columns
    if card.target:
        columns[roles.target or card.target.column] = card.target.reading
    if event := card.target and card.target.event:
        columns[roles.event or event.column] = event.reading
    columns |= inputs
    if table is None:
        numeric = [name for name, column in columns.items() if column.kind == "numeric"]
        tags = {
            "subject": roles.subject or card.subject,
            "numeric": numeric,
            "categorical": [name for name in columns if name not in numeric],
            # A loader may leave out rows that have no target.
            "target": None,
        }
        study = revise(study, tags)
        if card.knows_readings:
            notations = {
                column_key(name): column.notation if column.has_numbers else None
                for name, column in columns.items()
            }
            new = NewRows(**dict(study.data), notations=notations, settings=card.table_settings)
            study = study.model_copy(update={"data": new})
        table = loading.load(study, context.registry, context, preparation=model.preparation)
    table = loading.with_spellings(table, [*columns, *filter(None, [card.weight])])
    context.notes += table.notes
    needed = {
        "The model needs": [
            *card.covariates,
            *card.required,
            *(card.score.columns if card.score else ()),
        ],
        "--subject names": [roles.subject],
        "--environment names": roles.environment_columns if card.environment else [],
        "--target names": [roles.target] if card.target else [],
        "--weight names": [roles.weight] if card.learns_from_site else [],
    }
    for whose, names in needed.items():
        if absent := [name for name in dict.fromkeys(names) if name and name not in table.cells]:
            raise InputError(
                f"{whose} the column {format_names(absent)}, which the data lacks. Columns and "
                "embeddings in another file are added with --join."
            )
    for what, given, used in (
        ("environment", roles.environment, card.environment),
        ("outcomes", roles.target, card.target),
        ("events", roles.event, event),
        ("weights", roles.weight, card.learns_from_site),
    ):
        if given and not used:
            context.note(f"This model needs no {what}, so that column was not read.")
    return table


def new_rows(
    card: ModelCard, table: Table, context: JobContext, marks: Marks, warnings: list[str]
) -> Rows:
    study = context.study
    environment, environments = _environments(card, table, study, marks, warnings)
    unit = _units(table, study.roles.subject or card.subject)
    return Rows(
        x=_frame(card, table, card.covariates, marks, context, pool=True),
        z=_frame(card, table, card.confounders, marks, context, pool=False),
        arrays=table.arrays,
        environment=environment,
        environments=environments,
        unit=unit,
        row=table.cells.index.to_numpy(),
    )


def _units(table: Table, subject: str | None) -> Ints:
    """A code for each subject. A row with no id is a subject of its own."""
    rows = np.arange(len(table.cells))
    if subject is None or subject not in table.cells:
        return rows
    ids, _ = Spellings.of(table.cells[subject], table.notation(subject)).without_missing()
    codes = ids.without(id_fillers(ids)).codes
    return pd.factorize(np.where(codes < 0, -1 - rows, codes))[0]


def _environments(
    card: ModelCard, table: Table, study: Study, marks: Marks, warnings: list[str]
) -> tuple[Ints, tuple[str, ...]]:
    none = np.zeros(len(table.cells), dtype=int)
    if card.environment is None:
        return none, (_ALL_ROWS,)
    values = card.environment.read(table, study.roles.environment_columns, study.data.files)
    if values is None:
        serves = card.remedy.serves if card.remedy else ()
        one = format_names(serves) if len(serves) == 1 else "one new environment"
        warnings.append(
            f"The model needs each row's environment, and there is no column "
            f"{format_names(n for n in card.environment.columns if n not in table.cells)}. All "
            f"rows were taken to be from {one}. If they are not, add it. "
            f"{Option('environment').as_sentence()}"
        )
        return none, serves if len(serves) == 1 else (_ALL_ROWS,)
    if (blank := values.isna().to_numpy()).any():
        marks["a blank environment"] = blank
        warnings.append("The rows whose environment is blank were taken to be from one new one.")
    codes, levels = pd.factorize(values, use_na_sentinel=False)
    places, names = pd.factorize(levels.astype(object).fillna(_BLANK))
    return places[codes], tuple(map(str, names))


def _frame(
    card: ModelCard,
    table: Table,
    columns: dict[str, SavedColumn],
    marks: Marks,
    context: JobContext,
    *,
    pool: bool,
) -> pd.DataFrame:
    """With `pool`, unknown levels join the rare ones, where the model has those."""
    frame = {}
    for name, column in columns.items():
        cells = table.cells.get(name, pd.Series(np.nan, table.cells.index, name=name))
        if not card.knows_readings:
            column = column.completed_from(cells, table.notation(name))
        values, found = column.read(cells, table.notation(name))
        if pool and isinstance(values, pd.Categorical) and OTHER_LEVELS in column.levels:
            values = values.set_categories(list(column.levels))
            values[found[UNKNOWN]] = OTHER_LEVELS
        if name in table.cells:
            # An odd scan is odd in many of an atlas's regions at once.
            regions = table.arrays and table.arrays.regions
            where = "a region of the atlas" if regions and name in regions.columns else f'"{name}"'
            for why, rows in found.items():
                if rows.any():
                    reason = f"{why} {where}"
                    marks[reason] = context.spill(rows | marks.get(reason, False))
        frame[name] = context.spill(values)
    return pd.DataFrame(frame, index=pd.RangeIndex(len(table.cells)), copy=False)
