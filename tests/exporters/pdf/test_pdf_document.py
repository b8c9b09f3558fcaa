import subprocess
import sys
from typing import get_args

import pytest

from auditor.api import (
    Answer,
    Block,
    Concern,
    Exporter,
    Measure,
    Provenance,
    Recipe,
    Roles,
    Statement,
)
from auditor_plugins.exporters.pdf.first_page import lay_out_first_page
from auditor_plugins.exporters.pdf.lettering import Lettering
from auditor_plugins.exporters.pdf.page import Page
from auditor_plugins.exporters.pdf.sections import RENDERERS
from exporters.pdf.reading import Pdf, squeeze
from exporters.pdf.sample_reports import blocks, finding, report, section

MIXED = report(
    section(
        title="Calm", summary="Accuracy is 0.8.", findings=(finding("clear", "Nothing moved."),)
    ),
    section(
        title="Unsure", findings=(finding("inconclusive", "Too few rows.", advice="Add rows."),)
    ),
    section(title="Broken", findings=(finding("failed", "It ran out of memory."),)),
    section(title="Skipped", findings=(finding("not_applicable", "It needs images."),)),
    section(
        title="Moved",
        summary="Expect worse results elsewhere.",
        findings=(
            finding(
                "concern", "Age moved by 0.31 bits.", advice="Recalibrate.", note="Known to us."
            ),
            finding(
                "concern", "It moved by 0.12 bits.", "x", advice="Recalibrate.", feature="dose"
            ),
        ),
        measures=(Measure(name="drift_size", value=0.3125, low=0.25, high=0.5, unit="bits"),),
    ),
    statements=(
        Statement(kind="method", id="forest", title="Forest", how="It votes.", references=("B",)),
        Statement(
            kind="estimator",
            id="counting",
            title="Counting",
            how="It counts.",
            assumes="Few levels.",
            references=("A", "B"),
            glossary={"bit": "Bits: 0 is no difference.", "nat": "A nat is 1.44 bits."},
        ),
        Statement(kind="transform", id="trim", title="Trim", how="It clips the tails."),
    ),
    transforms=("trim",),
    unlabelled={"East": 11},
    remedy="tuning",
    mended={"tuned forest": "forest"},
    roles=Roles(target="died", environment="site", covariates=("age",), subgroups=("sex",)),
    supplied=("forest",),
    in_memory=("a data frame",),
)


@pytest.fixture(scope="module")
def mixed():
    return Pdf(MIXED, title="Sepsis model", author="The auditor", organisation="The clinic")


def test_is_registered(registry):
    assert registry.get(Exporter, "pdf").suffix == ".pdf"


