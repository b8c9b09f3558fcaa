"""Every request is fitted once, on its own or as part of a method that contains it."""

from types import SimpleNamespace

import pytest

from auditor.api import FitRequest, Method, Outline
from auditor.engine.audit.fit_queue import FitQueue
from auditor.engine.study import Study


@pytest.mark.parametrize(
    ("contains", "expected"),
    [
        ({}, [["anchor"], ["linear"], ["xgboost"]]),
        ({"xgboost": "linear"}, [["anchor"], ["xgboost", "linear"]]),
        ({"xgboost": "linear", "linear": "anchor"}, [["xgboost", "linear"], ["anchor"]]),
        ({"xgboost": "linear", "anchor": "linear"}, [["anchor", "linear"], ["xgboost"]]),
        ({"anchor": "linear", "linear": "anchor"}, [["xgboost"], ["anchor", "linear"]]),
    ],
    ids=["apart", "one in another", "a chain", "in two", "in each other"],
)
def test_each_request_is_in_one_job(contains, expected, registry, tmp_path, monkeypatch):
    for outer, inner in contains.items():
        monkeypatch.setattr(registry.get(Method, outer), "contains", (inner,))
    jobs = []
    runner = SimpleNamespace(add=lambda job, then: jobs.append(job))
    prepared = SimpleNamespace(splits=SimpleNamespace(splits=[None]), outline=Outline("binary"))
    queue = FitQueue(Study(), registry, runner, tmp_path, prepared, {}, lambda: None)
    queue.plan([FitRequest(id) for id in ("anchor", "linear", "xgboost")])
    queue.start()
    assert [[each.method for each in (job.request, *job.baselines)] for job in jobs] == expected
