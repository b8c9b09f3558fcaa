"""The results: answers first, the threshold slider, one site alone, and earlier runs."""

import time

import numpy as np
import pandas as pd
import pytest
from pypdf import PdfReader
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtWidgets import QLabel, QLineEdit, QPushButton, QStyleOptionViewItem
from scipy.special import expit

from auditor.api import Roles, Source
from auditor.api.answers import QUESTIONS
from auditor.engine.audit.run import run_audit
from auditor.engine.reports.report_file import save_report
from auditor.engine.study import Study
from auditor.gui.blocks.chart import Chart
from auditor.gui.blocks.links import LinkLabel
from auditor.gui.blocks.table import CellsView
from auditor.gui.pages.thresholds import ThresholdView
from auditor.gui.state.groups import Group
from tests.gui.geometry import layout_faults

LEFT, Key = Qt.MouseButton.LeftButton, Qt.Key
LONG = "<b>St Mary & Joseph</b> University Teaching Hospital of the Northern Districts, number {}"
WORST, COLUMN = LONG.format(0), "self_reported_<i>group</i>_at_the_first_visit"


def hospitals(sites, rows, name=LONG):
    """The first has more outcomes than `risk` predicts."""
    rng, site = np.random.default_rng(0), np.repeat(np.arange(sites), rows)
    x = rng.normal(-1, 1.3, len(site))
    columns = {"site": [name.format(each) for each in site], "x": x, "risk": expit(x)}
    columns[COLUMN] = rng.choice(["A&B", "C"], len(site))
    return pd.DataFrame(columns | {"y": rng.binomial(1, expit(x + 2 * (site == 0)))})


def roles(**others):
    own = {"predictions": ("risk",), "trained_on": "none", "require": ("sensitivity>=0.6",)}
    return Roles(target="y", environment="site", **own | others)


@pytest.fixture(scope="module")
def saved(tmp_path_factory, registry, workers):
    """A report on 40 sites with long names, whose data is gone."""
    folder = tmp_path_factory.mktemp("saved")
    hospitals(40, 150).to_csv(table := folder / "hospitals.csv", index=False)
    study = Study(
        data=Source(files=(table,)),
        roles=roles(subgroups=(COLUMN,), threshold=(0.2,)),
        checks=("validation", "calibration", "subgroups"),
    )
    save_report(run_audit(study, registry, workers).report, folder / "audit.json", registry, {})
    table.unlink()
    return folder / "audit.json"


@pytest.fixture
def page(user, saved):
    user.open(saved)
    return user.bench.results


@pytest.fixture
def audited(user, tmp_path):
    hospitals(3, 300, "site {}").to_csv(tmp_path / "risks.csv", index=False)
    user.open(tmp_path / "risks.csv")
    user.session.update(roles=roles(trained_on=None), checks=("validation",))
    user.click("Run audit")
    user.wait()
    return user.bench.results


def turn(user, key):
    user.bench.results.open(key)
    user.wait()
    return user.bench.results.sheet.widget()


def listed(contents):
    items = map(contents.item, range(contents.count()))
    return [item.text() for item in items if item.text() and not item.isHidden()]


def test_the_answers_come_first_and_lead_to_their_chapters_and_checks(user, page, qtbot):
    shown = user.reads(page.sheet)
    assert shown.startswith('Answers for "risk"') and "Do not deploy it" in shown
    assert all(question in shown for question in QUESTIONS.values())
    assert page.sheet.widget().findChild(Chart)
    assert listed(page.contents)[1:7] == list(QUESTIONS.values())
    assert "Validation at each site" not in listed(page.contents)

    headings = page.sheet.widget().findChildren(LinkLabel)
    qtbot.mouseClick(next(each for each in headings if "elsewhere?" in each.text()), LEFT)
    user.wait()
    assert page.contents.currentItem().text() == QUESTIONS["transfer"]
    user.click("Validation at each site →", page.sheet)
    assert page.contents.currentItem().text() == "Validation at each site"
    assert {section.title for section in page.sections} <= set(listed(page.contents))


