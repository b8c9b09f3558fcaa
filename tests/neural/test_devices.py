"""There is no GPU here. "cuda" is made to look present, and each use of it is staged."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from auditor.api import InputError, Sample
from auditor.engine.running.gpu_turns import MOST_GPU_JOBS, GpuTurn
from auditor.engine.running.jobs import Job
from auditor.engine.study import Study
from auditor.neural import devices
from auditor.testing import SCENARIOS, make_context, make_dataset
from auditor_plugins.estimators.knn import Knn
from auditor_plugins.methods.refit.ensemble import layer_rows
from benchmarks.methods.simulation import Discs
from methods.refit.discs import as_table, fit


class Card:
    """The trial raises its `fault`, if any, and starts from numbers that are off by `error`."""

    fault = None
    error = 0
    trials = 0
    releases = 0


@pytest.fixture
def card(monkeypatch):
    card, arange = Card(), torch.arange

    def on_card(*ends, device=None, **options):
        if device != "cuda":
            return arange(*ends, device=device, **options)
        card.trials += 1
        if card.fault:
            raise RuntimeError(card.fault)
        return arange(*ends, **options) * (1 + card.error)

    def empty_cache():
        card.releases += 1

    monkeypatch.setattr(torch, "arange", on_card)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "empty_cache", empty_cache)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    return card


def test_a_card_is_tried_before_it_is_trusted(card):
    context = make_context()
    assert devices.choose_device(context).type == devices.choose_device(context).type == "cuda"
    assert (context.devices, context.notes, card.trials) == (["cuda"], [], 1)

    card.error = 0.01
    assert devices.trial("cuda") == "its results differ from the CPU's"

    card.fault, context = "CUDA error: no kernel image is available\nMore text", make_context()
    assert devices.choose_device(context) == devices.CPU
    assert not context.devices and "failed a trial" in context.notes[0]
    with pytest.raises(InputError, match=r'"cuda" is not available.*no kernel image'):
        devices.choose_device(make_context(device="cuda"))


@pytest.mark.parametrize("method", ["refit", "mlp"])
def test_auto_leaves_the_card_alone_for_a_small_problem(card, method):
    context = make_context(settings={"mlp": {"steps": 5}})
    options = {"steps": 5} if method == "mlp" else {}
    fit(as_table(Discs().draw(500, seed=0)), method, context, **options)
    assert not card.trials and not context.devices
    assert devices.choose_device(make_context(device="cuda"), numbers=1).type == "cuda"


def test_a_network_goes_to_the_card_for_large_steps_and_not_for_many_rows(card):
    card.fault = "It is only counted."
    data = as_table(Discs().draw(50_000, seed=0))
    fit(data, "mlp", make_context(), steps=1)
    assert not card.trials
    fit(data.take(np.arange(200)), "mlp", make_context(), steps=1, width=512, features=128)
    assert card.trials


def test_mps_is_not_reported_for_work_that_it_cannot_do(monkeypatch):
    monkeypatch.setattr(devices, "working_gpu", lambda _: "mps")
    context = make_context()
    assert devices.choose_device(context, float64=True) == devices.CPU and not context.devices


@pytest.mark.parametrize("fails", [False, True])
def test_the_cards_memory_is_given_back_after_a_job(card, fails):
    class OnCard(Job):
        def work(self, context):
            devices.choose_device(context)
            if fails:
                raise FloatingPointError
            return card.releases

    result = OnCard(study=Study(), label="", uses_torch=True)()
    assert card.releases == 1 and (fails or result.value == 0)


@dataclass(frozen=True, kw_only=True)
class Staged(Job):
    """Does `on_card` there, and gives the kind of its device."""

    on_card: Callable[[], object]
    uses_torch: bool = True

    def work(self, context):
        device = devices.choose_device(context)
        if device != devices.CPU:
            self.on_card()
        return device.type


def test_a_job_that_was_placed_apart_from_torch_looks_for_no_card(card):
    assert Staged(study=Study(), label="", on_card=Mock())().value == "cuda"
    assert Staged(study=Study(), label="", on_card=Mock(), uses_torch=False)().value == "cpu"


@pytest.mark.parametrize("device", ["auto", "cuda"])
def test_a_job_that_fails_on_the_card_is_done_again_on_the_cpu(card, device):
    full = Mock(side_effect=torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB"))
    result = Staged(study=Study(device=device), label="", on_card=full)()
    assert (result.value, result.devices) == ("cpu", ())
    assert "(OutOfMemoryError: CUDA out of memory), so it was done again" in result.notes[0]


def test_a_job_waits_while_the_card_has_its_most_jobs(card, tmp_path):
    others = [GpuTurn(tmp_path) for _ in range(MOST_GPU_JOBS)]
    for each in others:
        each.take()
    job = Staged(study=Study(), label="", progress_file=tmp_path / "progress", on_card=Mock())
    assert replace(job, study=Study(device="cpu"))().value == "cpu"
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(job)
        waited = wait([running], timeout=0.3).not_done
        others[-1].close()
        assert waited and running.result().value == "cuda"
    assert job().value == "cuda"  # The first gave its turn back.


def run_out(monkeypatch, error):
    """Every tensor that is sent to the card raises this."""

    def failing(make):
        def staged(*values, device=None, **options):
            if device == torch.device("cuda"):
                raise error
            return make(*values, device=device, **options)

        return staged

    for name in ("tensor", "as_tensor"):
        monkeypatch.setattr(torch, name, failing(getattr(torch, name)))


@pytest.mark.parametrize(
    "error", [torch.OutOfMemoryError("full"), RuntimeError("CUBLAS_STATUS_ALLOC_FAILED")]
)
def test_the_solver_moves_to_the_cpu_when_the_card_is_full(card, monkeypatch, error):
    values = np.random.default_rng(0).normal(size=(80, 6))
    basis, y = values[:, 4:5] + values[:, :1], values[:, 5] + values[:, 1]
    plain = layer_rows(values[:, :4], np.arange(80), None, make_context())
    notes = []
    full = replace(plain, device=torch.device("cuda"), note=notes.append)
    run_out(monkeypatch, error)
    for weights in (
        lambda rows: rows.fit(basis, y, "identity").readout.weights,
        lambda rows: rows.reveal(basis)[0].weights,
        lambda rows: rows.absorb(basis, np.ones(80)).weights,
    ):
        np.testing.assert_array_equal(weights(full), weights(plain))
    assert "ran out of memory" in notes[0]


def test_knn_moves_to_the_cpu_for_lack_of_memory_and_for_nothing_else(card, monkeypatch):
    frame = SCENARIOS["binary, confounded"].draw(120, 0, 3)
    data = make_dataset(frame, target="y", environment="site")
    sample = Sample(data.x, data.y, True, data.environment, data.unit)
    context, expected = make_context(device="cuda"), Knn().estimate(sample, make_context())
    run_out(monkeypatch, torch.OutOfMemoryError("full"))
    assert Knn().estimate(sample, context).dataset == expected.dataset
    assert "ran out of memory" in context.notes[0]
    run_out(monkeypatch, RuntimeError("illegal address"))
    with pytest.raises(RuntimeError, match="illegal"):
        Knn().estimate(sample, context)