def test_registering_imports_nothing_heavy_and_rendering_no_qt():
    script = (
        "import sys, auditor_plugins.exporters.pdf\n"
        "assert not {'typst', 'matplotlib'} & set(sys.modules)\n"
        "import auditor_plugins.exporters.pdf.document\n"
        "assert not {'PySide6', 'matplotlib.pyplot'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_every_kind_of_block_has_a_renderer_and_a_sample():
    kinds = {block.model_fields["kind"].default for block in get_args(get_args(Block)[0])}
    assert set(RENDERERS) == kinds
    assert {block.kind for block in blocks(("a",), ("b",))} == kinds


def test_page_one_orders_findings_by_importance(mixed):
    messages = ["Age moved by 0.31", "ran out of memory", "Too few rows"]
    places = [mixed.pages[0].index(squeeze(message)) for message in messages]
    assert places == sorted(places)


def test_page_one_stands_alone(mixed):
    for words in (
        "Sepsis model",
        "The auditor",
        "The clinic",
        "900 rows (clinics.csv), after leaving out 6",
        "1 of 4 checks raised a concern. Part of the audit failed",
        "Concern Moved Failed Broken Inconclusive Unsure Clear Calm Not applicable Skipped",
        "(feature dose)",
        "Add rows.",
        "Broken Section 3 It ran out of memory.",
        "Bits: 0 is no difference",
        'Subgroups: "sex". Transforms of the inputs: "trim".',
        "The sections hold further findings: 1 clear.",
        "marked failed or inconclusive leaves its question open",
        "not stated whether your model was trained on these rows",
    ):
        assert mixed.says(words, page=0), words
    assert mixed.pages[0].count("Recalibrate.") == 1
    assert not mixed.says("A nat is")


def concerned(gravities, count=1):
    """A section with `count` concerns of each code. A code with no gravity is left undeclared."""
    findings = [
        finding("concern", f"<{code}> {n}. It matters.", code)
        for code in gravities
        for n in range(count)
    ]
    return section(findings=findings).declaring(
        Concern(code=code, headline=f"Headline of {code}", gravity=gravity, question="data")
        for code, gravity in gravities.items()
        if gravity
    )


def test_the_gravest_concern_leads_whatever_its_section():
    gravities = {"mild": 70, "undeclared": None, "harmful": 20, "fatal": 3}
    page = Pdf(report(*(concerned({code: rank}) for code, rank in gravities.items()))).pages[0]
    assert squeeze("Headline of fatal. That is the gravest finding.") in page
    assert sorted(gravities, key=lambda code: page.index(f"<{code}>")) == list(gravities)[::-1]


def test_alike_findings_take_one_entry_and_page_one_names_the_concerns_left_out():
    graver = dict(zip("abcde", range(1, 6), strict=True))
    pdf = Pdf(report(concerned(graver), concerned({"blanks": 40}, count=9)))
    assert pdf.says("Other concerns: Headline of blanks.", page=0)
    assert all(pdf.says(f"<blanks> {n}.", page=2) for n in range(9))
    assert pdf.pages[2].count("Itmatters.") == pdf.pages[2].count("Concern") == len(graver) + 1


def answered(models, text="It is so."):
    drop = finding("concern", "In full.", "drop", brief="It drops.", advice="Retrain.", method="m0")
    rival = finding("concern", "The rival is off.", "off", advice="Drop the rival.", method="rival")
    concerns = [
        Concern(code="off", headline="Off", gravity=1, question="performance"),
        Concern(code="drop", headline="It gets worse", gravity=20, question="transfer"),
    ]
    findings = (drop, rival, finding("inconclusive", "A detail is open.", advice="Add rows."))
    said = {
        "data": ("clear", "No leak was found.", ()),
        "transfer": ("concern", "It drops.", ("drift",)),
        "remedy": ("not_applicable", "Nothing was tried. Retrain.", ()),
    }
    answers = [
        Answer(question=question, method=model, outcome=outcome, message=message, evidence=checks)
        for model in models
        for question, (outcome, message, checks) in (
            said | {"performance": ("clear", f"{text} <{model}>", ())}
        ).items()
    ]
    sample = report(section(findings=findings).declaring(concerns))
    return Pdf(sample.model_copy(update={"answers": tuple(answers)}))


def test_page_one_gives_the_answers_and_only_what_they_leave_out():
    pdf = answered(["m0"])
    for words in (
        'It gets worse. That is the gravest finding for "m0".',
        'Answers for "m0" Clear Can these data be trusted? No leak was found.',
        "Concern Will it hold up elsewhere? Section 1 It drops.",
        "None shown What would help?",
        "Other findings Concern Off Section 1 The rival is off.",
        "Drop the rival.",
    ):
        assert pdf.says(words, page=0), words
    assert pdf.pages[0].count("Retrain.") == 1
    for words in ("In full.", "A detail is open.", "Add rows."):
        assert not pdf.says(words, page=0), words


def test_an_answer_that_models_share_stands_once_and_none_is_lost_for_lack_of_room():
    two = answered(["m0", "m1"])
    assert two.pages[0].count(squeeze("No leak was found.")) == 1
    assert two.says('Does the model work here? For "m1" It is so. <m1>', page=0)
    many = answered([f"m{n}" for n in range(12)], "It is so, at length. " * 20)
    assert many.says("<m0>", page=0) and many.says("are on the next page", page=0)
    assert all(many.text.count(f"<m{n}>") == 1 for n in range(12))


def test_a_note_stands_beside_its_finding_on_page_one_and_in_its_section(mixed):
    assert mixed.text.count(squeeze("Age moved by 0.31 bits. Auditor's note. Known to us.")) == 2


def test_a_check_that_did_not_apply_takes_one_line(mixed):
    assert mixed.says("Checks that did not apply Skipped It needs images.", page=1)
    assert "Skipped" not in "".join(mixed.pages[2:])


def test_methods_cite_one_list_of_references_and_there_is_a_place_to_sign(mixed):
    assert mixed.says("Forest forest It votes. [1]")
    assert mixed.says("It counts. [1, 2] Assumptions and limits: Few levels.")
    assert mixed.says("Transforms of the inputs Trim trim It clips the tails.")
    assert mixed.says("References [1] B [2] A")
    assert mixed.says("Prepared by The auditor, The clinic Name and organisation Signature Date")


@pytest.mark.parametrize(
    ("options", "printed"),
    [
        (('--target "年龄 #x"',), 'auditor run t.csv --target "年龄 #x" --out repeated.pdf'),
        (("--covariate x",) * 500, "auditor run study.toml"),
        (("--target " + "x" * 120,), "auditor run study.toml"),
    ],
)
def test_a_command_is_printed_only_if_it_can_be_copied(options, printed):
    recipe = Recipe(study="format = 1", command=("auditor run", "t.csv", *options))
    assert Pdf(report().model_copy(update={"recipe": recipe})).says(printed)


@pytest.mark.parametrize(
    ("outcomes", "verdict"),
    [
        (["clear"], "The checks that ran raised no concern."),
        (["clear", "failed"], "Part of the audit failed, so it gives no all-clear."),
        (["clear", "inconclusive"], "the data leave some questions open."),
        (["not_applicable"], "No check reached a conclusion"),
        ([], "No check reached a conclusion"),
    ],
)
def test_only_clear_findings_give_an_all_clear(outcomes, verdict):
    sections = [section(findings=(finding(outcome, "So."),)) for outcome in outcomes]
    assert verdict in lay_out_first_page(report(*sections), Page(480, Lettering()))["verdict"]


def test_a_check_that_measured_something_is_not_called_skipped():
    findings = (finding("not_applicable", "There is no new site to try."),)
    pdf = Pdf(report(section(findings=findings, measures=(Measure(name="auc", value=0.9),))))
    assert pdf.says("Descriptive Drift", page=0)
    assert not pdf.says("did not apply")


def test_is_tagged_with_bookmarks_and_contents(mixed):
    assert mixed.reader.root_object["/MarkInfo"]["/Marked"]
    assert "/StructTreeRoot" in mixed.reader.root_object
    assert (mixed.reader.metadata.title, mixed.reader.metadata.author) == (
        "Sepsis model",
        "The auditor",
    )
    bookmarks = [item.title for item in mixed.reader.outline if not isinstance(item, list)]
    titles = ["1 Calm", "2 Unsure", "3 Broken", "4 Moved", "5 Methods and assumptions"]
    titles += ["6 Provenance", "7 Repeating this audit", "8 Signatures"]
    assert bookmarks[1:] == ["Contents", *titles]
    assert mixed.says("3 Broken Failed", page=1)


def test_measures_are_shown_when_a_check_has_no_exhibit(mixed):
    assert mixed.says("drift_size 0.312 (0.250 to 0.500) bits")


def test_shows_all_of_the_provenance(mixed):
    expected = {
        "created": "2026-03-04T10:00:00+00:00",
        "data": "SHA-256" + "0123456789abcdef" * 4,
        "credit": "Generated for the tests.",
        "roles": "Covariates age",
        "classes": "yes 199",
        "environments": "South 377",
        "unlabelled": "East 11",
        "remedy": "Chosen remedy tuning",
        "mended": "Mended as tuned forest",
        "rows_read": "Rows read 917",
        "rows_used": "Rows used 900",
        "rows_dropped": "The target is blank 17 900",
        "notes": "The task was guessed to be binary.",
        "splits": "Each environment is left out in turn.",
        "methods": "Methods forest",
        "transforms": "Transforms trim",
        "checks": "drift 2.50%",
        "estimator": "Estimator counting",
        "settings": "forest trees = 321",
        "seed": "Seed 4711",
        "device": "Device abacus",
        "versions": "numpy 9.8.7",
        "builds": "Build confound-auditor b0a710ad",
        "worker_versions": "On the cluster numpy 6.5.4",
        "statements": "It votes.",
        "supplied": "whether your model was trained",
        "in_memory": "cannot be run again from this file. It used a data frame",
    }
    assert set(expected) == set(Provenance.model_fields)
    assert [words for words in expected.values() if not mixed.says(words)] == []


def test_paper_sizes(mixed):
    letter = Pdf(MIXED, paper="Letter", title=" ")
    sizes = [[round(side) for side in pdf.reader.pages[0].mediabox[2:]] for pdf in (mixed, letter)]
    assert sizes == [[595, 842], [612, 792]]


def test_the_same_report_gives_the_same_file():
    sample = report(section(*blocks(("a", "b"), ("c",))))
    assert Pdf(sample).content == Pdf(sample).content
