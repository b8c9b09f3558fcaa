"""The window with plugins that it has never heard of, some of them badly behaved."""

import time

import psutil
import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QWidget

from auditor.api import Roles
from auditor.engine.study.study_file import load_study

PLUGINS = """
import os, time
from pathlib import Path
from typing import Literal
from pydantic import Field
from auditor.api import Check, Needs, Settings, hookimpl

class Options(Settings):
    loud: bool = Field(False, description="<b>Shout</b>.")
    rounds: int = Field(3, ge=1, le=9, description="How often.")
    rate: float = Field(0.5, gt=0, description="How fast.")
    word: str = Field("", description="What to say.")
    mode: Literal["a", "b"] | None = Field(None, description="Which way.")
    cap: int | None = Field(4, description="At most.")
    sizes: tuple[int, ...] = Field((8, 8), description="How big.")
    marker: Path | None = Field(None, description="Where to write the process id.")
    secret: int = Field(0, json_schema_extra={"hidden": True})

class Stuck(Check):
    id, title = "stuck", "Stuck & slow"
    settings: Options
    def run(self, data, context):
        self.settings.marker.with_suffix(".new").write_text(str(os.getpid()))
        self.settings.marker.with_suffix(".new").rename(self.settings.marker)
        time.sleep(600)

class Raises(Check):
    id, title = "raises", "Raises"
    def run(self, data, context):
        raise RuntimeError("<i>out of luck</i>")

class Fussy(Raises):
    id, title, needs = "fussy", "Fussy", Needs(confounders=1)

@hookimpl
def auditor_checks():
    return [Stuck, Raises, Fussy]
"""


@pytest.fixture(scope="module")
def odd(install_plugins):
    with install_plugins("odd", PLUGINS, "lost = no_such") as engine:
        yield engine


@pytest.fixture
def user(make_user, odd, table):
    user = make_user(*odd)
    user.open(table)
    user.session.tag(Roles(target="y"))
    user.click("Methods and checks")
    return user


def entry(user, id):
    return next(each for each in user.bench.plugins.entries if each.plugin.id == id)


def test_forms_take_every_kind_of_field_and_refuse_bad_values_in_place(user, qtbot, tmp_path):
    stuck = entry(user, "stuck")
    user.click("Settings", stuck)

    def field(name):
        return stuck.findChild(QWidget, f"stuck.{name}")

    assert field("secret") is None and "<b>Shout</b>." in user.reads(stuck)
    user.type(field("rounds"), "12")
    assert "less than or equal to 9" in user.reads(stuck)
    user.click("Run audit")
    assert not user.session.is_auditing and "stuck.rounds" in user.reads(user.bench.plugins.banner)

    typed = {
        "rounds": "3",
        "rate": "1e-3",
        "word": "a, b",
        "sizes": "4, 2",
        "marker": "m",
        "cap": "",
    }
    for name, text in typed.items():
        user.type(field(name), text)
    qtbot.keyClick(field("loud"), Qt.Key.Key_Space)
    user.pick(field("mode"), "b")
    assert user.session.study.settings == {
        "stuck": {
            "rate": 0.001,
            "word": "a, b",
            "sizes": [4, 2],
            "marker": "m",
            "cap": None,
            "loud": True,
            "mode": "b",
        }
    }
    user.will_answer(tmp_path / "study.toml")
    assert not user.bench.file_actions.save() and "stuck.cap" in user.reads(user.window.banner)
    user.session.undo()
    assert field("mode").currentText() == "Not set"
    user.type(field("cap"), "5")
    user.will_answer(tmp_path / "study.toml")
    assert (
        user.bench.file_actions.save() and load_study(tmp_path / "study.toml") == user.session.study
    )


def test_plugins_say_what_they_need_and_why_they_failed(user):
    assert "tagged as confounders" in user.reads(entry(user, "fussy"))
    assert not entry(user, "fussy").tick.isEnabled()
    assert "lost: ModuleNotFoundError" in user.reads()
    assert entry(user, "stuck").tick.text() == "Stuck && slow"

    user.session.update(checks=("stuck",))
    entry(user, "stuck").tick.click()
    assert entry(user, "stuck").tick.isChecked() and "needs a check" in user.reads()
    entry(user, "raises").tick.click()
    entry(user, "stuck").tick.click()
    user.click("Run audit")
    user.wait()
    assert "RuntimeError: <i>out of luck</i>" in user.reads(user.bench.results)
    assert "Traceback" in user.window.log.toPlainText()


@pytest.mark.parametrize("how", ["cancel", "close"])
def test_stopping_takes_under_two_seconds_and_leaves_no_worker(user, tmp_path, how):
    marker = tmp_path / "pid"
    user.session.update(checks=("raises", "stuck"), settings={"stuck": {"marker": str(marker)}})
    user.click("Run audit")
    user.wait(lambda: marker.exists() and "out of luck" in user.reads())
    assert "Findings so far" in user.reads() and not user.action("Export PDF").isEnabled()
    start = time.monotonic()
    if how == "cancel":
        user.click("Cancel")
        user.wait()
        assert "was cancelled" in user.reads() and user.window.run.isEnabled()
    else:
        asked = user.will_answer("Discard")
        assert user.window.close() and "still running" in asked[0]
    assert time.monotonic() - start < 2
    assert not psutil.pid_exists(int(marker.read_text()))
