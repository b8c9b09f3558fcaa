"""The exporter `json`."""

from auditor.api import Comparison, Exporter, Report, hookimpl


class JsonExporter(Exporter):
    """The whole report as data, for scripts and for opening again in the window."""

    id = "json"
    title = "JSON report"
    suffix = ".json"
    can_read = can_compare = True

    def render(self, report: Report) -> bytes:
        return report.model_dump_json(indent=1).encode()

    def render_comparison(self, comparison: Comparison) -> bytes:
        return comparison.model_dump_json(indent=1).encode()

    def read(self, content: bytes) -> bytes:
        return content


@hookimpl
def auditor_exporters() -> list[type[Exporter]]:
    return [JsonExporter]
