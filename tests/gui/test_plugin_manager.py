"""The plugin manager, and the tutorial from an empty folder to the window and the PDF."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from pypdf import PdfReader
from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QApplication, QLabel, QPushButton, QWidget

from auditor.api import InputError, Roles
from auditor.cli import app
from auditor.engine.plugins.registry import Registry
from auditor.engine.running.workers import Workers
from auditor.gui.plugin_manager import PluginManagerDialog
from auditor.tools.plugin_installation import read_package

ROOT = Path(__file__).parents[2]
SOUND = """
from auditor.api import Exporter, hookimpl
class Fax(Exporter):
    id, title, suffix = "fax", "<b>Fax</b>", ".fax"
    def render(self, report): ...
@hookimpl
def auditor_exporters(): return [Fax]
"""


@pytest.fixture(autouse=True)
def site(tmp_path, monkeypatch):
    """Where pip installs, with no index, so that the real environment is never touched."""
    folder = tmp_path / "site"
    folder.mkdir()
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("AUDITOR_CONFIG", str(tmp_path / "config"))
    monkeypatch.setenv("PIP_TARGET", str(folder))
    for name in ("PIP_NO_INDEX", "PIP_NO_DEPS", "PIP_NO_CACHE_DIR"):
        monkeypatch.setenv(name, "1")
    yield folder
    for module in ("fax_plugin", "auditor_forest"):
        sys.modules.pop(module, None)


@pytest.fixture
def wheel(tmp_path):
    path = tmp_path / "--office" / "office-1.0-py3-none-any.whl"
    path.parent.mkdir()
    about = {
        "METADATA": "Metadata-Version: 2.1\nName: office\nVersion: 1.0\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "entry_points.txt": "[auditor]\nfax = fax_plugin\njammed = jammed_plugin\n",
        "RECORD": "",
    }
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("fax_plugin.py", SOUND)
        archive.writestr("jammed_plugin.py", "raise OSError('<i>No paper</i>')")
        for name, text in about.items():
            archive.writestr(f"office-1.0.dist-info/{name}", text)
    return path


class Manager:
    def __init__(self, qtbot):
        self.qtbot, self.dialog, self.changes = qtbot, PluginManagerDialog(), []
        qtbot.addWidget(self.dialog)
        self.dialog.changed.connect(lambda: self.changes.append(True))
        self.dialog.show()
        self.wait()

    def wait(self):
        self.qtbot.waitUntil(lambda: not self.dialog.queue.pending, timeout=120_000)
        QApplication.processEvents()

    def click(self, text):
        buttons = self.dialog.findChildren(QPushButton)
        next(each for each in buttons if each.text() == text and each.isVisible()).click()

    def install(self, text, answer="Install"):
        """Returns the warning that came first."""
        asked = []

        def reply():
            box = QApplication.activeModalWidget()
            asked.append(box.text())
            next(each for each in box.buttons() if each.text() == answer).click()

        self.dialog.source.setText(str(text))
        QTimer.singleShot(0, self.dialog, reply)
        self.click("Install")
        return asked[0]

    def reads(self):
        labels = [each for each in self.dialog.findChildren(QLabel) if each.isVisible()]
        assert all(each.textFormat() == Qt.TextFormat.PlainText for each in labels)
        return "\n".join(each.text() for each in labels).replace("\u200b", "")

    def row(self, name):
        return next(each for each in self.dialog.rows.values() if each.origin.name == name)


def test_installing_warns_first_then_lists_what_came_and_what_failed(qtbot, wheel, site):
    manager = Manager(qtbot)
    assert "Linear model (method)" in manager.reads()
    assert "runs with your rights" in manager.install(wheel, "Go back")
    assert not manager.dialog.queue.pending and not list(site.iterdir())

    manager.install(wheel)
    assert "Installing" in manager.reads()
    manager.wait()
    assert "<b>Fax</b> (exporter)" in manager.reads()
    assert "Failed to load. OSError: <i>No paper</i>" in manager.reads()
    manager.click("Close")
    assert manager.changes == [True]


def test_a_failed_or_stopped_installation_says_so(qtbot, site):
    manager = Manager(qtbot)
    assert "package index" in manager.install("no-such-plugin")
    manager.wait()
    assert "No matching distribution found for no-such-plugin" in manager.reads()
    manager.install("no-such-plugin")
    manager.click("Stop")
    manager.wait()
    assert "was stopped" in manager.reads() and manager.dialog.source.isEnabled()


def test_disabling_lasts_and_is_announced_only_if_something_changed(qtbot, wheel, site):
    zipfile.ZipFile(wheel).extractall(site)
    manager = Manager(qtbot)
    for _ in range(2):
        manager.row("fax").tick.click()
        manager.wait()
    manager.click("Close")
    assert not manager.changes

    manager = Manager(qtbot)
    manager.row("jammed").tick.click()
    manager.wait()
    assert "No paper" not in manager.reads() and "Disabled." in manager.reads()
    manager.dialog.close()
    assert manager.changes == [True] and Registry().disabled == ["jammed"]
    assert not Manager(qtbot).row("jammed").tick.isChecked()


@pytest.mark.parametrize(
    "text", ["--index-url=x", "-r list.txt", "-e .", "a --pre", "a @ file:///a", "./a", "a.whl"]
)
def test_text_is_never_an_option_or_a_place_that_the_user_cannot_see(text):
    with pytest.raises(InputError, match="neither a package's name nor the full path"):
        read_package(text)


def test_a_name_stays_a_name_beside_a_folder_of_that_name(monkeypatch):
    monkeypatch.chdir(ROOT / "plugins")
    assert read_package(" template ") == Requirement("template")
    assert read_package(f'"{ROOT / "plugins" / "template"}"') == ROOT / "plugins" / "template"
    with pytest.raises(InputError, match=r"no pyproject\.toml"):
        read_package(str(ROOT / "plugins"))


def test_the_tutorial_puts_a_method_in_the_window_and_the_pdf(
    make_user, table, tmp_path, site, monkeypatch
):
    tutorial = (ROOT / "docs" / "plugins.md").read_text(encoding="utf-8")
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")
    app(re.search(r"```sh\nauditor (.*)", tutorial)[1].split(), standalone_mode=False)
    path, code = re.search(r"Replace `(.*?)`.*?```python\n(.*?)```", tutorial, re.DOTALL).groups()
    Path(path).write_text(code, encoding="utf-8")
    written = [each.relative_to("forest") for each in Path("forest").rglob("*.*")]
    assert len(written) == 4
    for name in written:
        assert ("forest" / name).read_text() == (ROOT / "plugins" / "template" / name).read_text()

    python = [sys.executable, "-m"]
    subprocess.run([*python, "pip", "install", "--no-build-isolation", "./forest"], check=True)
    shutil.rmtree("forest/src")
    bare = {"PYTHONPATH": str(site), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    subprocess.run([*python, "pytest", "forest"], check=True, env=os.environ | bare)

    with Workers(1) as workers:
        user = make_user(Registry(), workers)
        user.open(table)
        user.session.tag(Roles(target="y", environment="site"))
        user.session.update(methods=("linear",), checks=("performance",))
        user.click("Methods and checks")
        forest = next(each for each in user.bench.plugins.entries if each.plugin.id == "forest")
        forest.tick.click()
        user.click("Settings", forest)
        assert "More trees are steadier" in user.reads(forest)
        user.type(forest.findChild(QWidget, "forest.trees"), "7")
        user.click("Run audit")
        user.wait()
        user.export("Export PDF", tmp_path / "report.pdf")
    pages = PdfReader(tmp_path / "report.pdf").pages
    text = " ".join(" ".join(page.extract_text() for page in pages).split())
    assert "Random forest" in text and "The mean of many decision trees" in text
    assert re.search(r"trees\W+7\b", text)
    measures = user.session.document.shown.report.measures
    assert measures[measures.method == "forest"].value.notna().any()
