import os
import subprocess
import sys
import threading
import time

import psutil
import pytest

from auditor.api import Roles
from auditor.engine.audit.run import run_audit
from auditor.engine.data.loading import from_frame
from auditor.engine.plugins.registry import Registry
from auditor.engine.running.runner import Cancelled
from auditor.engine.running.workers import Workers
from auditor.engine.study import Study
from sample_tables import clinic
from waiting import eventually

ROLES = Roles(target="sick", environment="site", holdout=("B",))


def workers_of(process):
    return {child for child in process.children(recursive=True) if is_worker(child)}


def is_worker(process):
    """One that started afresh, or a copy of the server."""
    try:
        own, parents = process.cmdline(), process.parent().cmdline()
        return "spawn_main" in " ".join(own) or "forkserver" in " ".join(parents)
    except psutil.Error:
        return False


def test_plugins_that_raise_or_die_cost_only_their_own_sections(install):
    install()
    methods = ("raises", "nan", "vandal", "linear")
    study = Study(roles=ROLES, methods=methods, checks=("dies", "alpha", "performance"))
    with Workers() as workers:
        report = run_audit(study, Registry(), workers, table=from_frame(clinic())).report
    sections = {section.check: section.findings[0] for section in report.sections}
    failed = {check: f.message for check, f in sections.items() if f.outcome == "failed"}
    assert set(failed) == {"dies", "raises", "nan"}
    assert "exit code 9" in failed["dies"] and "no luck" in failed["raises"]
    # Two checks that name no question share 2 parts, beside the 12 of transfer.
    assert float(sections["alpha"].message) == pytest.approx(0.05 / 14)
    scores = report.measures.query("name == 'auc' and environment.isna()")
    assert set(scores.method) == {"vandal", "linear"}
    assert scores.query("method == 'linear'").value.min() > 0.75
    assert report.provenance.versions["theirs"] == "2.0"


def test_cancel_is_quick_and_leaves_no_process(install):
    install()
    before, cancel, asked = workers_of(psutil.Process()), threading.Event(), []

    def progress(now):
        if "sleeps" in now.text and now.fraction and not asked:
            assert workers_of(psutil.Process()) - before
            asked.append(time.monotonic())
            cancel.set()

    study = Study(roles=ROLES, methods=("sleeps",), checks=("performance",))
    table = from_frame(clinic())
    with pytest.raises(Cancelled):
        run_audit(study, Registry(), Workers(), table=table, progress=progress, cancel=cancel)
    assert time.monotonic() - asked[0] < 2
    assert not workers_of(psutil.Process()) - before


def test_neither_workers_nor_the_table_outlive_a_killed_program(install, tmp_path):
    clinic().to_csv(tmp_path / "t.csv", index=False)
    command = [sys.executable, "-m", "auditor", "run", "t.csv", "--target", "sick"]
    command += ["--method", "sleeps", "--check", "performance"]
    environment = os.environ | {"PYTHONPATH": str(install()), "TMPDIR": str(tmp_path)}
    program = psutil.Popen(command, cwd=tmp_path, env=environment)
    assert eventually(lambda: list(tmp_path.glob("*/progress-*")))
    children = workers_of(program)
    program.kill()
    program.wait()
    assert children and eventually(lambda: not any(map(is_worker, children)))
    assert not list(tmp_path.glob("*/dataset"))


def test_a_script_needs_no_main_guard(tmp_path):
    clinic().to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "script.py").write_text(
        "import auditor\nprint('started')\n"
        "report = auditor.audit('t.csv', target='sick', methods='linear', checks='performance')\n"
        "print(report.findings[0].outcome, len(report.predictions))\n"
    )
    output = subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, text=True)
    assert output.split() == ["started", "not_applicable", "300"]


def test_a_kill_in_mid_write_leaves_the_earlier_file_whole(tmp_path):
    (tmp_path / "r.json").write_text("earlier")
    code = (
        "import os, pathlib; from auditor.engine import files; "
        "files.os.fsync = lambda _: os._exit(9); "
        "files.write_atomically(pathlib.Path('r.json'), b'later')"
    )
    assert subprocess.call([sys.executable, "-c", code], cwd=tmp_path) == 9
    assert (tmp_path / "r.json").read_text() == "earlier"
