"""`--plugin FILE`, and disabling, as far as the worker processes."""

import json
import os

import pytest
from typer.testing import CliRunner

from auditor.api import Needs
from auditor.cli import app, auditing, window
from auditor.engine.plugins.origins import find_origins, set_enabled
from auditor.engine.plugins.registry import Registry
from auditor.engine.running.workers import Workers
from auditor.testing.samples import sample_frame

SPY = """
import os, sys
from auditor.api import Check, Section, hookimpl

class Spy(Check):
    id, title = "spy", "Spy"
    def run(self, data, context):
        return Section(summary=f"{os.getpid()} {'auditor_plugins.checks.whatif' in sys.modules}")

@hookimpl
def auditor_checks():
    return [Spy]
"""


@pytest.fixture
def auditor(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "spy.py").write_text(SPY)
    sample_frame("binary", Needs(), False).to_csv("visits.csv", index=False)
    return lambda line: CliRunner().invoke(app, line.split())


def test_workers_load_the_file_and_not_what_is_disabled(auditor, tmp_path, monkeypatch):
    monkeypatch.setattr(auditing, "open_workers", lambda *_: Workers(1))
    set_enabled(next(origin for origin in find_origins() if origin.name == "whatif"), False)
    line = "run visits.csv --target y --check spy --plugin spy.py --save-study s.toml --out r.json"
    assert auditor(line).exit_code == 0
    report = json.loads((tmp_path / "r.json").read_text())
    process, imported = next(s for s in report["sections"] if s["check"] == "spy")[
        "summary"
    ].split()
    assert int(process) != os.getpid() and imported == "False"
    assert "spy.py" in report["provenance"]["versions"]

    monkeypatch.setenv("AUDITOR_PLUGIN_FILES", "")
    assert 'no check "spy"' in str(auditor("run s.toml").exception)


def test_the_listing_has_the_file_only_when_it_is_named(auditor):
    assert "spy:" not in auditor("plugins").output
    assert "spy: Spy (spy.py" in auditor("plugins --plugin spy.py").output


@pytest.mark.parametrize("command", ["", "open visits.csv", "example"])
def test_the_window_is_given_the_file(auditor, command, monkeypatch):
    seen = []

    def launch(*_, **__):
        seen.append(Registry().entries[-1].plugin.id)
        return 0

    monkeypatch.setenv("QT_QPA_PLATFORM", "minimal")
    monkeypatch.setattr(window, "_launcher", lambda: launch)
    assert auditor(f"{command} --plugin spy.py").exit_code == 0 and seen == ["spy"]


def test_the_listing_has_the_transforms(auditor):
    transforms = auditor("plugins").output.partition("Transforms\n")[2].partition("Methods\n")[0]
    assert "stable-features: " in transforms
