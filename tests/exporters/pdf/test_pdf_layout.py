import random

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from auditor.api import (
    HeatMap,
    Interval,
    IntervalChart,
    Roles,
    Series,
    TableBlock,
    TextBlock,
    XYChart,
)
from auditor.engine.audit.run import run_audit
from auditor.engine.data.loading import from_frame
from auditor.engine.study import Study
from auditor_plugins.exporters.pdf import lettering
from auditor_plugins.exporters.pdf.canvas import Axis
from auditor_plugins.exporters.pdf.page import FIRST_MARGIN, MARGIN
from exporters.pdf.reading import Pdf, squeeze
from exporters.pdf.sample_reports import (
    AWKWARD,
    LONG,
    awkward,
    blocks,
    crowded,
    finding,
    large,
    report,
    section,
)


@pytest.fixture(scope="module")
def awkward_pdf():
    return Pdf(awkward(), title=LONG, author="#x$ *b*")


@pytest.fixture(scope="module")
def large_pdf():
    return Pdf(large(features=60, environments=40), paper="Letter")


@pytest.fixture
def no_system_fonts(monkeypatch):
    monkeypatch.setattr(lettering, "_system_families", lambda: ())


def layout_faults(pdf):
    """Words that leave the margins or lie on one another."""
    width, height = map(float, pdf.reader.pages[0].mediabox[2:])
    faults = []
    for number, words in enumerate(pdf.words):
        left, top, right, bottom = np.array([box for _, box in words]).T
        footer = top > height - MARGIN + 10
        margin = MARGIN if number else FIRST_MARGIN
        outside = (left < margin - 1) | (right > width - margin + 1) | (top < margin - 10)
        outside |= (bottom > height - MARGIN + 4) & ~footer
        faults += [(number, words[at][0]) for at in np.flatnonzero(outside)]
        across = np.minimum.outer(right, right) - np.maximum.outer(left, left)
        down = np.minimum.outer(bottom, bottom) - np.maximum.outer(top, top)
        overlaps = np.argwhere(np.triu((across > 2) & (down > 2), k=1))
        faults += [(number, words[a][0], words[b][0]) for a, b in overlaps]
    return faults


def test_nothing_is_clipped_or_overlaps(awkward_pdf, large_pdf):
    assert layout_faults(awkward_pdf) == []
    assert layout_faults(large_pdf) == []


def test_page_one_stays_one_page(awkward_pdf, large_pdf):
    for pdf in (awkward_pdf, large_pdf):
        assert pdf.says("This audit speaks only for these data", page=0)
        assert pdf.bookmarks["What was audited"] == 1


def test_forty_sites_and_many_models_with_long_names_fit():
    pdf = Pdf(crowded(), appendix=False, paper="Letter", title=LONG, intended_use=f"{LONG} " * 9)
    assert layout_faults(pdf) == []
    assert pdf.says("This audit speaks only for these data", page=0)
    # Neither the room nor the missing appendix costs a concern or a model its mention.
    assert all(pdf.says(each.headline) for own in crowded().sections for each in own.concerns)
    assert all(pdf.says(model) for model in crowded().provenance.supplied)


def test_an_audit_of_forty_sites_has_eight_pages_at_most_before_its_appendix(registry, workers):
    random = np.random.default_rng(0)
    site = np.repeat(np.arange(40), 60)
    frame = pd.DataFrame(random.normal(size=(len(site), 2)), columns=[LONG, "age"])
    frame["Hospital at which the patient was first seen"] = [
        f"Queen Elizabeth the Queen Mother University Hospital {number}" for number in site
    ]
    frame["risk"] = expit(frame[LONG])
    frame["died"] = random.random(len(site)) < expit(frame[LONG] + random.normal(size=40)[site])
    roles = Roles(target="died", environment=frame.columns[2], predictions=("risk",))
    study = Study(roles=roles, checks=("performance", "validation", "calibration"))
    pdf = Pdf(run_audit(study, registry, workers, table=from_frame(frame)).report)
    assert layout_faults(pdf) == []
    assert pdf.bookmarks["Appendix"] <= 8
    assert pdf.says("Next site (95% range)", page=0) and not pdf.says("undefined")


def test_a_long_section_does_not_crowd_another_off_page_one(large_pdf):
    assert large_pdf.says("The last check's concern.", page=0)
    assert large_pdf.says("59 more like this")
    assert large_pdf.says("39 more like this") and large_pdf.says("report.json has them all")


