"""Sets two reports side by side: their answers, their scores, and what was done differently."""

from pathlib import Path

from auditor.api import Comparison, Report
from auditor.engine.plugins.registry import Registry
from auditor.tools.comparison.answers import answers_section
from auditor.tools.comparison.changes import changes_section
from auditor.tools.comparison.models import Models, matched_models
from auditor.tools.comparison.scores import scores_section


def compare_reports(
    old: Report,
    new: Report,
    registry: Registry,
    names: tuple[str, str],
    models: Models = (None, None),
) -> Comparison:
    """`models` names the one to take from each report, in place of the usual match."""
    pairs = matched_models(old, new, models)
    answers, scores = answers_section(old, new, pairs), scores_section(old, new, pairs)
    changes = changes_section(old, new, registry)
    return Comparison(
        before=names[0],
        after=names[1],
        created=max(old.provenance.created, new.provenance.created),
        summary="\n".join(section.summary for section in (changes, answers, scores)),
        sections=(answers, scores, changes),
    )


def audit_name(report: Report) -> str:
    """For a report that has no file."""
    provenance = report.provenance
    of = f' of "{provenance.data[0].name}"' if provenance.data else ""
    return f"The audit{of} at {provenance.created[:19].replace('T', ' ')} UTC"


def file_names(old: Path, new: Path) -> tuple[str, str]:
    """Without their folders, but for the last where the names are alike."""
    if old.name != new.name:
        return old.name, new.name
    return f"{old.absolute().parent.name}/{old.name}", f"{new.absolute().parent.name}/{new.name}"
