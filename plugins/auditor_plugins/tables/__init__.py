"""The loader `table`."""

import hashlib
import zlib
from pathlib import Path

import pandas as pd
import pyarrow as pa

from auditor.api import Context, FileDigest, InputError, Loader, Roles, Source, Table, hookimpl
from auditor_plugins.tables.formats import SUFFIXES, read_file
from auditor_plugins.tables.notation import Columns, blank_missing, rewrite_numbers
from auditor_plugins.tables.settings import TableSettings


class TableLoader(Loader):
    """Reads delimited text, workbooks, Parquet, ARFF and the files of SPSS, Stata and SAS."""

    id = "table"
    title = "Table"
    suffixes = SUFFIXES
    settings: TableSettings

    def load(self, source: Source, roles: Roles, context: Context) -> Table:
        path, notes = source.files[0], list[str]()
        try:
            columns = self._read(path, source.encoding, roles, notes)
            with path.open("rb") as file:
                sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        except (OSError, EOFError, zlib.error) as error:
            cause = getattr(error, "strerror", None) or f"it is damaged or cut short ({error})"
            raise InputError(f'Cannot read "{path}": {cause}.') from None
        cells = pa.table(blank_missing(columns, self.settings, notes)).to_pandas(
            types_mapper=_keep_in_arrow
        )
        cells.attrs["keep"] = self.settings.keep
        cells.attrs["dates"] = None if self.settings.dates == "auto" else self.settings.dates
        digest = FileDigest(name=path.name, sha256=sha256, size=path.stat().st_size)
        return Table(cells, (digest,), tuple(notes))

    def _read(self, path: Path, encoding: str | None, roles: Roles, notes: list[str]) -> Columns:
        file = read_file(path, encoding, roles, self.settings, notes)
        if file.typed:
            return file.columns
        as_typed = {roles.subject or "", *roles.ignore}
        return rewrite_numbers(file.columns, self.settings.decimal, file.delimiter, as_typed, notes)


def _keep_in_arrow(kind: pa.DataType) -> pd.ArrowDtype | None:
    """Text stays compact, and a long id with gaps in its column is not rounded to a float."""
    return pd.ArrowDtype(kind) if kind == pa.string() or pa.types.is_integer(kind) else None


@hookimpl
def auditor_loaders() -> list[type[Loader]]:
    return [TableLoader]