def test_a_saved_reports_slider_moves_forty_sites_at_once(user, page, qtbot):
    view = turn(user, "slider").findChild(ThresholdView)
    assert "20% is the threshold that the answers and the PDF use" in user.reads(page)
    report, tallies, slowest = user.session.document.shown.report, set(), 0.0
    for at in range(view.handle.maximum() + 1):
        start = time.thread_time()
        view.handle.setValue(at)
        user.window.repaint()
        slowest = max(slowest, time.thread_time() - start)
        tallies.add(view.tally.text().partition("that")[2])
    assert slowest < 0.1 and len(tallies) > 5 and view.cells.rowCount() == 40
    assert "The answers and the PDF still use 20%" in user.reads(page)
    assert any("In the report: Fit for use" in view.cells.cell(at, 1) for at in range(40))
    assert not any("run again" in each.text() for each in page.findChildren(QPushButton))
    qtbot.keyClick(view.handle, Key.Key_Left)
    assert view.handle.value() == view.handle.maximum() - 1
    assert user.session.document.shown.report is report and not user.session.queue.pending


def test_adopting_a_threshold_gives_the_previewed_verdicts_and_names_the_run(user, audited):
    def table():
        cells = audited.sheet.widget().findChild(ThresholdView).cells
        return [[cells.cell(r, c).split("\nIn the")[0] for c in range(8)] for r in range(3)]

    view = turn(user, "slider").findChild(ThresholdView)
    before = table()
    while view.threshold.text() != "60%":
        view.handle.setValue(view.handle.value() + 1)
    preview = table()
    assert [row[1] for row in preview] != [row[1] for row in before]
    user.click("Use 60% and run again")
    user.wait()
    assert user.session.study.roles.threshold == (0.6,)
    turn(user, "slider")
    assert "60% is the threshold that the answers" in user.reads() and table() == preview

    user.session.update_roles(ignore=("x",))
    for _ in range(2):
        user.click("Run audit")
        user.wait()
    assert [audited.runs.itemText(at) for at in range(4)] == [
        "1. First audit",
        "2. Threshold: 0.6",
        '3. Ignore: added "x"',
        "4. The same study again",
    ]
    user.pick(audited.runs, "1. First audit")
    assert user.session.document.shown is user.session.document.results[0]


def test_a_site_is_shown_alone_from_a_chart_by_mouse_or_keyboard(user, page, qtbot):
    chart = page.sheet.widget().findChild(Chart)
    qtbot.mouseClick(chart.viewport(), LEFT, pos=QPoint(30, 14))
    user.wait()
    shown = user.reads(page.sheet)
    assert shown.startswith(f"{WORST} · 150 rows") and LONG.format(1) not in shown
    assert "Concern (" in " ".join(each.text() for each in page.findChildren(QPushButton))
    cells = page.sheet.widget().findChild(CellsView).cells
    rows = {cells.cell(at, 0): cells.cell(at, 3) for at in range(cells.rowCount())}
    assert rows["Observed over expected"] == "1 of 40"
    assert page.sheet.widget().findChild(Chart).marked == WORST
    user.click("← Back to Answers")
    user.wait()

    chart = page.sheet.widget().findChild(Chart)
    user.window.activateWindow()
    chart.setFocus()
    user.wait(chart.hasFocus)
    qtbot.keyClick(chart, Key.Key_Down)
    second = chart.marked
    qtbot.keyClick(chart, Key.Key_Return)
    user.wait()
    assert second != WORST and user.reads(page.sheet).startswith(second)
    qtbot.keyClick(page.sheet, Key.Key_Escape)
    user.wait()
    assert user.reads(page.sheet).startswith("Answers")


def test_a_drag_in_a_chart_zooms_and_opens_nothing(user, page, qtbot):
    chart = turn(user, QUESTIONS["transfer"]).findChild(Chart)
    middle = chart.mapFromScene(chart.getViewBox().mapViewToScene(QPointF(1, 0)))
    qtbot.mousePress(chart.viewport(), LEFT, pos=middle)
    qtbot.mouseRelease(chart.viewport(), LEFT, pos=middle + QPoint(60, 40))
    user.wait()
    assert user.reads(page.sheet).startswith(QUESTIONS["transfer"])


