"""`auditor.audit`, `auditor.compare` and `auditor.predict`, for use from a notebook or a script."""

import difflib
import os
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, Never

import pandas as pd
from pydantic import PrivateAttr

from auditor.api import (
    Comparison,
    Device,
    InputError,
    ModelOutput,
    OutputKind,
    Preset,
    Report,
    ReviewedScan,
    Roles,
    Table,
    TaskName,
)
from auditor.engine.audit.result import Audit
from auditor.engine.audit.run import run_audit
from auditor.engine.data import loading
from auditor.engine.deploy.deployment import apply_model
from auditor.engine.deploy.final_model import fit_final_model
from auditor.engine.deploy.saved_models import SUFFIX, load_model
from auditor.engine.files import check_writable, write_atomically
from auditor.engine.models.live_models import run_live_models
from auditor.engine.plugins.registry import Registry
from auditor.engine.reports.map_files import check_maps_folder, save_maps
from auditor.engine.reports.predictions_file import predictions_frame
from auditor.engine.reports.report_file import load_report, save_comparison, save_report
from auditor.engine.running.context import JobContext
from auditor.engine.running.processes import start_server
from auditor.engine.running.runner import open_workers
from auditor.engine.running.workers import Workers, usable_cores
from auditor.engine.study import Study, input_parts, revise
from auditor.engine.study.study_file import starting_study
from auditor.tools.comparison import audit_name, compare_reports, file_names

PathLike = str | os.PathLike[str]
Names = str | int | float | Iterable[str | int | float] | None


class AuditReport(Report):
    """A report that can save itself, and that still has the predictions behind it."""

    _study: Study = PrivateAttr()
    _audit: Audit = PrivateAttr()
    _table: Table | None = PrivateAttr(default=None)
    _live: dict[str, ModelOutput] = PrivateAttr(default_factory=dict)

    @property
    def predictions(self) -> pd.DataFrame:
        """One row per scored row, method and split."""
        return predictions_frame(self._audit)

    @property
    def flagged_scans(self) -> tuple[ReviewedScan, ...]:
        """Each scan with a fault, the worst first. A saved report only counts them."""
        return self._audit.matching.flagged if self._audit.matching else ()

    def save(self, path: PathLike) -> None:
        """The suffix chooses the format: `.pdf`, `.json`, or `.csv` for the measures."""
        registry = Registry()
        check_writable(Path(path), input_parts(self._study, registry))
        save_report(self, Path(path), registry, self._study.settings, self._study)

    def save_model(self, path: PathLike, remedy: str | None = None) -> tuple[str, ...]:
        """Save the model for `auditor.predict`, as `--save-model` does.

        `remedy` replaces the study's choice, and "none" saves a model as it is. What is returned
        says what was saved, what it needs, and any formula.
        """
        registry, path = Registry(), Path(path)
        if path.suffix.lower() != SUFFIX:
            raise InputError(f'The file name "{path.name}" should end with {SUFFIX}.')
        check_writable(path, input_parts(self._study, registry))
        study = revise(self._study, {"remedy": remedy or self._study.remedy})
        with open_workers(keep_tables=True) as workers:
            model = fit_final_model(
                study, registry, workers, audit=self._audit, table=self._table, live=self._live
            )
        write_atomically(path, model.to_bytes())
        return model.notes

    def save_maps(self, folder: PathLike) -> list[Path]:
        """Write the maps of scans there as NIfTI files, and return those."""
        return save_maps(self._audit, Path(folder), input_parts(self._study, Registry()))


