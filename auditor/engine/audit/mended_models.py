"""Audits a model after the study's remedy, beside the model as it is."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from auditor.api import (
    Answer,
    Check,
    Finding,
    FitRequest,
    Predictions,
    Remedy,
    Section,
    format_names,
)
from auditor.engine.audit.jobs import AfterFits
from auditor.engine.models.known_rows import among_all
from auditor.engine.plugins.registry import Registry
from auditor.engine.running.context import JobContext
from auditor.engine.study import NO_REMEDY, Study


def mended_name(model: str, remedy: str | None) -> str:
    return f"{model} + {remedy}"


def mending_check(study: Study, registry: Registry) -> type[Check] | None:
    """The one that applies the study's remedy, whether or not it is in the audit."""
    if study.remedy in (None, NO_REMEDY):
        return None
    return next((check for check in registry.all(Check) if check.mends), None)


@dataclass(frozen=True, kw_only=True)
class MendJob(AfterFits):
    """Gives the mended model's predictions. Without them, a note says why."""

    model: str

    @property
    def key(self) -> str:
        return f"mend {self.check} {self.model} {self.study.remedy} {self.digest()}"

    def work(self, context: JobContext) -> Predictions | None:
        check, data = self.start(context)
        rows = self.gate.rows(data)
        mended = check.mend(context.predictions[FitRequest(self.model)], rows, context)
        if isinstance(mended, str):
            context.note(not_mended(self.model, self.study.remedy, mended))
            return None
        mended = among_all(mended, context.followed.data) if context.followed else mended
        return replace(mended, request=FitRequest(mended_name(self.model, self.study.remedy)))


def not_mended(model: str, remedy: str | None, why: str) -> str:
    return f'"{model}" was not audited after the remedy "{remedy}". {why}'


def with_remedy_used(
    sections: Sequence[Section], mended: Mapping[str, str], remedy: type[Remedy]
) -> tuple[Section, ...]:
    """No advice asks for the remedy that is in use. `mended` is as in `Provenance`."""

    def revised(finding: Finding) -> Finding:
        if finding.method in mended and finding.code in remedy.advised_by and finding.advice:
            advice = (
                f'The remedy "{remedy.id}" leaves this open. See what the other remedies gain for '
                f'"{mended[str(finding.method)]}".'
            )
            return finding.model_copy(update={"advice": advice})
        return finding

    return tuple(
        section.model_copy(update={"findings": tuple(map(revised, section.findings))})
        for section in sections
    )


def of_mended_model(
    answer: Answer, model: str, remedy: str, sections: Sequence[Section], given: Collection[str]
) -> Answer:
    """`model` is the one that it mends, and `given` are the checks that were given it.

    Silence is no all-clear: a check that spoke only of the model as it is keeps it from Clear.
    """
    if answer.question == "remedy":
        message = f'It is "{model}" after the remedy "{remedy}". No further remedy was tried on it.'
        changes = {"outcome": "not_applicable", "message": message, "evidence": ()}
        return answer.model_copy(update=changes)
    silent = [
        section.title
        for section in sections
        if section.check not in given or all(f.method != answer.method for f in section.findings)
        if any(
            (f.method, f.question) == (model, answer.question)
            and f.outcome in ("concern", "inconclusive")
            and _counts(f, section, section.check in given)
            for f in section.findings
        )
    ]
    if answer.outcome != "clear" or not silent:
        return answer
    message = (
        f'This was examined only in part. What {format_names(silent)} found of "{model}" was not '
        "measured again after the remedy."
    )
    return answer.model_copy(update={"outcome": "inconclusive", "message": message})


def _counts(finding: Finding, section: Section, was_given: bool) -> bool:
    """A check that saw both, and only explains a harm, is rightly silent once that is gone."""
    decides = all(each.decides for each in section.concerns if each.code == finding.code)
    return decides or (finding.outcome == "concern" and not was_given)
