import re
import subprocess
import sys
import threading
from typing import get_args

import pytest

from auditor.api import Block, Exporter, Measure, Provenance, Recipe, Roles, Statement, TableBlock
from auditor.api.answers import QUESTIONS
from auditor.engine.reports.report_file import load_report, preparing_exporters, save_report
from auditor_plugins.exporters.pdf import PdfExporter, PdfSettings, tripod
from auditor_plugins.exporters.pdf.attachment import attached_report
from auditor_plugins.exporters.pdf.sections import RENDERERS
from exporters.pdf.reading import Pdf, squeeze
from exporters.pdf.sample_reports import (
    answered,
    blocks,
    declared,
    finding,
    forest,
    report,
    section,
)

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
    unpredicted={"mine": 23},
    follow_up={"censored before the horizon": 42},
    effective_size=613.2,
    cohort=TableBlock(title="The cohort", columns=("site", "Rows"), rows=(("West", "88"),)),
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


def test_registering_imports_nothing_heavy_and_preparing_only_what_draws():
    script = (
        "import sys, auditor_plugins.exporters.pdf\n"
        "assert not {'typst', 'matplotlib'} & set(sys.modules)\n"
        "auditor_plugins.exporters.pdf.PdfExporter().prepare()\n"
        "assert 'auditor_plugins.exporters.pdf.document' in sys.modules\n"
        "assert not {'PySide6', 'matplotlib.figure', 'pypdf'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_it_prepares_beside_the_audit_and_a_fault_there_stops_nothing(
    registry, monkeypatch, tmp_path
):
    threads = []

    def prepare(self):
        threads.append(threading.current_thread())
        raise OSError("no fonts")

    monkeypatch.setattr(PdfExporter, "prepare", prepare)
    with preparing_exporters([tmp_path / name for name in ("a.pdf", "b.pdf", "c.json")], registry):
        pass
    assert len(threads) == 1 and threads[0] is not threading.current_thread()


def test_every_kind_of_block_has_a_renderer_and_a_sample():
    kinds = {block.model_fields["kind"].default for block in get_args(get_args(Block)[0])}
    assert set(RENDERERS) == kinds
    assert {block.kind for block in blocks(("a",), ("b",))} == kinds


def concerned(gravities, count=1):
    """A section with `count` concerns of each code. A code with no gravity is left undeclared."""
    findings = [
        finding("concern", f"<{code}> {n}. It matters.", code)
        for code in gravities
        for n in range(count)
    ]
    return declared(section(findings=findings), **{k: v for k, v in gravities.items() if v})


def test_alike_findings_take_one_entry_in_the_appendix():
    pdf = Pdf(report(concerned({"blanks": 40}, count=9)))
    page = pdf.page_with("<blanks> 8.")
    assert all(pdf.says(f"<blanks> {n}.", page) for n in range(9))
    assert pdf.pages[page].count("Itmatters.") == 1


def test_the_appendix_can_be_left_out_and_no_concern_or_result_goes_with_it(registry, tmp_path):
    gravities = {f"code{rank}": rank for rank in range(20, 29)}
    sample = answered(report(concerned(gravities)))
    save_report(sample, tmp_path / "short.pdf", registry, {"pdf": {"appendix": False}})
    assert load_report(tmp_path / "short.pdf", registry).sections == sample.sections
    short = Pdf(sample, appendix=False)
    assert "Appendix" not in short.bookmarks and not short.says("Provenance")
    assert all(short.says(f"Headline of {code}") for code in gravities)


def test_an_exhibit_stands_in_its_chapter_or_in_the_appendix_and_a_cut_one_in_both():
    shown = forest("Shown", supports=("drop",))
    cut = forest("Cut", [f"site{n}x" for n in range(30)], supports=("drop",))
    drop = finding("concern", 'It drops in "site29x".', "drop", question="transfer")
    pdf = Pdf(answered(report(section(shown, cut, forest("Spare"), findings=(drop,)))))
    split = pdf.bookmarks["Appendix"]
    main, appendix = "".join(pdf.pages[1:split]), "".join(pdf.pages[split:])
    titles = [".Shown", ".Cut", ".Spare"]
    assert [each in main for each in titles] == [True, True, False]
    assert [each in appendix for each in titles] == [False, True, True]
    assert "site29x0.7" in main and "site28x" not in main and "site28x" in appendix


