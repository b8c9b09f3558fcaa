"""Saves a report through an exporter, with the study that repeats it, and opens a saved one."""

import contextlib
import json
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.resources import files
from pathlib import Path

from pydantic import ValidationError

from auditor.api import Comparison, Exporter, InputError, Report
from auditor.engine.files import check_format, explaining_os_errors, first_problem, write_atomically
from auditor.engine.plugins.registry import AllSettings, Registry, configure
from auditor.engine.running.caches import rescue_folder
from auditor.engine.study import Study
from auditor.engine.study.sharing import shareable
from auditor.engine.study.study_file import save_study


class ExportFailed(Exception):
    """An exporter raised. The report itself is intact."""


def exporter_for(path: Path, registry: Registry) -> type[Exporter]:
    exporters = registry.all(Exporter)
    for exporter in exporters:
        if path.name.lower().endswith(exporter.suffix):
            return exporter
    suffixes = " or ".join(exporter.suffix for exporter in exporters)
    raise InputError(f'Cannot tell the format of "{path.name}". End its name with {suffixes}.')


@contextlib.contextmanager
def preparing_exporters(paths: Iterable[Path], registry: Registry) -> Iterator[None]:
    """Let the exporters of these files load what they need, while the body waits for an audit."""
    with ThreadPoolExecutor(1) as thread:
        for exporter in {exporter_for(path, registry) for path in paths}:
            # Nobody asks for the result: rendering meets the same fault, and reports it.
            thread.submit(lambda each: each().prepare(), exporter)
        yield


def save_report(
    report: Report,
    path: Path,
    registry: Registry,
    settings: AllSettings,
    study: Study | None = None,
    reword: Callable[[str], str] = str,
) -> None:
    """`study` must be the one that made the report. Without it, the report keeps its own recipe."""
    exporter = configure(exporter_for(path, registry), settings)
    exporter.reword = reword
    report = shareable(report, study, path.parent, registry)
    _export(exporter, partial(exporter.render, report), path)


def comparison_exporter(path: Path, registry: Registry) -> type[Exporter]:
    able = [exporter for exporter in registry.all(Exporter) if exporter.can_compare]
    for exporter in able:
        if path.name.lower().endswith(exporter.suffix):
            return exporter
    suffixes = " or ".join(exporter.suffix for exporter in able)
    raise InputError(f'A comparison cannot be written as "{path.name}". End it with {suffixes}.')


def save_comparison(
    comparison: Comparison,
    path: Path,
    registry: Registry,
    settings: AllSettings,
    reword: Callable[[str], str] = str,
) -> None:
    exporter = configure(comparison_exporter(path, registry), settings)
    exporter.reword = reword
    _export(exporter, partial(exporter.render_comparison, comparison), path)


def _export(exporter: Exporter, render: Callable[[], bytes], path: Path) -> None:
    try:
        content = render()
    except InputError:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise ExportFailed(f'The exporter "{exporter.id}" failed. {cause}') from error
    write_atomically(path, content)


def report_suffixes(registry: Registry) -> tuple[str, ...]:
    """The endings of the files that `load_report` opens."""
    return tuple(exporter.suffix for exporter in registry.all(Exporter) if exporter.can_read)


def load_report(path: Path, registry: Registry | None = None) -> Report:
    """No other file is touched, whatever the report's study names."""
    registry = registry or Registry()
    suffixes = report_suffixes(registry)
    if not path.name.lower().endswith(suffixes):
        endings = " or ".join(suffixes)
        raise InputError(f'"{path.name}" is not a saved report, whose name ends with {endings}.')
    try:
        content = json.loads(exporter_for(path, registry)().read(path.read_bytes()))
    except OSError as error:
        raise InputError(f'Cannot read "{path}": {error.strerror}.') from None
    except InputError as error:
        raise InputError(f'Cannot open "{path}". {error}') from None
    except (ValueError, RecursionError) as error:
        raise InputError(f'The report in "{path}" is not valid JSON: {error}.') from None
    check_format(path, content, "report", newest=2)
    try:
        report = Report.model_validate(content | {"format": 2})
    except ValidationError as error:
        raise InputError(f'The report "{path}" is damaged at {first_problem(error)}') from None
    return _from_format_1(report) if content["format"] == 1 else report


def _from_format_1(report: Report) -> Report:
    """Format 1 declared no concerns and no glossary: the program then knew its own checks'."""
    known = json.loads((files("auditor_resources") / "format_1.json").read_bytes())
    fields = report.model_dump()
    for statement in fields["provenance"]["statements"]:
        statement["glossary"] = known["glossary"]
    for section in fields["sections"]:
        codes = {finding["code"] for finding in section["findings"]}
        section["concerns"] = [each for each in known["concerns"] if each["code"] in codes]
        section["is_check"] = "method-failed" not in codes
    return Report(**fields)


def rescue(
    report: Report,
    study: Study | None,
    registry: Registry,
    unwritten: Mapping[str, Callable[[Path], None]],
) -> Path:
    """Keep a report that could not be written: as JSON in a new private folder. Returns its path.

    `study` is as for `save_report`, and is also saved beside the report, with paths that lead to
    the data. `unwritten` has a writer for each further file, by its name. Raises `InputError` if
    the report or one of those cannot be written there either.
    """
    parent = rescue_folder()
    with explaining_os_errors(f'Cannot write in "{parent}"'):
        folder = Path(tempfile.mkdtemp(prefix=time.strftime("%Y-%m-%d-%H%M-"), dir=parent))
    path = folder / "report.json"
    write_atomically(path, shareable(report, study, folder, registry).model_dump_json().encode())
    for name, write in unwritten.items():
        write(folder / name)
    if study and study.data.files:
        # Hashing fails if the data's disk has gone. The report holds the study too.
        with contextlib.suppress(InputError):
            save_study(study, folder / "study.toml", registry)
    return path
