from pathlib import Path

import pytest

from auditor.api import Measure, Roles, Statement
from auditor.engine.reports.report_file import load_report
from exporters.pdf.reading import Pdf, squeeze
from exporters.pdf.sample_reports import answered, declared, finding, forest, report, section

DROP = 'It does worse in "South": its AUC is 0.61.'
USE = 'Use the remedy "tuning", which helps "forest". --save-model keeps it.'


def first_page(sample, **settings):
    return Pdf(sample, appendix=False, **settings).pages[0]


def lacking(page, *phrases):
    return [words for words in phrases if squeeze(words) not in page]


@pytest.fixture(scope="module")
def failing():
    """From checks that are not built in."""
    about = {"method": "forest", "question": "transfer"}
    findings = (
        finding("concern", "In full.", "drop", brief=DROP, advice="Test it (--holdout).", **about),
        finding("concern", "The rival is off.", "off", method="rival", question="performance"),
        finding("concern", "They differ by 0.3 bits.", "gap", question="transfer"),
        finding("clear", "It helps.", "best", question="remedy", remedy="tuning", advice=USE),
    )
    own = section(
        forest("In bits", axis="Shift (bits)", supports=("drop",)),
        forest("Of the rival", method="rival", supports=("drop",)),
        forest("Scores of forest at each site", supports=("drop",)),
        findings=findings,
        measures=(
            Measure(name="auc", value=0.8, low=0.75, high=0.85, method="forest", split="id"),
        ),
    )
    statements = (
        Statement(kind="method", id="forest", title="Random trees", how=""),
        Statement(kind="remedy", id="tuning", title="Fine tuning", how="", glossary={"nat": "No."}),
    )
    sample = report(
        declared(own, drop=20, off=1, gap=70), statements=statements, methods=("forest", "rival")
    )
    transfer = ("concern", f"{DROP} Expect 0.5 to 0.9 at the next site.")
    return answered(sample, transfer=transfer, remedy=("clear", f"It cut the error by 9%. {USE}"))


def test_it_says_whether_to_deploy_where_it_fails_and_what_to_do(failing):
    page = first_page(failing, intended_use="Triage", users="Nurses")
    assert not lacking(
        page,
        'Model "Random trees", trained in this audit on 1 input to predict whether "died" is "yes"',
        '900 rows from "clinics.csv", after leaving out 17; 199 are positive',
        "Intended use Triage. Users: Nurses.",
        "Do not deploy it as it is: it cannot be relied on everywhere. Headline of drop.",
        "How it scores AUC 0.800 (0.750 to 0.850)",
        'Where it fails It does worse in "South" (377 rows): its AUC is 0.61.',
        '1. Use the remedy "Fine tuning", which helps "Random trees". It lowered',
        "but was not shown to end any failure: audit again with it. Measured 2. Test it.",
        "Expect 0.5 to 0.9 at the next site.",
        "Measured 6. What would help? It cut the error by 9%.",
        "Further concerns: headline of gap. The chapters also hold 1 concern about the other",
        "Scores of Random trees at each site",
        "AUC is how well a model ranks cases",
    )
    assert page.count("itsAUCis0.61") == 1


def test_it_has_no_bits_options_or_ids(failing):
    page = first_page(failing)
    assert [word for word in ("bits", "--", "forest", '"tuning"', "rival") if word in page] == []
    assert not lacking(page, "Intended use Not stated")


def test_other_models_each_get_a_verdict_or_are_counted():
    models = tuple(f"m{number}" for number in range(12))
    off = finding("concern", "It is off.", "off", method="m1", question="performance")
    sample = report(declared(section(findings=(off,)), off=20), methods=models, supplied=models)
    sample = answered(sample, models, performance=("clear", "It is so. <{model}>"))
    pdf = Pdf(sample)
    assert not lacking(pdf.pages[0], "<m0>", '"m1": Do not deploy it as it is.', "6 more models")
    assert all(pdf.says(f"<{model}>") for model in models)


def test_survival_and_weights_are_described():
    roles = Roles(target="days", event="died", horizon=1826, weight="w", environment="site")
    ends = {"had the event": 199, "censored before the horizon": 100}
    counts = {"classes": {"no": 601, "yes": 199}, "follow_up": ends, "unlabelled": {"East": 17}}
    pdf = Pdf(answered(report(roles=roles, effective_size=512.3, **counts)), appendix=False)
    assert not lacking(
        pdf.pages[0],
        'whether the event in "died" comes by time 1,826 of "days"',
        "199 had the event; 100 censored before the horizon. The results allow for",
        'weighted by "w"',
        'Not scored: 17 more rows, in "East"',
        'It was not scored in "East", for lack of outcomes or follow-up.',
    )
    assert not lacking(pdf.pages[1], "inverse of its chance", "as precise as 512 equal ones")


def test_a_report_of_format_1_has_a_first_page_too(registry):
    saved = load_report(Path(__file__).parents[2] / "formats" / "1" / "report.json", registry)
    page = first_page(saved)
    assert not lacking(page, "How it scores R²", "Where it fails", "What to do", "Will it hold up")
    assert "bits" not in page and "--" not in page
