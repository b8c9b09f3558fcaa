"""The exporter `pdf`."""

from auditor.api import Comparison, Exporter, Report, hookimpl
from auditor_plugins.exporters.pdf.settings import PdfSettings


class PdfExporter(Exporter):
    """A report to hand on: a page to decide by, a chapter for each question, and an appendix."""

    id = "pdf"
    title = "PDF report"
    suffix = ".pdf"
    can_read = can_compare = True
    settings: PdfSettings

    def prepare(self) -> None:
        from auditor_plugins.exporters.pdf import document, lettering  # noqa: F401

        lettering.Lettering()  # The first one finds the fonts.

    def render(self, report: Report) -> bytes:
        from auditor_plugins.exporters.pdf.document import typeset

        return typeset(report, self.settings, self.reword)

    def render_comparison(self, comparison: Comparison) -> bytes:
        from auditor_plugins.exporters.pdf.document import typeset_comparison

        return typeset_comparison(comparison, self.settings, self.reword)

    def read(self, content: bytes) -> bytes:
        from auditor_plugins.exporters.pdf.attachment import attached_report

        return attached_report(content)


@hookimpl
def auditor_exporters() -> list[type[Exporter]]:
    return [PdfExporter]
