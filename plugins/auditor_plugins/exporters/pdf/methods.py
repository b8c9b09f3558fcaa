"""Lays out the methods and assumptions of whatever ran, with numbered references."""

from auditor.api import Report, Statement
from auditor_plugins.exporters.pdf.page import Content, Page
from auditor_plugins.exporters.pdf.sections import was_skipped

_PARTS = {"check": "Checks", "method": "Models", "estimator": "Estimator of information"}


def lay_out_methods(report: Report, page: Page) -> Content:
    provenance = report.provenance
    skipped = {section.check for section in report.sections if was_skipped(section)}
    statements = [s for s in provenance.statements if s.kind != "check" or s.id not in skipped]
    cited = list(dict.fromkeys(work for each in statements for work in each.references))

    def entry(statement: Statement) -> Content:
        numbers = sorted(cited.index(work) + 1 for work in statement.references)
        return {
            "title": page.prose(statement.title),
            "id": page.prose(statement.id),
            "how": page.prose(statement.how),
            "assumes": page.prose(statement.assumes),
            "cites": ", ".join(map(str, numbers)),
        }

    subject = provenance.roles.subject
    units = (
        f'Subjects, as named by "{subject}", are taken to be independent of one another.'
        if subject
        else "Rows are taken to be independent. If one subject has several, intervals are too "
        "narrow and scores may be too good."
    )
    design = [provenance.splits, units]
    if provenance.supplied:
        design.append(provenance.roles.training_statement)
    return {
        "design": page.prose(" ".join(design)),
        "parts": [
            {"title": title, "entries": entries}
            for kind, title in _PARTS.items()
            if (entries := [entry(each) for each in statements if each.kind == kind])
        ],
        "references": [page.prose(work) for work in cited],
    }
