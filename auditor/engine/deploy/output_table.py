"""The table that `predict` gives: each row's position, id, predictions and oddities."""

from typing import Any

import numpy as np
import pandas as pd

from auditor.api import Ints, inert
from auditor.api.pipeline import ROWS_AT_ONCE
from auditor.engine.data.spellings import as_text
from auditor.engine.deploy.saved_columns import Marks

UNLIKE = "unlike_training"
"""The column that says why a row is unlike those that the model learned from."""


def output_table(
    row: Ints, ids: pd.Series | None, columns: dict[str, Any], marks: Marks | None
) -> pd.DataFrame:
    """It shares the memory of `columns`. `ids` are the subject's cells, under their name."""
    if marks is not None:
        columns = columns | {UNLIKE: _reasons(marks, len(row))}
    if ids is not None:
        name = "subject" if ids.name in ("row", *columns) else inert(str(ids.name))
        columns = {name: _inert_ids(ids)} | columns
    return pd.DataFrame({"row": row} | columns, copy=False)


def count_blank(table: pd.DataFrame) -> int:
    return int(table.filter(regex="^prediction").isna().all(axis=1).sum())


def _reasons(marks: Marks, rows: int) -> pd.Categorical:
    """Each combination of reasons is spelled once, however many rows have it."""
    texts, codes = [""], np.zeros(rows, dtype=np.int32)
    for reason, which in marks.items():
        earlier, places = np.unique(codes[which], return_inverse=True)
        codes[which] = len(texts) + places
        texts += [f"{texts[code]} | {reason}" if code else reason for code in earlier]
    places, distinct = pd.factorize(pd.Index([inert(text) for text in texts]))
    return pd.Categorical.from_codes(places[codes], distinct)


def _inert_ids(cells: pd.Series) -> pd.Series:
    starts = range(0, len(cells), ROWS_AT_ONCE)
    batches = (as_text(cells.iloc[start : start + ROWS_AT_ONCE]).to_pylist() for start in starts)
    texts = (pd.Series([id and inert(id) for id in ids]) for ids in batches)
    return pd.concat(texts, ignore_index=True)
