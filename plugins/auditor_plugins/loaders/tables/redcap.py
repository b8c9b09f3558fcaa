"""Carries a REDCap record's base row to the rows of its repeats and its later events."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from auditor.api import Ints, Mask, Roles, format_names
from auditor_plugins.loaders.tables.grid import Spill, to_mask

# As in an export of raw data, and in one with labels.
_INSTANCE = ("redcap_repeat_instance", "Repeat Instance")
_EVENT = ("redcap_event_name", "Event Name")


def with_base_rows(
    columns: dict[str, pa.ChunkedArray], roles: Roles, notes: list[str], spill: Spill
) -> dict[str, pa.ChunkedArray]:
    """No row is left out. Any other table is returned as it is."""
    instance = next((name for name in _INSTANCE if name in columns), None)
    event = next((name for name in _EVENT if name in columns), None)
    record = next(iter(columns))
    if record in (instance, event) or not (instance or event):
        return columns
    rows = np.arange(len(columns[record]))
    has_id = _filled(columns[record])
    is_base = has_id & ~_filled(columns[instance]) if instance else has_id
    of_event = _first_rows([columns[name] for name in (record, event) if name], is_base)
    of_record = _first_rows([columns[record]], is_base)
    columns, carried = dict(columns), []
    for name, column in columns.items():
        filled = _filled(column)
        # What is asked only at a record's first event, such as its sex, holds at the later ones.
        asked_once = event and not filled[of_record != rows].any()
        source = of_record if asked_once else np.where(is_base, rows, of_event)
        source = np.where(filled | ~filled[source], rows, source)
        if (source == rows).all():
            continue
        # Copies of one outcome would be split between training and test.
        if name == roles.target and not roles.subject:
            notes.append(
                f'The target "{name}" stands once in each REDCap record. Tag the record id as the '
                "subject to have it carried to the record's other rows."
            )
            continue
        columns[name] = spill(column.take(source))
        carried.append(name)
    if carried:
        notes.append(
            "The file is a REDCap export, so each record's base row was carried to its other rows "
            f"in {format_names(carried)}."
        )
    return columns


def _filled(column: pa.ChunkedArray) -> Mask:
    """An export that has been through R has "NA" in its empty cells."""
    return to_mask(pc.not_equal(column, "NA") if column.type == pa.string() else column.is_valid())


def _first_rows(keys: list[pa.ChunkedArray], is_base: Mask) -> Ints:
    """For each row, the first base row that has its keys; or the row itself, if none has."""
    rows = pd.Series(np.arange(len(is_base)))
    groups = rows.where(is_base).groupby([key.cast(pa.string()).to_pandas() for key in keys])
    return groups.transform("first").fillna(rows).to_numpy(dtype=np.int64)
