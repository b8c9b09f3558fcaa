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
        decides=False,
    ),
    Concern(
        code="untagged-follow-up",
        headline="The outcome seems to be censored, and was read as complete",
        gravity=7,
        question="data",
        decides=False,
    ),
    Concern(
        code="selective-exclusion",
        headline="Which rows were left out depends on the outcome",
        gravity=7,
        question="data",
        decides=False,
    ),
    Concern(
        code="untagged-weight",
        headline="A column seems to hold sampling weights",
        gravity=37,
        question="data",
        decides=False,
    ),
    Concern(
        code="dependent-rows",
        headline="The rows are not independent",
        gravity=39,
        question="data",
        decides=False,
    ),
    Concern(
        code="placeholder",
        headline="A number seems to stand for a missing value",
        gravity=40,
        question="data",
        decides=False,
    ),
    Concern(
        code="impossible-value",
        headline="Some times or weights are negative",
        gravity=41,
        question="data",
        decides=False,
    ),
    Concern(
        code="extreme-weight",
        headline="One row outweighs a large part of the others",
        gravity=41,
        question="data",
        decides=False,
    ),
    Concern(
        code="unread-numbers",
        headline="Measurements were read as categories",
        gravity=42,
        question="data",
        decides=False,
    ),
)
_SUMMARIES = {
    "reversed-prediction": "A model's predictions do not fit the outcome as they were read.",
    "untagged-follow-up": "The outcome seems to be a censored time, and was not read as one.",
    "untagged-weight": "A column seems to hold sampling weights, and was not used as such.",
    "selective-exclusion": "The rows that were left out have other outcomes than those kept.",
    "extreme-weight": "One row has a large share of all the weight.",
    "impossible-value": "Rows with a negative time or weight were left out.",
    "short-follow-up": "Some environments have too little follow-up to be scored.",
    "dependent-rows": "The rows are not independent, so this audit counts groups of them as units.",
    "placeholder": "Rows with a code in place of an outcome or a prediction were not scored.",
    "unread-numbers": "Some measurements could be read only as categories.",
}


def led_by(faults: tuple[Finding, ...], section: Section) -> Section:
    """With these findings first, and nothing left that would reassure against them."""
    codes = {fault.code for fault in faults}
    rest = [each for each in section.findings if each.outcome != "clear" or each.code not in codes]
    # A weight or a follow-up time can look like a leak, but to ignore it would be no remedy.
    design = {fault.feature: fault for fault in faults if fault.code.startswith("untagged-")}
    rest = [
        each.model_copy(update={"advice": fault.advice, "actions": fault.actions})
        if each.advice and (fault := design.get(each.feature))
        else each
        for each in rest
    ]
    sentences = list(dict.fromkeys(_SUMMARIES[f.code] for f in faults if f.code in _SUMMARIES))
    if any(each.outcome == "concern" for each in rest):
        sentences.append(section.summary)
    summary = " ".join(sentences) or "Not all of the data could be audited."
    led = section.model_copy(update={"findings": (*faults, *rest), "summary": summary})
    return led.declaring((*section.concerns, *CONCERNS))
