"""Pages fit a small screen in both themes, whatever the data's size and names."""

import time

import pytest
from PySide6.QtWidgets import (
    QAbstractItemView,
    QComboBox,
    QLineEdit,
    QPlainTextEdit,
    QScrollArea,
    QSpinBox,
)

from auditor.api import Roles, Source
from auditor.engine.audit.preview import ColumnSummary, Preview
from auditor.engine.study import Study
from auditor.gui import theme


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