def audit(
    data: pd.DataFrame | PathLike | Iterable[PathLike],
    *,
    target: str | None = None,
    task: TaskName | None = None,
    positive: Names = None,
    event: str | None = None,
    horizon: float | None = None,
    weight: str | None = None,
    environment: Names = None,
    bins: str | int | None = None,
    holdout: Names = None,
    time: str | None = None,
    where: Names = None,
    subject: str | None = None,
    units: Literal["rows"] | None = None,
    confounders: Names = None,
    orthogonalise: Names = None,
    subgroups: Names = None,
    covariates: Names = None,
    causal: Names = None,
    arguably_causal: Names = None,
    anti_causal: Names = None,
    predictions: Names = None,
    scale: Mapping[str, OutputKind] | str | Iterable[str] | None = None,
    classes: Names = None,
    embedding: Names = None,
    model: Any = None,
    layer: str | None = None,
    trained_on: Literal["none", "training", "all"] | None = None,
    threshold: Names = None,
    require: Names = None,
    ignore: Names = None,
    categorical: Names = None,
    numeric: Names = None,
    images: PathLike | None = None,
    image_column: str | None = None,
    atlas: PathLike | None = None,
    join: PathLike | Iterable[PathLike] | None = None,
    encoding: str | None = None,
    preset: Preset | None = None,
    transforms: Names = None,
    methods: Names = None,
    checks: Names = None,
    estimator: str | None = None,
    remedy: str | None = None,
    maps: PathLike | None = None,
    settings: Mapping[str, Mapping[str, Any]] | None = None,
    seed: int | None = None,
    device: Device | None = None,
    scheduler: str | None = None,
    fresh: bool = False,
    **unknown: Never,
) -> AuditReport:
    """Audit a data frame, one or more table files, or a study file.

    The arguments are those of `auditor run`; with a study file, they replace its choices.
    `settings` is such as `{"xgboost": {"depth": 3}}`. Bad input raises `InputError`.

    `model` is a model file's path, a fitted scikit-learn estimator, an XGBoost or LightGBM model
    or a torch module. Several are a list of paths, or a dictionary of live models by name.
    """
    given = dict(locals())
    for name in unknown:
        raise InputError(f'audit() has no keyword "{name}". {_hint(name, given)}')
    choices = {
        name: _as_field(name, value)
        for name, value in given.items()
        if value is not None and name not in ("data", "scheduler", "fresh", "unknown")
    }
    live = _sort_models(choices)

    start_server()
    registry = Registry()
    study, table = _study_and_table(data, choices, registry)
    check_maps_folder(study)
    outputs = {}
    if live:
        context = JobContext(study, registry, usable_cores())
        context.supplied_model = True
        table = table or context.load_table()
        outputs = run_live_models(live, table, context)
    with open_workers(scheduler) as workers:
        result = run_audit(study, registry, workers, table=table, live=outputs, fresh=fresh)
    in_memory = ["a data frame"] if isinstance(data, pd.DataFrame) else []
    in_memory += [f'the model "{name}"' for name in live]
    provenance = result.report.provenance.model_copy(update={"in_memory": tuple(in_memory)})
    report = AuditReport(**dict(result.report) | {"provenance": provenance})
    report._study, report._audit, report._table, report._live = study, result, table, outputs
    if study.maps:
        try:
            report.save_maps(study.maps)
        except InputError as error:
            # To raise it would lose the finished report.
            warnings.warn(str(error), stacklevel=2)
    return report


class AuditComparison(Comparison):
    """A comparison that can save itself."""

    _inputs: list[Path] = PrivateAttr(default_factory=list)

    def save(self, path: PathLike, settings: Mapping[str, Mapping[str, Any]] | None = None) -> None:
        """As `.pdf` or `.json`. `settings` is such as `{"pdf": {"author": "A. Name"}}`."""
        registry, own = Registry(), {id: dict(each) for id, each in (settings or {}).items()}
        registry.check_settings(own)
        check_writable(Path(path), self._inputs)
        save_comparison(self, Path(path), registry, own)


def compare(
    old: Report | PathLike,
    new: Report | PathLike,
    *,
    old_model: str | None = None,
    new_model: str | None = None,
) -> AuditComparison:
    """Set two reports side by side, as `auditor compare` does. Each is a report or its file."""
    registry = Registry()
    if not all(isinstance(each, Report | str | os.PathLike) for each in (old, new)):
        raise InputError("compare() takes two reports from audit(), or the paths of saved ones.")
    paths = [Path(each) for each in (old, new) if not isinstance(each, Report)]
    before, after = (
        each if isinstance(each, Report) else load_report(Path(each), registry)
        for each in (old, new)
    )
    names = file_names(*paths) if len(paths) == 2 else (audit_name(before), audit_name(after))
    found = compare_reports(before, after, registry, names, (old_model, new_model))
    comparison = AuditComparison(**dict(found))
    comparison._inputs = paths
    return comparison


