"""However a program ends, its copy of the table goes. Only processes started here get a signal."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from auditor.engine.running.locked_folders import locked_folder
from auditor.engine.running.runner import Runner
from auditor.engine.running.signals import exit_on_signals
from auditor.engine.running.workers import Workers
from sample_tables import clinic
from waiting import eventually

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
# A test run in the background, or under nohup, would pass on its own deafness.
HEED = (
    "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
    "signal.signal(signal.SIGHUP, signal.SIG_DFL); "
)
COMMAND = (
    "import sys, auditor.cli; "
    "sys.argv[1:] = 'run t.csv --target sick --method sleeps --check performance'.split(); "
    "auditor.cli.main()"
)
PYTHON = "import auditor; auditor.audit('t.csv', target='sick', methods='sleeps')"


@pytest.mark.parametrize(
    ("code", "name", "once_there_is", "status"),
    [
        (COMMAND, "SIGHUP", "dataset", 129),
        (COMMAND, "SIGINT", "locked", 130),
        (PYTHON, "SIGTERM", "dataset", -signal.SIGTERM),
    ],
    ids=["a closed terminal", "while workers start", "in Python"],
)
def test_a_signal_leaves_no_table_and_no_traceback(
    install, tmp_path, code, name, once_there_is, status
):
    clinic().to_csv(tmp_path / "t.csv", index=False)
    program = subprocess.Popen(
        [sys.executable, "-c", HEED + code],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(install()), "TMPDIR": str(tmp_path)},
        stderr=subprocess.PIPE,
        start_new_session=True,
    )
    assert eventually(lambda: list(tmp_path.glob(f"*/{once_there_is}")))
    time.sleep(0.2)
    os.killpg(program.pid, getattr(signal, name))
    assert (program.communicate(timeout=60)[1], program.returncode) == (b"", status)
    assert not list(tmp_path.glob("confound-auditor-*"))


@pytest.fixture
def handlers():
    """SIGTERM is fatal, and SIGHUP is ignored as under nohup. Gives the two as they stand."""
    wanted = {signal.SIGTERM: signal.SIG_DFL, signal.SIGHUP: signal.SIG_IGN}
    before = {number: signal.signal(number, handler) for number, handler in wanted.items()}
    yield lambda: tuple(map(signal.getsignal, wanted))
    for number, handler in before.items():
        signal.signal(number, handler)


def test_the_callers_handlers_are_respected_and_restored_on_any_thread(handlers):
    def during_work():
        with Runner(Workers()):
            return handlers()

    before = handlers()
    terminate, hang_up = during_work()
    assert callable(terminate) and hang_up == signal.SIG_IGN and handlers() == before
    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(during_work).result() == before
    signal.signal(signal.SIGTERM, print)
    assert during_work()[0] is print


def test_an_event_loop_is_told_its_exit_status(handlers):
    before, statuses = handlers(), []
    with exit_on_signals(statuses.append):
        terminate, hang_up = handlers()
        terminate(signal.SIGTERM, None)
    assert (statuses, hang_up, handlers()) == ([143], signal.SIG_IGN, before)


def test_the_next_start_removes_a_killed_programs_folder_and_no_live_one(tmp_path):
    code = (
        "import pathlib; from auditor.engine.running.locked_folders import locked_folder\n"
        "with locked_folder(pathlib.Path.cwd()) as folder: print(folder.name, flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path, **pipes) as other:
        theirs = tmp_path / other.stdout.readline().strip()
        os.utime(theirs, (0, 0))
        with locked_folder(tmp_path) as ours:
            assert theirs.exists()
            other.kill()
            other.wait()
            with locked_folder(tmp_path):
                assert ours.exists() and not theirs.exists()
    assert not list(tmp_path.iterdir())
