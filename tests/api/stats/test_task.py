import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from auditor.api import Task
from auditor.testing import make_dataset

TASKS = [
    Task("binary", ("no", "yes")),
    Task("multiclass", ("a", "b", "c")),
    Task("count"),
    Task("continuous"),
]


def drawn(task, rows=300):
    """A target, and a prediction that has nothing to do with it."""
    rng = np.random.default_rng(0)
    if not task.classes:
        return rng.poisson(3, rows).astype(float), rng.gamma(3, size=rows)
    chances = rng.dirichlet(np.ones(len(task.classes)), rows)
    return rng.integers(len(task.classes), size=rows), chances[
        :, 1
    ] if task == "binary" else chances


@pytest.mark.parametrize("task", TASKS)
def test_a_task_survives_a_worker_process(task):
    for twin in (pickle.loads(pickle.dumps(task)), copy.deepcopy(task)):
        assert (type(twin), twin, twin.classes) == (type(task), task.name, task.classes)


def test_a_dataset_keeps_its_task():
    data = make_dataset(pd.DataFrame({"x": np.arange(30.0) % 7, "y": [*"abc"] * 10}), target="y")
    task = pickle.loads(pickle.dumps(data.take(np.arange(2)))).task
    assert (task, task.shape(5)) == ("multiclass", (5, 3))


@pytest.mark.parametrize("task", TASKS)
def test_the_constant_has_the_least_loss_and_no_mean_residual(task):
    y, other = drawn(task)
    weights = np.linspace(1, 5, len(y))
    constant = task.constant(y, len(y), weights)
    assert constant.shape == other.shape == task.shape(len(y))
    assert weights @ task.residuals(y, constant) == pytest.approx(0, abs=1e-9)
    nearby = 0.99 * constant + 0.01 * other[0]
    assert weights @ task.loss(y, constant) < weights @ task.loss(y, nearby)
    plain = stats.entropy(np.bincount(y)) if task.classes else y.var()
    assert task.size_of(task.proper_loss, y) == pytest.approx(plain)


@pytest.mark.parametrize("task", TASKS)
def test_equal_weights_and_asking_for_one_score_change_nothing(task):
    y, prediction = drawn(task)
    unit = np.arange(len(y)) // 3
    for name, plain in task.scores(y, prediction, unit).items():
        (found,) = task.scores(y, prediction, unit, np.full(len(y), 3.0), only=[name]).values()
        assert (found.low, found.value, found.high) == pytest.approx(
            (plain.low, plain.value, plain.high)
        )


def test_a_class_with_no_weight_is_absent():
    y, prediction = drawn(TASKS[1])
    kept, unit = y < 2, np.arange(len(y))
    weighted = TASKS[1].scores(y, prediction, unit, kept.astype(float))
    for name, plain in TASKS[1].scores(y[kept], prediction[kept], unit[kept]).items():
        assert weighted[name].value == pytest.approx(plain.value)


def test_decisions():
    assert TASKS[0].decide(np.array([0.2, 0.5, 0.6])).tolist() == [0, 0, 1]
    assert TASKS[0].decide(np.array([0.2, 0.5]), threshold=0.3).tolist() == [0, 1]
    # Most of the second row's probability is on a class that these data lack.
    assert TASKS[1].decide(np.array([[0.2, 0.5, 0.3], [0.1, 0.1, 0.2]])).tolist() == [1, 3]


@pytest.mark.parametrize("task", [TASKS[0], TASKS[3]])
def test_paired_differences_of_every_score_cover_with_repeated_subjects(task):
    rng = np.random.default_rng(0)
    signal, noise = rng.normal(size=(2, 200_000))
    y, models = rng.normal(signal), [signal, signal + 0.7 * noise]
    if task.classes:
        y, models = rng.binomial(1, special.expit(1.5 * signal)), special.expit(models)

    def differences(rows):
        first, second = (task.scores(y[rows], model[rows], rows) for model in models)
        return {name: first[name] - second[name] for name in first}

    truth = differences(np.arange(len(y)))
    found = [differences(np.repeat(rng.choice(len(y), 150), 3)) for _ in range(400)]
    for name, true in truth.items():
        covered = sum(each[name].low < true.value < each[name].high for each in found)
        assert covered >= stats.binom.ppf(1e-4, 400, 0.94), name
        spread = np.std([each[name].value for each in found])
        error = np.mean([each[name].standard_error for each in found])
        assert error == pytest.approx(spread, rel=5 / np.sqrt(2 * 400)), name