def test_a_report_from_the_window_names_its_controls_and_attaches_the_same_results():
    advised = finding("concern", "It is off (--scale).", advice="Use --scale.")
    sample = answered(report(section(findings=(advised,)), notes=("See --scale.",)))
    pdf = Pdf(sample, reword=lambda text: text.replace("--scale", "the scale"))
    assert pdf.says("Use the scale.") and pdf.says("See the scale.") and not pdf.says("--scale")
    assert attached_report(pdf.content) == sample.model_dump_json().encode()


def test_a_note_stands_beside_its_finding_on_page_one_in_its_chapter_and_in_its_section(mixed):
    assert mixed.says("Auditor's note. Known to us.", page=0)
    assert mixed.text.count(squeeze("Auditor's note. Known to us.")) == 3


def test_a_check_that_did_not_apply_takes_one_line(mixed):
    page = mixed.bookmarks["Appendix"]
    assert mixed.says("Checks that did not apply Skipped It needs images.", page)
    assert mixed.text.count("Skipped") == 1


def test_tripod_items_are_claimed_only_where_the_report_has_them():
    def claimed(sample, **settings):
        found = tripod.items(sample, PdfSettings(**settings))
        assert len(found) == 52 and len({re.sub(r"\D", "", i.number) for i in found}) == 27
        return {item.number: item.lacking for item in found if item.given}

    bare = claimed(report(methods=()))
    assert not {"3b", "12a", "12d", "17", "20b", "23a", "23b", "24"} & set(bare)
    scores = [
        Measure(name="auc", value=0.8, low=0.7, high=0.9, method="forest", environment=site)
        for site in ("North", "South")
    ]
    full = claimed(report(section(measures=scores)), intended_use="Triage")
    assert full["23b"] == "" and "subgroups" in full["23a"] and "12a" in full
    assert full["3b"] == "Not stated: population, users"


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


def test_a_check_that_measured_something_is_not_called_skipped():
    findings = (finding("not_applicable", "There is no new site to try."),)
    pdf = Pdf(report(section(findings=findings, measures=(Measure(name="auc", value=0.9),))))
    assert pdf.says("A1 Drift Descriptive")
    assert not pdf.says("did not apply")


def test_is_tagged_with_bookmarks_and_contents(mixed):
    assert mixed.reader.root_object["/MarkInfo"]["/Marked"]
    assert "/StructTreeRoot" in mixed.reader.root_object
    assert (mixed.reader.metadata.title, mixed.reader.metadata.author) == (
        "Sepsis model",
        "The auditor",
    )
    questions = [f"{at + 1} {title}" for at, title in enumerate(QUESTIONS.values())]
    closing = ["Reading and checking this report", "Signatures", "Appendix"]
    assert [*mixed.bookmarks][1:] == ["What was audited", *questions, "7 Other findings", *closing]
    titles = [item.title for item in mixed.reader.outline[-1] if not isinstance(item, list)]
    assert titles[3:] == ["A4 Moved", "A5 Methods and assumptions", "A6 Provenance", "A7 TRIPOD+AI"]
    assert mixed.says("A3 Broken Failed", page=mixed.bookmarks["Appendix"])


def test_measures_are_shown_when_a_check_has_no_exhibit(mixed):
    assert mixed.says("drift_size 0.312 (0.250 to 0.500) bits")


def test_shows_all_of_the_provenance(mixed):
    expected = {
        "created": "2026-03-04T10:00:00+00:00",
        "data": "SHA-256" + "0123456789abcdef" * 4,
        "credit": "Generated for the tests.",
        "roles": "Covariates age",
        "classes": "yes 199",
        "follow_up": "Censored before the horizon 42",
        "effective_size": "Effective rows (Kish) 613",
        "environments": "South 377",
        "cohort": "The cohort site Rows West 88",
        "unlabelled": "East 11",
        "unpredicted": "no prediction for 23 rows",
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
