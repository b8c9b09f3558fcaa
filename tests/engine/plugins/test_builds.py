"""What identifies the code, and the files, that an audit ran on."""

import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import onnx
import pytest

from auditor.api import InputError, Roles, Source
from auditor.cli.auditing import Outputs
from auditor.engine.audit.jobs import FitJob
from auditor.engine.audit.run import run_audit
from auditor.engine.files import sha256
from auditor.engine.plugins.builds import build_digests
from auditor.engine.plugins.registry import Entry
from auditor.engine.running import cluster
from auditor.engine.running.jobs import JobResult
from auditor.engine.running.results_cache import Key, ResultsCache
from auditor.engine.study import Study
from auditor.engine.study.sharing import shareable
from auditor.engine.study.study_file import data_problems, save_study
from sample_tables import clinic


def test_a_build_follows_the_code_and_not_its_folder_or_line_endings(tmp_path, monkeypatch):
    def build(folder, code):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "check.py").write_bytes(code)
        monkeypatch.setitem(sys.modules, "theirs", SimpleNamespace(__path__=[tmp_path / folder]))
        entry = Entry("check", type("Check", (), {"__module__": "theirs.check"}), "theirs", "1")
        return build_digests(SimpleNamespace(entries=[entry]))["theirs"]

    assert build("a", b"x = 1\n") == build("b", b"x = 1\r\n") != build("c", b"x = 2\n")


@pytest.fixture
def study(tmp_path):
    """A setting names a network, whose weights are in the file `weights/net.csv`."""
    weights = onnx.numpy_helper.from_array(np.ones(1000, "float32"), "w")
    network = onnx.helper.make_model(onnx.helper.make_graph([], "net", [], [], [weights]))
    (tmp_path / "weights").mkdir()
    onnx.save(
        network, tmp_path / "net.onnx", save_as_external_data=True, location="weights/net.csv"
    )
    clinic().to_csv(tmp_path / "t.csv", index=False)
    return Study(
        data=Source(files=(tmp_path / "t.csv",)),
        roles=Roles(target="sick"),
        checks=("data",),
        settings={"onnx": {"network_file": str(tmp_path / "net.onnx")}},
    )


def test_every_part_is_hashed_and_guarded(study, registry, workers, tmp_path):
    weights = tmp_path / "weights" / "net.csv"
    report = run_audit(study, registry, workers).report
    assert [file.name for file in report.provenance.data] == ["t.csv", "net.onnx", "net.csv"]
    recipe = shareable(report, study, tmp_path, registry).recipe
    assert f'"weights/net.csv" = "{sha256(weights)}"' in recipe.study
    with pytest.raises(InputError, match="is an input"):
        Outputs(predictions=weights).check(study, registry)
    save_study(study, tmp_path / "s.toml", registry)
    assert data_problems(tmp_path / "s.toml", registry) == []
    weights.write_bytes(bytes(4000))
    [problem] = data_problems(tmp_path / "s.toml", registry)
    assert '"net.csv" has changed' in problem
    weights.unlink()
    assert shareable(report, study, tmp_path, registry).recipe.command == recipe.command


def test_new_weights_do_not_get_the_old_results(study, registry, tmp_path):
    key = Key("fit", "cpu")

    def cache():
        return ResultsCache(study, registry, "data", "", reuse=True)

    cache().put(key, JobResult(1, consulted=("onnx",)))
    assert cache().get(key).value == 1
    (tmp_path / "weights" / "net.csv").write_bytes(bytes(4000))
    assert cache().get(key) is None


def test_a_clusters_worker_finds_the_weights_beside_the_network(study, tmp_path, monkeypatch):
    worker = SimpleNamespace(local_directory=tmp_path / "worker")
    worker.local_directory.mkdir()
    client = Mock(register_plugin=lambda delivery, name: delivery.setup(worker))
    monkeypatch.setattr(cluster, "stored", lambda _: [SimpleNamespace(arrays=None)])
    job = FitJob(study=study, label="", store=tmp_path / "t.csv", request=None, split=0)
    cluster.Cluster._deliver(SimpleNamespace(_client=client, _folders={}, _deliveries=[]), job)
    [network] = worker.local_directory.rglob("net.onnx")
    part = Path("weights", "net.csv")
    assert (network.parent / part).read_bytes() == (tmp_path / part).read_bytes()
