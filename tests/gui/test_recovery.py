"""Nothing is lost to a crash, a moved file or a change of plugins."""

import os
import stat
import subprocess
import sys

from auditor.api import Roles, Source
from auditor.engine.running.caches import cache_folder
from auditor.engine.running.workers import Workers
from auditor.engine.study import Study
from auditor.engine.study.study_file import save_study
from auditor.gui.plugin_manager import PluginManagerDialog


def test_unsaved_tags_come_back_after_a_crash(make_user, registry, workers, table, tmp_path):
    first = make_user(registry, workers)
    first.open(table)
    first.session.tag(Roles(target="y"))
    first.wait()
    draft = first.bench.drafts.path
    if os.name == "posix":
        assert stat.S_IMODE(draft.stat().st_mode) == 0o600
    # A draft without its lock is what a crash leaves. The first window's own is still locked.
    left = draft.with_name("z.json")
    left.write_text(draft.read_text().replace('"y"', '"code"'))

    second = make_user(registry, workers)
    assert "visits.csv" in second.reads(second.window.start.banner)
    second.click("Restore them")
    second.wait()
    assert second.session.study.roles == Roles(target="code") and second.session.document.unsaved
    assert second.window.start.banner.isHidden() and not left.exists()
    second.will_answer(tmp_path / "study.toml")
    second.bench.file_actions.save()
    second.wait()
    assert list(draft.parent.glob("*.json")) == [draft]


def test_a_study_whose_data_changed_or_moved_says_so_and_is_mended(user, table, tmp_path):
    study = Study(data=Source(files=(table,)), roles=Roles(target="y"))
    save_study(study, tmp_path / "study.toml")
    table.write_text(table.read_text().replace("north", "east"))
    user.open(tmp_path / "study.toml")
    assert "has changed" in user.reads(user.window.banner)

    moved = table.rename(tmp_path / "moved.csv")
    user.open(tmp_path / "study.toml")
    assert "not where the study expects" in user.reads(user.window.banner)
    user.will_answer(moved)
    user.click("Locate it")
    user.wait()
    assert user.session.study == study.model_copy(update={"data": Source(files=(moved,))})
    assert user.session.document.preview.rows == 120 and user.window.banner.isHidden()


def test_caches_are_shown_and_cleared_only_when_asked(user, monkeypatch, tmp_path):
    monkeypatch.setenv("AUDITOR_CACHE", str(tmp_path))
    kept = cache_folder("results") / "fit"
    kept.write_bytes(bytes(2048))
    for answer in ("Go back", "Clear the caches"):
        assert kept.exists()
        asked = user.will_answer(answer)
        user.action("Caches").trigger()
        user.wait()
    assert "results: 2" in asked[0] and not kept.exists()


def test_a_change_of_plugins_rebuilds_the_forms_and_keeps_the_work(make_user, registry, table):
    user = make_user(registry, Workers(1))
    user.open(table)
    user.session.tag(Roles(target="y"))
    divider = user.bench.roles.faults.parent()
    divider.setSizes([200, 300])
    sizes, before = divider.sizes(), user.bench
    user.action("Plugins").trigger()
    dialog = user.window.findChild(PluginManagerDialog)
    dialog.changed.emit()
    dialog.accept()
    user.wait(lambda: user.bench not in (None, before))
    user.wait()
    assert user.session.registry is not registry and user.window.place == "roles"
    assert user.bench.roles.outcome.target.currentText() == "y" and user.session.document.unsaved
    assert abs(user.bench.roles.faults.parent().sizes()[1] - sizes[1]) < 30
    assert [a.text() for a in user.window.menus[2].actions()].count("Run audit") == 1
    user.session.workers.stop()


def test_the_start_page_needs_no_heavy_library():
    code = (
        "import sys, auditor.gui.app\n"
        "print({'numpy', 'pandas', 'pydantic', 'pyqtgraph', 'auditor.api'} & set(sys.modules))"
    )
    found = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert found.stdout.strip() == "set()"
