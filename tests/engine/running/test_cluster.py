"""Against a real scheduler and real workers, on loopback."""

import json
import os
import subprocess
import sys

import pytest
from distributed import Client

from auditor.api import InputError, Roles
from auditor.engine.audit.run import run_audit
from auditor.engine.data.loading import from_frame
from auditor.engine.running import cluster
from auditor.engine.running.runner import open_workers
from auditor.engine.study import Study
from sample_tables import clinic
from waiting import eventually


@pytest.fixture
def dask(tmp_path):
    """The scheduler's address, its process, and those of its two workers."""
    common = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    common += ["--scheduler-file", "scheduler.json"]

    def start(*arguments):
        command = [sys.executable, "-m", "dask", *arguments, *common]
        environment = os.environ | {"TMPDIR": str(tmp_path)}
        return subprocess.Popen(command, cwd=tmp_path, env=environment, stderr=subprocess.DEVNULL)

    processes = [start("scheduler", "--port", "0")]
    processes += [start("worker", "--no-nanny", "--nthreads", "1", "--name", name) for name in "ab"]
    try:
        with Client(
            scheduler_file=tmp_path / "scheduler.json", set_as_default=False, timeout=60
        ) as client:
            client.wait_for_workers(2, timeout=60)
        yield json.loads((tmp_path / "scheduler.json").read_text())["address"], processes
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_gives_the_local_numbers_even_if_a_worker_is_killed(
    dask, registry, workers, tmp_path, monkeypatch
):
    address, (_, *processes) = dask
    study = Study(roles=Roles(target="sick", environment="site"), checks=("shift", "performance"))
    given = {"table": from_frame(clinic()), "fresh": True}
    local = run_audit(study, registry, workers, **given).report

    def kill_one(now):
        if now.fits and now.fraction > 0.3:
            processes[0].kill()

    with open_workers(address) as remote:
        whole = run_audit(study, registry, remote, **given).report
        survived = run_audit(study, registry, remote, progress=kill_one, **given).report
    assert processes[0].poll() is not None
    assert whole.sections == survived.sections == local.sections
    assert whole.provenance.worker_versions["numpy"] == local.provenance.versions["numpy"]
    assert not local.provenance.worker_versions
    gone = eventually(lambda: len(list(tmp_path.glob("*/*/auditor-*/dataset"))) <= 2)
    assert gone, "only the killed worker may keep the data"

    ours = cluster._inventory() | {'the method "forest"': "1 of theirs 2.0"}
    monkeypatch.setattr(cluster, "_inventory", lambda: ours)
    with pytest.raises(InputError, match=r'worker "b" .* lacks the method "forest"'):
        open_workers(address)


def test_no_data_outlasts_a_killed_client_and_a_lost_scheduler_is_one_message(dask, tmp_path):
    address, (scheduler, *_) = dask
    clinic().to_csv(tmp_path / "t.csv", index=False)
    command = [sys.executable, "-m", "auditor", "run", "t.csv", "--target", "sick", "--fresh"]

    def audit_under_way():
        program = subprocess.Popen(
            [*command, "--scheduler", address], cwd=tmp_path, stderr=subprocess.PIPE, text=True
        )
        assert eventually(lambda: list(tmp_path.glob("*/*/auditor-*/dataset")))
        return program

    with audit_under_way() as program:
        program.kill()
    assert eventually(lambda: not list(tmp_path.glob("*/*/auditor-*")))
    with Client(address, set_as_default=False) as client:
        held = client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.worker_plugins))
    assert set(held) <= {"shuffle"}, "a worker that joins later would be sent these"

    program = audit_under_way()
    scheduler.kill()
    errors = program.communicate(timeout=60)[1]
    assert program.returncode == 2 and address in errors and errors.count("\n") == 1