def test_a_subgroup_is_shown_alone_from_a_table_and_the_slider_keeps_its_place(user, page, qtbot):
    table = turn(user, "sites and groups").findChild(CellsView)
    table.setCurrentIndex(table.cells.index(40, 1))
    qtbot.keyClick(table, Key.Key_Return)
    user.wait()
    shown = user.reads(page.sheet)
    assert shown.startswith(f"{COLUMN}: A&B") and "Beside the other groups" in shown
    assert page.sheet.widget().findChild(CellsView).cells.cell(0, 3).endswith("of 2")

    view = turn(user, "slider").findChild(ThresholdView)
    view.handle.setValue(9)
    user.click_cell(view.table, 0)
    user.wait()
    user.click("← Back to Try a threshold")
    user.wait()
    assert page.sheet.widget().findChild(ThresholdView).handle.value() == 9


def test_the_pdf_has_the_intended_use_as_typed_and_names_controls(user, audited, tmp_path, qtbot):
    assert "--trained-on" in user.session.document.shown.report.model_dump_json()
    user.click("State the intended use")
    user.wait()
    line = audited.findChild(QLineEdit, "pdf.intended_use")
    user.window.activateWindow()
    line.setFocus()
    user.wait(line.hasFocus)
    qtbot.keyClicks(line, "Triage at <night>")
    user.will_answer(tmp_path / "audit.pdf")
    user.click("Export PDF")
    user.wait()
    assert not user.session.document.stale
    text = " ".join(each.extract_text() for each in PdfReader(tmp_path / "audit.pdf").pages)
    assert "Triage at <night>" in text and "(--trained-on)" not in text
    assert "under Methods and checks" in " ".join(text.split())


def test_what_the_user_came_for_stands_first(user, tmp_path):
    frame = hospitals(4, 200, "site {}").drop(columns="risk")
    frame.assign(y=frame.y.where(frame.site != "site 3")).to_csv(tmp_path / "new.csv", index=False)
    user.open(tmp_path / "new.csv")
    choices = {"methods": ("linear",), "checks": ("forecast", "comparison")}
    user.session.update(roles=Roles(target="y", environment="site"), **choices)
    user.session.document.goal = "method"
    user.click("Run audit")
    user.wait()
    shown = user.reads(user.bench.results.sheet)
    assert "200 with no outcomes yet" in shown and "left out)" not in shown
    for text in ("No outcomes yet: site 3", "The leading method: Linear model"):
        assert shown.index(text) < shown.index(QUESTIONS["data"])


def cut_cells(table):
    """The rows that are lower than their text needs."""
    option = QStyleOptionViewItem()
    table.initViewItemOption(option)
    for row in range(min(table.cells.rowCount(), 6)):
        for index in (table.cells.index(row, at) for at in range(table.cells.columnCount())):
            option.rect = table.visualRect(index)
            if table.itemDelegate().sizeHint(option, index).height() > option.rect.height() > 0:
                yield f"{table.accessibleName()}: {index.data()!r} is cut"


# The smaller is a screen of 1920 by 1080 at 200%.
@pytest.mark.parametrize(("mode", "size"), [("Light", (1280, 720)), ("Dark", (960, 500))])
def test_nothing_is_clipped_or_overlaps_and_all_text_is_literal(user, page, mode, size):
    user.window.theme.choose(mode)
    user.window.resize(*size)
    faults = []

    def inspect():
        # A table's height follows its width, and each layout above it takes a turn to follow that.
        for _ in range(8):
            user.wait()
        assert user.window.size().toTuple() == size
        faults.extend(layout_faults(page))
        shown = page.sheet.widget()
        faults.extend(fault for each in shown.findChildren(CellsView) for fault in cut_cells(each))
        for chart in shown.findChildren(Chart):
            assert chart.getViewBox().width() > 100
        labels = [each for each in page.findChildren(QLabel) if each.text()]
        assert {each.textFormat() for each in labels} == {Qt.TextFormat.PlainText}
        tips = [each.toolTip() for each in page.findChildren(QPushButton)]
        assert not any("<b>" in tip or "<i>" in tip for tip in tips)

    for at in range(page.contents.count()):
        if page.contents.item(at).text():
            page.contents.setCurrentRow(at)
            inspect()
    for group in (Group(WORST), Group("A&B", COLUMN)):
        page.show_group(group)
        inspect()
    view = turn(user, "slider").findChild(ThresholdView)
    view.handle.setValue(view.handle.maximum())
    inspect()
    user.window.theme.choose("Light")
    assert faults == []
