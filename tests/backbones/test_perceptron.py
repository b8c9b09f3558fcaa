"""The numpy network against the same one in torch, with its automatic gradients."""

from dataclasses import replace

import numpy as np
import pytest

from auditor.neural.objective import Objective
from auditor.neural.schedule import Schedule
from auditor.neural.training import train_network
from auditor.testing import make_context
from auditor_plugins.backbones.perceptron import PerceptronFeatures
from auditor_plugins.shared.learned_features import LearnedFeatures
from benchmarks.methods.simulation import Discs
from methods.refit.discs import as_table


@pytest.mark.parametrize("task", ["continuous", "binary", "count", "multiclass"])
def test_it_trains_and_is_saved_as_the_torch_network_is(task):
    truth = Discs(task="continuous" if task == "multiclass" else task).draw(120, seed=0)
    if task == "multiclass":
        truth["y"] = np.digitize(truth["y"], [-0.5, 0.5])
    data = replace(as_table(truth, task=task), weight=np.linspace(0.2, 1.8, 120))
    # Each batch holds every row, so only the first weights are drawn. A rate of 0 keeps those.
    schedule, context = Schedule(60, 120, 0.01, 0.1, patience=2), make_context()
    start = PerceptronFeatures.fit(data, (8, 4), replace(schedule, learning_rate=0), context)
    theirs = LearnedFeatures.restore(start.state(), context)
    train_network(
        theirs.network, theirs.reader(data), data, Objective(data.task), schedule, context
    )

    expected = theirs.transform(data)
    assert np.abs(start.transform(data) - expected).max() > 0.05
    trained = PerceptronFeatures.fit(data, (8, 4), schedule, context)
    for ours in (trained, PerceptronFeatures.restore(theirs.state())):
        assert ours.transform(data) == pytest.approx(expected, abs=1e-4)
