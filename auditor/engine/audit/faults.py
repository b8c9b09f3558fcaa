"""Faults that are found in reading the data, and reported whichever checks run."""

from auditor.api import Concern, Finding, Section

DATA_SECTION = "data"
"""The section that holds them, even if the check of that name is not run."""
CONCERNS = (
    Concern(
        code="reversed-prediction",
        headline="A model's predictions run against the outcome",
        gravity=2,
        question="data",
    ),
    Concern(
        code="placeholder",
        headline="A number seems to stand for a missing value",
        gravity=40,
        question="data",
    ),
    Concern(
        code="unread-numbers",
        headline="Measurements were read as categories",
        gravity=42,
        question="data",
    ),
)


def led_by(faults: tuple[Finding, ...], section: Section) -> Section:
    """With these findings first, and nothing left that would reassure against them."""
    codes = {fault.code for fault in faults}
    rest = [each for each in section.findings if each.outcome != "clear" or each.code not in codes]
    sentences = []
    if any(fault.outcome == "concern" for fault in faults):
        sentences.append("A fault was found in reading the data, and it bears on the whole report.")
    if any(each.outcome == "concern" for each in rest):
        sentences.append(section.summary)
    summary = " ".join(sentences) or "Not all of the data could be audited."
    led = section.model_copy(update={"findings": (*faults, *rest), "summary": summary})
    return led.declaring((*section.concerns, *CONCERNS))
