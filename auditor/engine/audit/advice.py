"""Has the advice on every concern defer to the remedies that were measured."""

from collections.abc import Sequence

from auditor.api import Advice, Finding, Section


def deferring(sections: Sequence[Section], supplied: Sequence[str]) -> tuple[Section, ...]:
    """With each `Section.advice` in the place of what the concerns with its code advised."""
    measured = [advice for section in sections for advice in section.advice]

    def deferred(finding: Finding) -> Finding:
        found = [each for each in measured if _is_for(each, finding, supplied)]
        own = [each for each in found if _covers(each, finding.environment)]
        if found and not own and finding.advice:
            untried = f'{finding.advice} That was not tried in "{finding.environment}".'
            return finding.model_copy(update={"advice": untried})
        actions = (*finding.actions, *(action for each in own for action in each.actions))
        changes = {
            "advice": " ".join(dict.fromkeys(each.text for each in own)),
            "actions": tuple(dict.fromkeys(actions)),
        }
        return finding.model_copy(update=changes) if own else finding

    def revised(section: Section) -> Section:
        findings, summary = tuple(map(deferred, section.findings)), section.summary
        for old, new in zip(section.findings, findings, strict=True):
            if old.advice and new.advice:
                summary = summary.replace(old.advice, new.advice)
        return section.model_copy(update={"findings": findings, "summary": summary, "advice": ()})

    return tuple(map(revised, sections))


def _is_for(advice: Advice, finding: Finding, supplied: Sequence[str]) -> bool:
    # Remedies are scored by environment, which says nothing of a gap between groups.
    if finding.code != advice.code or finding.outcome != "concern" or finding.question == "groups":
        return False
    # Other trained methods are no one's model, so the leader's advice stands for theirs.
    return finding.method == advice.method or finding.method not in supplied


def _covers(advice: Advice, environment: str | None) -> bool:
    return not advice.environments or environment in (None, *advice.environments)
