"""Pages fit a small screen in both themes, whatever the data's size and names."""

import time
from dataclasses import replace

import pytest
from PySide6.QtWidgets import (
    QAbstractItemView,
    QComboBox,
    QLineEdit,
    QPlainTextEdit,
    QScrollArea,
    QSpinBox,
)

from auditor.api import Action, Finding, Option, Roles, Section, Source
from auditor.engine.audit.preview import ColumnSummary, Preview
from auditor.engine.data.design_columns import FollowUpGuess
from auditor.engine.study import Study
from auditor.gui import theme
from auditor.gui.lookahead import Answer
from auditor.gui.state.goals import GOALS
from tests.gui.geometry import layout_faults


@pytest.fixture
def crowded(user, tmp_path):
    levels = {f"{'医院' * 30}{number}": 25 for number in range(40)}
    names = [f"{'long_name' * 13}{number}" for number in range(5000)]
    columns = [ColumnSummary(n, "categorical", 0.1, 40, (n,), levels, "multiclass") for n in names]
    document = user.session.document
    document.study = Study(
        data=Source(files=(tmp_path / f"{names[0]}.csv",)),
        roles=Roles(target=names[0], environment=names[1], confounders=(names[2],)),
    )
    document.preview = Preview(1000, tuple(columns), None, (names[0] * 3,), None)
    user.session.changed.emit()
    return user


@pytest.mark.parametrize("mode", ["Dark", "Light"])
def test_no_page_is_wider_or_taller_than_the_window(crowded, mode):
    window = crowded.window
    window.theme.choose(mode)
    assert theme.is_dark() == (mode == "Dark")
    for entry in crowded.bench.plugins.entries:
        entry.disclose.click()
    for place in window.steps:
        window.go(place)
        crowded.wait()
        assert window.size().toTuple() == (1280, 720)
        for area in window.findChildren(QScrollArea):
            assert not (area.isVisible() and area.horizontalScrollBar().maximum())


@pytest.mark.parametrize(
    ("mode", "size"),
    [("Light", (1280, 720)), ("Dark", (960, 540))],
    ids=["1280x720", "1920x1080 at 200%"],
)
def test_nothing_before_the_run_is_clipped_or_overlaps(crowded, mode, size, tmp_path):
    window, bench, document = crowded.window, crowded.bench, crowded.session.document
    columns = document.preview.columns[:60]
    names = [column.name for column in columns]
    guess = FollowUpGuess(names[0], names[9], (30.0,))
    document.preview = replace(document.preview, columns=columns, follow_up=guess, weight=names[8])
    roles = {"predictions": (names[3],), "trained_on": "training", "confounders": names[4:7]}
    roles = Roles(**vars(document.study.roles) | roles | {"subject": names[7]})
    document.study = document.study.model_copy(update={"roles": roles})
    ignore = Action(label=f'Ignore "{names[10]}"', option=Option("ignore", (names[10],)))
    leak = Finding(
        code="leak", outcome="concern", message=names[10], feature=names[10], actions=(ignore,)
    )
    found = Answer(None, (Section(check="data", title="Data", findings=(leak,)),))
    bench.lookahead.answer = {"faults": found}.get
    window.start.show_recent([tmp_path / f"{name}.toml" for name in names[:5]])
    window.theme.choose(mode)
    window.resize(*size)

    def faults(place):
        window.go(place)
        crowded.session.changed.emit()
        # Each turn of the event loop takes a change of size one layout further out.
        for _ in range(6):
            crowded.wait()
        assert window.size().toTuple() == size, place
        return [f"{place}: {each}" for each in layout_faults(window.centralWidget())]

    seen = [each for place in ("start", "data", "roles", "plugins") for each in faults(place)]
    for document.goal in GOALS:
        seen += faults("guide")
    timed = {"event": names[9], "weight": names[8], "where": (f"{names[11]} is not blank",)}
    document.study = document.study.model_copy(update={"roles": roles.model_copy(update=timed)})
    document.confirmed.update(names)
    seen += faults("guide")
    bench.roles.filters.opener.click()
    seen += faults("roles")
    for fold in bench.plugins.families.folds.values():
        fold.unfold(True)
    for entry in bench.plugins.entries:
        entry.disclose.click()
    assert not "\n".join(seen + faults("plugins"))


def test_whatever_takes_input_has_an_accessible_name(crowded):
    for entry in crowded.bench.plugins.entries:
        entry.disclose.click()
    kinds = QAbstractItemView, QComboBox, QLineEdit, QPlainTextEdit, QSpinBox
    inputs = [each for kind in kinds for each in crowded.window.findChildren(kind)]
    own = [w for w in inputs if not isinstance(w.parent(), kinds) and w.window() is crowded.window]
    assert len(own) > 50 and [w for w in own if not w.accessibleName()] == []


def test_tagging_five_thousand_columns_at_once_is_quick(crowded):
    crowded.window.go("roles")
    table, document = crowded.bench.roles.table, crowded.session.document
    table.selectAll()
    start = time.thread_time()
    roles = document.tagging.with_role(table.selected(), ("confounder",))
    document.edit(document.study.model_copy(update={"roles": roles}))
    crowded.session.changed.emit()
    table.grab()
    assert time.thread_time() - start < 0.5
    assert "5,000 confounders" in crowded.reads()
