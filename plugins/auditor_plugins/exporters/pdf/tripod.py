"""Maps a report to the items of TRIPOD+AI, the guideline for reporting prediction models.

The topics are paraphrased. An item is claimed only as far as this report holds it.
"""

from dataclasses import dataclass

from auditor.api import Report, TableBlock
from auditor_plugins.exporters.pdf.description import intended_use
from auditor_plugins.exporters.pdf.settings import PdfSettings

SOURCE = (
    "Collins GS, Moons KGM, Dhiman P and others. TRIPOD+AI statement. BMJ 2024;385:e078378. "
    "doi:10.1136/bmj-2023-078378"
)
_OF_DEVELOPMENT = ("9a", "12a", "12b", "12c", "15", "22", "27a", "27b")
_STUDY, _METHODS, _PROVENANCE = "What was audited", "Methods and assumptions", "Provenance"


@dataclass(frozen=True)
class Item:
    number: str
    topic: str
    """What the author must supply if the report gives none of it."""
    given: str = ""
    """What the report gives, and where."""
    lacking: str = ""
    """What the author must add to that."""


def tripod_tables(report: Report, settings: PdfSettings) -> list[TableBlock]:
    provenance, found = report.provenance, items(report, settings)
    caption = "Each needs the author's own knowledge, or an analysis that this audit did not make."
    if not set(provenance.methods) - set(provenance.supplied):
        found = [item for item in found if item.number not in _OF_DEVELOPMENT]
        caption += (
            f" Items {', '.join(_OF_DEVELOPMENT)} are for a study that develops a model, and this "
            "audit trained none."
        )
    return [
        TableBlock(
            title="TRIPOD+AI items that this report gives, wholly or in part",
            columns=("Item", "In this report", "The author must add"),
            rows=tuple((i.number, i.given, i.lacking or "Nothing") for i in found if i.given),
        ),
        TableBlock(
            title="TRIPOD+AI items that the author must supply",
            caption=caption,
            columns=("Item", "What it asks for"),
            rows=tuple((item.number, item.topic) for item in found if not item.given),
        ),
    ]


def items(report: Report, settings: PdfSettings) -> list[Item]:
    """All 52, in the checklist's order."""
    given = _given(report, settings)
    return [Item(number, topic, *given.get(number, ())) for number, topic in _TOPICS.items()]


def _given(report: Report, settings: PdfSettings) -> dict[str, tuple[str, str]]:
    provenance, roles = report.provenance, report.provenance.roles
    measures = [measure for section in report.sections for measure in section.measures]
    scores = [each for each in measures if each.method and each.low is not None]
    found = {
        "5a": (
            f"The files and their hashes: {_PROVENANCE}",
            "Their origin, and whom they represent",
        ),
        "7": (
            f"How the files were read: {_PROVENANCE}",
            "Earlier cleaning, and if it varied by group",
        ),
        "8a": (
            f"The outcome{' and its horizon' if roles.horizon else ''}: page one",
            "Its definition, how and when it was assessed, and why it was chosen",
        ),
        "11": (f"Rows left out, with reasons: {_STUDY}", "How blank inputs were handled, and why"),
        "20a": (
            f"The flow of rows: {_STUDY}. Rows by outcome: page one, or {_PROVENANCE}",
            "Any exclusions made before these files",
        ),
        "26": (f"Each check's assumptions: {_METHODS}", "The limits of the data and of the design"),
    }
    use = intended_use(settings)
    if any(use.values()):
        blank = ", ".join(heading.lower() for heading, text in use.items() if not text)
        found["3b"] = f"The intended use, as stated: {_STUDY}", blank and f"Not stated: {blank}"
    if roles.environment:
        found["6a"] = (
            f"The environments: {_PROVENANCE}",
            "The kind of care, and where each centre is",
        )
    if roles.where:
        found["6b"] = "The filters on rows: page one", "Who was eligible for the source data"
    if roles.covariates:
        found["9b"] = (
            f"The inputs' names: {_PROVENANCE}",
            "What each is, and how and when it was measured",
        )
    if provenance.cohort:
        found["20b"] = (
            f"The table of the cohort: {_STUDY}",
            "Dates, treatments and other key inputs",
        )
        found["21"] = (
            f"Rows and outcomes in the cohort: {_STUDY}",
            "Those of each analysis that used fewer",
        )
    if set(provenance.methods) - set(provenance.supplied):
        found["12a"] = f"How the rows were split: {_STUDY}", "Why each part is large enough"
        found["12c"] = (
            f"Each method and its validation: {_METHODS}. Its settings: {_PROVENANCE}",
            "Why those methods, and any tuning done outside this audit",
        )
        if provenance.cohort and roles.holdout:
            found["20c"] = (
                f"Held-out environments beside the others, in the cohort: {_STUDY}",
                "Any important input that the table lacks",
            )
    if scores:
        found["12e"] = f"The measures, by check: {_METHODS}", "Why they suit the intended use"
        by_group = any(each.subgroup for each in scores)
        found["23a"] = (
            f"Scores with 95% intervals{', also by subgroup' if by_group else ''}: the chapters "
            "and each check's section",
            "Any key group that was not tagged" if by_group else "Scores in the key subgroups",
        )
    if len({each.environment for each in scores if each.environment}) > 1:
        found["12d"] = f"How environments were compared: {_METHODS}", ""
        found["23b"] = "Scores in each environment: the checks' sections", ""
    if any(each.remedy for each in measures):
        found["12f"] = f"The remedies that were tried: {_METHODS}", "Which, if any, is adopted"
        found["24"] = "What each remedy gained: chapter 6", "The updated model, as it will be used"
    if report.answers:
        found["25"] = (
            "The answers: page one",
            "What they mean beside other studies, and for fairness",
        )
    if report.recipe:
        found["18f"] = "The attached study, which repeats the audit", "Where to get the other code"
    return found