def predict(
    model: PathLike,
    data: pd.DataFrame | PathLike | Iterable[PathLike],
    *,
    environment: Names = None,
    target: str | None = None,
    event: str | None = None,
    weight: str | None = None,
    subject: str | None = None,
    images: PathLike | None = None,
    image_column: str | None = None,
    join: PathLike | Iterable[PathLike] | None = None,
    encoding: str | None = None,
    settings: Mapping[str, Mapping[str, Any]] | None = None,
    device: Device | None = None,
) -> pd.DataFrame:
    """Apply a saved model to a data frame or to table files, as `auditor predict` does.

    For a data frame, the result has the same index. What the new rows lack is raised as a warning,
    and the notes, with any formulas, are in the result's `attrs["notes"]`.
    """
    given = dict(locals())
    del given["model"], given["data"]
    choices = {name: _as_field(name, value) for name, value in given.items() if value is not None}
    start_server()
    saved, registry = load_model(Path(model)), Registry()
    study, table = _study_and_table(data, choices, registry)
    with Workers(keep_tables=False, most=1) as workers:
        applied = apply_model(saved, study, registry, workers, table=table)
    for text in applied.warnings:
        warnings.warn(text, stacklevel=2)
    predictions = applied.predictions
    if isinstance(data, pd.DataFrame):
        predictions = predictions.set_axis(data.index[predictions["row"]])
    predictions.attrs["notes"] = applied.notes
    return predictions


def _study_and_table(
    data: Any, choices: dict[str, Any], registry: Registry
) -> tuple[Study, Table | None]:
    """The table is that of a data frame. Files are read later, by a worker."""
    if not isinstance(data, pd.DataFrame):
        return revise(starting_study(_paths(data)), choices), None
    study, table = revise(Study(), choices), loading.from_frame(data)
    if study.data.has_images:
        raise InputError("An imaging cohort needs its table as a file. Pass the file's path.")
    if study.data.join:
        table = loading.with_joins(table, study, registry, JobContext(study, registry))
    return study, table


def _hint(name: str, keywords: Iterable[str]) -> str:
    if name == "out":
        return "Call save(path) on the report that it returns."
    nearest = difflib.get_close_matches(name, set(keywords) - {"unknown"}, n=1)
    return f'Did you mean "{nearest[0]}"?' if nearest else "help(auditor.audit) lists them."


def _as_field(name: str, value: Any) -> Any:
    """Names and levels may be given as numbers, and one may be given without a list."""
    if name == "settings" and not _is_by_plugin(value):
        raise InputError('Settings go by plugin, as in settings={"xgboost": {"depth": 3}}.')
    if name in ("target", "subject", "bins", "time", "layer", "event", "weight"):
        return str(value)
    if name == "join":
        if hasattr(value, "shape"):
            raise InputError("join takes the paths of files. Merge a frame or an array yourself.")
        return _listed(value)
    if name in ("task", "units", "trained_on", "scale", "horizon"):
        return value
    if name in ("transforms", "methods", "checks", *Roles.model_fields):
        return tuple(map(str, _listed(value)))
    return value


def _is_by_plugin(settings: Any) -> bool:
    return isinstance(settings, Mapping) and all(isinstance(t, Mapping) for t in settings.values())


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _paths(data: Any) -> list[Path]:
    paths = _listed(data)
    if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise InputError(
            f"Cannot audit this {type(data).__name__}. Pass one pandas DataFrame, or the paths of "
            "tables, or the path of a study."
        )
    return list(map(Path, paths))


def _sort_models(choices: dict[str, Any]) -> dict[str, Any]:
    """Move model files to the study's `models`, and return the live ones by name."""
    model = choices.pop("model", {})
    if isinstance(model, str | os.PathLike | list | tuple):
        choices["models"] = tuple(model) if isinstance(model, list | tuple) else (model,)
        return {}
    return dict(model) if isinstance(model, dict) else {"model": model}
