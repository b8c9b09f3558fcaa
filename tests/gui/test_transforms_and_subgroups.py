"""Subgroups and transforms are chosen in the window, and an outside check advises on tags."""

import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QLabel, QWidget

from auditor.api import Roles
from auditor.engine.running.workers import Workers
from auditor.engine.study.study_file import load_study
from auditor.gui.pages.role_table import NAME, ROLE
from auditor.gui.plugin_manager import PluginManagerDialog

PLUGINS = """
from auditor.api import (
    Action, Check, Concern, Finding, FittedTransform, Needs, Section, Settings, Transform, hookimpl
)

class Factor(Settings):
    factor: float = 2.0

class Unchanged(FittedTransform):
    def apply(self, rows):
        return rows

class Stretch(Transform):
    id, title = "stretch", "Stretch"
    settings: Factor
    def fit(self, train, context):
        return Unchanged()

class Groups(Check):
    id, title, needs = "groups", "Groups", Needs(subgroups=1)
    def run(self, data, context):
        return Section(summary=f"{list(data.subgroups)} of {list(data.x)}")

class Early(Check):
    id, title, while_tagging = "early", "Early", True
    concerns = (Concern(code="ward", headline="Wards", gravity=1, question="data"),)
    def run(self, data, context):
        return Section(findings=(
            Finding(code="odd", outcome="concern", message="Lesser fault.", feature="x",
                    actions=(Action.ignore("x"),)),
            Finding(code="ward", outcome="concern", message="Graver fault.", feature="code",
                    actions=(Action.tag_as_subject("code"),)),
        ))

@hookimpl
def auditor_transforms():
    return [Stretch]

@hookimpl
def auditor_checks():
    return [Groups, Early]
"""


@pytest.fixture(scope="module")
def outside(install_plugins):
    with install_plugins("outside", PLUGINS) as engine:
        yield engine


def entry(user, id):
    return next(each for each in user.bench.plugins.entries if each.plugin.id == id)


def test_they_reach_the_audit_and_survive_saving_and_opening(make_user, outside, table, tmp_path):
    user = make_user(*outside)
    user.open(table)
    user.session.tag(Roles(target="y", environment="site"))
    roles = user.bench.roles.table
    assert not entry(user, "groups").tick.isEnabled()
    user.set_cell("code", ROLE, "Subgroup (on or off)")
    assert roles.rows.index(3, ROLE).data() == "Covariate + subgroup"
    assert entry(user, "groups").tick.isEnabled()

    user.click("Next step")
    for id in ("stretch", "stable-features"):
        entry(user, id).tick.click()
    assert "step 2 of 2" in user.reads(entry(user, "stable-features"))
    user.click("Settings", entry(user, "stretch"))
    user.type(entry(user, "stretch").findChild(QWidget, "stretch.factor"), "3")
    user.session.update(methods=("linear",), checks=("groups",))
    study = user.session.study
    assert study.transforms == ("stretch", "stable-features") and study.roles.subgroups == ("code",)
    assert study.settings == {"stretch": {"factor": 3.0}}
    user.will_answer(tmp_path / "first.toml")
    assert user.bench.file_actions.save()

    user.open(tmp_path / "first.toml")
    assert entry(user, "stretch").tick.isChecked()
    user.will_answer(tmp_path / "second.toml")
    assert user.bench.file_actions.save(ask=True) and load_study(tmp_path / "second.toml") == study
    user.click("Run audit")
    user.wait()
    report = user.session.document.shown.report
    assert report.sections[0].summary == "['code'] of ['x', 'age', 'code']"
    assert report.provenance.transforms == study.transforms
    for id in study.transforms:
        entry(user, id).tick.click()
    assert user.session.study.transforms == ()


def test_a_subgroup_goes_with_other_roles_but_not_with_the_target(user, table, qtbot):
    user.open(table)
    user.session.tag(Roles(target="y", environment="site"))
    roles = user.bench.roles.table
    roles.selectAll()
    user.click("Subgroup")
    assert user.session.study.roles.subgroups == ("site", "x", "age", "code")
    for row, key in ((1, Qt.Key.Key_G), (2, Qt.Key.Key_C), (3, Qt.Key.Key_T)):
        user.click_cell(roles, row, NAME)
        qtbot.keyClick(roles, key)
    assert user.session.study.roles.subgroups == ("site", "age")
    assert roles.rows.index(2, ROLE).data() == "Confounder + subgroup"


def test_the_plugin_manager_lists_a_transform(outside, qtbot):
    dialog = PluginManagerDialog()
    qtbot.addWidget(dialog)
    qtbot.waitUntil(lambda: bool(dialog.rows), timeout=60_000)
    texts = [label.text() for label in dialog.findChildren(QLabel)]
    dialog.accept()
    assert any("Stretch (transform)" in text for text in texts)


def test_an_outside_check_orders_its_faults_and_offers_tags(make_user, outside, table):
    with Workers(1) as spare:
        user = make_user(*outside, spare)
        user.open(table)
        user.session.tag(Roles(target="y"))
        user.look_ahead()
        faults = user.bench.roles.faults
        user.wait(lambda: "Lesser fault." in user.reads(faults))
        assert user.reads(faults).index("Graver") < user.reads(faults).index("Lesser")
        user.click('Ignore "x"', faults)
        assert user.session.study.roles.ignore == ("x",)
        user.look_ahead()
        user.wait(lambda: "Graver fault." in user.reads(faults))
        user.click('Tag "code" as the subject', faults)
        assert user.session.study.roles.subject == "code"
