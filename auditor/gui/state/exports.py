"""Writes results from a worker, where a slow or crashing exporter cannot harm the window."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from auditor.api import Comparison, Method, Remedy, Report
from auditor.engine.audit.result import Audit
from auditor.engine.deploy.choice import best_remedies, tried_remedies
from auditor.engine.plugins.registry import Registry
from auditor.engine.reports.map_files import save_maps
from auditor.engine.reports.predictions_file import save_predictions
from auditor.engine.reports.report_file import save_comparison, save_report
from auditor.engine.running.context import JobContext
from auditor.engine.running.jobs import Job
from auditor.engine.study import NO_REMEDY, Study, input_parts
from auditor.gui.state.wording import in_window_terms

_SITE_NEEDS = {
    "nothing": "needs nothing from a new site",
    "rows": "needs a new site's rows",
    "outcomes": "needs a few of a new site's outcomes",
    "retraining": "is trained on the site's own rows",
}


def remedy_choices(study: Study, report: Report, registry: Registry) -> dict[str, str]:
    """What a saved model could keep, as `Study.remedy` with its label. The default comes first."""
    tried, best = tried_remedies(report), best_remedies(report).values()
    trained = [each for each in registry.all(Method) if each.id in report.provenance.methods]
    saved = [each for each in trained if each.can_save]
    labels: dict[str, str] = {}
    if report.provenance.roles.confounders and any(each.controls_confounders for each in saved):
        labels[NO_REMEDY] = "The model that controls for the confounders, as it is"
    remedies = sorted(registry.all(Remedy), key=lambda each: (each.id not in best, each.order))
    for remedy in remedies:
        if remedy.can_save and (remedy.id in tried or remedy.id == study.remedy):
            verdict = " (the best)" if remedy.id in best else ""
            labels[remedy.id] = f"{remedy.title}{verdict}: {_SITE_NEEDS[remedy.site_needs]}"
    if saved and NO_REMEDY not in labels:
        plain: dict[str, str] = {NO_REMEDY: "No remedy: the model as it is"}
        labels = labels | plain if any(best) else plain | labels
    return dict(sorted(labels.items(), key=lambda item: item[0] != study.remedy))


@dataclass(frozen=True, kw_only=True)
class ReportJob(Job):
    report: Report
    path: Path
    ran: Study | None
    """The study that made the report. `study` gives only the exporter's settings."""

    def work(self, context: JobContext) -> None:
        reword = partial(in_window_terms, registry=context.registry)
        save_report(self.report, self.path, context.registry, self.study.settings, self.ran, reword)


@dataclass(frozen=True, kw_only=True)
class ComparisonJob(Job):
    comparison: Comparison
    path: Path

    def work(self, context: JobContext) -> None:
        reword = partial(in_window_terms, registry=context.registry)
        save_comparison(self.comparison, self.path, context.registry, self.study.settings, reword)


@dataclass(frozen=True, kw_only=True)
class PredictionsJob(Job):
    audit: Audit
    path: Path

    def work(self, context: JobContext) -> None:
        save_predictions(self.audit, self.path)


@dataclass(frozen=True, kw_only=True)
class MapsJob(Job):
    audit: Audit
    folder: Path

    def work(self, context: JobContext) -> None:
        save_maps(self.audit, self.folder, input_parts(self.study, context.registry))