_TOPICS = {
    "1": "A title that names the kind of study, the population and the outcome",
    "2": "An abstract, for which there is a checklist of its own",
    "3a": "The clinical background, why the study was done, and existing models",
    "3b": "Whom the model is for, its place in their care, and who will use it",
    "3c": "Known inequalities in health between social or demographic groups",
    "4": "The aims, and whether a model is developed, evaluated or both",
    "5a": "Where the data come from, and how representative they are",
    "5b": "When recruitment and follow-up began and ended",
    "6a": "The kind of care, and the number and places of the centres",
    "6b": "Who was eligible",
    "6c": "Treatments that were given, and how the analysis dealt with them",
    "7": "How the data were cleaned and checked",
    "8a": "The outcome, its horizon and its assessment",
    "8b": "Who judged the outcome, if that took judgement",
    "8c": "Whether the outcome was assessed blind",
    "9a": "How the candidate inputs were chosen",
    "9b": "What each input is, and how and when it was measured",
    "9c": "Who judged the inputs, if that took judgement",
    "10": "How the sample's size came about, and why it is enough",
    "11": "What was done about missing values",
    "12a": "How the data were divided between fitting and testing",
    "12b": "How each input was coded, scaled or transformed",
    "12c": "The kind of model, how it was built and tuned, and its internal validation",
    "12d": "How differences between centres were handled and measured",
    "12e": "The measures and plots of performance, and the reasons for them",
    "12f": "Any updating of the model, such as recalibration",
    "12g": "How the evaluated model's predictions were computed",
    "13": "Any correction for unequal classes, and any recalibration after it",
    "14": "What was done to make the model fair, and why",
    "15": "What the model outputs, and how any threshold was chosen",
    "16": "How the setting and definitions differ between development and evaluation",
    "17": "Ethical approval and consent",
    "18a": "Who paid for the study, and what part they took",
    "18b": "The authors' conflicts of interest",
    "18c": "Where the protocol is, or that there is none",
    "18d": "The study's registration, or that there is none",
    "18e": "Whether and how others can get the data",
    "18f": "Whether and how others can get the code",
    "19": "How patients and the public were involved, if at all",
    "20a": "The flow of participants, with their outcomes and follow-up",
    "20b": "The participants' characteristics, overall and by source",
    "20c": "The evaluation data's inputs and outcome beside those of the development data",
    "21": "The participants and events in each analysis",
    "22": "The whole model, in a form that others can apply",
    "23a": "Performance with intervals, also in key subgroups",
    "23b": "How performance varied between centres, if that was examined",
    "24": "The results of any updating, with the updated model",
    "25": "What the results mean, beside other studies and for fairness",
    "26": "The study's limits, and how they bear on the results",
    "27a": "What to do in practice when an input is poor or absent",
    "27b": "What users must do, and the skill that they need",
    "27c": "What research should come next",
}
