"""Workers are copies of a server where that is safe, and start afresh where it is not."""

import os
import subprocess
import sys
import time

import pytest

from auditor.engine.running import processes

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has the server")

ASK = """
from pebble import ProcessPool
from auditor.engine.running.processes import WorkerContext

def ask(code):
    with ProcessPool(1, context=WorkerContext()) as pool:
        return pool.schedule(eval, (code,)).result(60)
"""
IS_COPY = "'auditor.engine.running.preload' in __import__('sys').modules"


def ask(code):
    names = {}
    exec(ASK, names)
    return names["ask"](code)


def test_a_copy_has_the_present_variables_and_neither_torch_nor_xgboost(monkeypatch):
    processes.start_server()
    monkeypatch.setattr(processes, "_last_edit", lambda: 0)
    monkeypatch.setenv("SET_AFTER_THE_SERVER", "yes")
    heavy = "{'torch', 'xgboost'} & set(__import__('sys').modules)"
    variable = "__import__('os').environ['SET_AFTER_THE_SERVER']"
    assert ask(f"{IS_COPY}, {variable}, {heavy}") == (True, "yes", set())


def test_a_server_older_than_the_code_is_not_copied(monkeypatch):
    processes.start_server()
    assert 0 < processes._last_edit() <= time.time()
    monkeypatch.setattr(processes, "_last_edit", time.time)
    assert ask(IS_COPY) is False


def test_the_server_imports_nothing_from_the_current_folder(tmp_path):
    (tmp_path / "sklearn.py").write_text("open('imported', 'w').close()")
    assert run(f"ask({IS_COPY!r})", tmp_path, tmp_path.parent).returncode == 0
    assert not (tmp_path / "imported").exists()


def test_workers_start_where_the_temporary_folder_is_too_long_for_a_socket(tmp_path):
    (long := tmp_path / ("long" * 30)).mkdir()
    assert run(f"print(ask({IS_COPY!r}))", tmp_path, long).stdout == "False\n"


def run(line, folder, temporary):
    command = [sys.executable, "-P", "-c", ASK + line]
    variables = os.environ | {"TMPDIR": str(temporary)}
    return subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
