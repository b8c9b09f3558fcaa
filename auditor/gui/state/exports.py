"""Writes results from a worker, where a slow or crashing exporter cannot harm the window."""

from dataclasses import dataclass
from pathlib import Path

from auditor.api import Report
from auditor.engine.audit.run import Audit
from auditor.engine.reports.map_files import save_maps
from auditor.engine.reports.predictions_file import save_predictions
from auditor.engine.reports.report_file import save_report
from auditor.engine.running.context import JobContext
from auditor.engine.running.jobs import Job
from auditor.engine.study import Study, input_parts


@dataclass(frozen=True, kw_only=True)
class ReportJob(Job):
    report: Report
    path: Path
    ran: Study | None
    """The study that made the report. `study` gives only the exporter's settings."""

    def work(self, context: JobContext) -> None:
        save_report(self.report, self.path, context.registry, self.study.settings, self.ran)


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
