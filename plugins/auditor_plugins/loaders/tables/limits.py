"""How large a table may be. Each limit is checked before the memory is spent."""

from pathlib import Path

from auditor.api import InputError

MOST = {"rows": 20_000_000, "columns": 20_000, "cells": 500_000_000, "bytes": 4_000_000_000}


def check_size(path: Path, *, rows: int = 0, columns: int = 0, size: int = 0) -> None:
    """`size` is in bytes, after decompression."""
    found = {"columns": columns, "rows": rows, "cells": rows * columns, "bytes": size}
    for what, count in found.items():
        if count > MOST[what]:
            raise InputError(
                f'"{path.name}" is too large: it unpacks to at least {count:,} {what}, and the '
                f"limit is {MOST[what]:,}. Save a sample of its rows, or only the columns you need."
            )