def test_a_wide_table_loses_no_cell(large_pdf):
    table = large(features=60, environments=40).sections[0].blocks[1]
    words = {text for page in large_pdf.words for text, _ in page}
    assert {cell for row in table.rows for cell in row} <= words


def test_a_row_is_as_tall_as_its_cells_need():
    cells = ("short", "two\nlines", "many words " * 40, "年龄", "last")
    table = TableBlock(title="Table", columns=("a", "b"), rows=tuple(("x", c) for c in cells))
    pdf = Pdf(report(section(table)))
    assert layout_faults(pdf) == [] and all(map(pdf.says, cells))


def test_a_long_appendix_starts_a_page_at_its_middle():
    table = TableBlock(title="Table", columns=("a",), rows=(("x",),) * 125)
    pdf = Pdf(report(*(section(table, title=f"Part{n}") for n in range(4))))
    assert pdf.pages[pdf.page_with("A3 Part2")].startswith("A3Part2")


@pytest.mark.parametrize("kind", range(5), ids=["text", "table", "intervals", "xy", "heat_map"])
def test_names_are_shown_as_typed(kind, no_system_fonts):
    pdf = Pdf(report(section(blocks(AWKWARD, AWKWARD)[kind])))
    # Readers differ in whether they give Arabic in reading order or as it lies on the page.
    assert [name for name in AWKWARD if not (pdf.says(name) or pdf.says(name[::-1]))] == []
    assert "U+" not in pdf.text


def test_numbers_after_an_arabic_name_keep_their_order():
    pdf = Pdf(report(section(TextBlock(text="العمر 0.11 (0.22 0.33)"))))
    lefts = [
        next(box[0] for text, box in pdf.words[pdf.page_with("0.22")] if number in text)
        for number in ("0.11", "0.22", "0.33")
    ]
    assert lefts[0] < lefts[1] < lefts[2]


def test_a_character_with_no_font_is_written_as_its_code(no_system_fonts):
    pdf = Pdf(report(section(*blocks(("आयु", "a\x00\u202eb"), ("c",)))))
    assert pdf.text.count("[U+0906][U+092F][U+0941]") >= 4
    assert pdf.says("a[U+0000][U+202E]b")
    assert pdf.says("no font on the computer could draw")


def test_a_system_font_draws_what_the_bundled_ones_lack():
    if not any(family.has("आयु") for family in lettering._system_families()):
        pytest.skip("no Devanagari font is installed")
    pdf = Pdf(report(section(*blocks(("आयु",), ("c",)))))
    assert pdf.says("आयु")
    assert "U+" not in pdf.text


def test_any_text_can_be_set():
    """PDF/UA refuses a missing glyph, so rendering at all shows that there is no box."""
    rng = random.Random(0)
    ranges = [(0, 0x900), (0x2000, 0x3100), (0xE000, 0x10000), (0x1D400, 0x1F700)]
    names = tuple(
        "".join(chr(rng.randrange(*rng.choice(ranges))) for _ in range(6)) for _ in range(24)
    )
    findings = tuple(finding("concern", name, advice=name) for name in names)
    sample = section(*blocks(names, names[:8]), title="".join(names[:9]), findings=findings)
    assert Pdf(report(sample), title=names[0], author=names[1]).says("Provenance")


def test_empty_and_undefined_blocks_say_so():
    pdf = Pdf(
        report(
            section(
                TableBlock(title="", columns=("a",), rows=()),
                IntervalChart(title="", axis="", intervals=()),
                IntervalChart(title="", axis="", intervals=(Interval(label="Lone", value=None),)),
                XYChart(title="", x_axis="", y_axis="", series=(Series(name="", x=[1], y=[None]),)),
                HeatMap(title="", rows=("a",), columns=("b",), values=((None,),)),
                HeatMap(title="", rows=(), columns=(), values=()),
                title="",
            )
        )
    )
    assert pdf.text.count(squeeze("There is no defined value to draw.")) == 5
    assert all(map(pdf.says, ["There are no rows to show.", 'is left out, for "Lone"']))


@pytest.mark.parametrize(
    "values", [(0, 1), (0, 0), (5, 5), (1.001, 1.002), (-3e-7, 2e-7), (2e9, 9e12), (1999, 2004)]
)
def test_ticks_are_distinct_and_lie_where_their_values_do(values):
    scale = Axis(values, 100, 400)
    places, names = zip(*scale.ticks, strict=True)
    assert len(set(names)) == len(names) >= 2
    assert scale([float(name.replace(",", "")) for name in names]) == pytest.approx(places)
