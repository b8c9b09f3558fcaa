"""Keeps the results of an audit whose files could not be written."""

import contextlib
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from auditor.api import InputError, Report
from auditor.engine.files import write_atomically
from auditor.engine.plugins.registry import Registry
from auditor.engine.running.caches import rescue_folder
from auditor.engine.study import Study
from auditor.engine.study.sharing import shareable
from auditor.engine.study.study_file import save_study


def rescue(
    report: Report,
    study: Study | None,
    registry: Registry,
    unwritten: Mapping[str, Callable[[Path], None]] | None = None,
) -> Path:
    """Write the report as JSON into a new private folder, and return the path of that file.

    `study` is as for `save_report`, and is also saved beside the report, with paths that lead to
    the data. `unwritten` has a writer for each further file, by its name. Raises `InputError` if
    the report or one of those cannot be written there either.
    """
    parent = rescue_folder()
    try:
        folder = Path(tempfile.mkdtemp(prefix=time.strftime("%Y-%m-%d-%H%M-"), dir=parent))
    except OSError as error:
        raise InputError(f'Cannot write in "{parent}": {error.strerror}.') from None
    path = folder / "report.json"
    write_atomically(path, shareable(report, study, folder, registry).model_dump_json().encode())
    for name, write in (unwritten or {}).items():
        write(folder / name)
    if study and study.data.files:
        # Hashing fails if the data's disk has gone. The report holds the study too.
        with contextlib.suppress(InputError):
            save_study(study, folder / "study.toml", registry)
    return path
