"""For tests of plugins: conformance suites, data with known answers, and runs with no worker."""

from collections.abc import Callable, Mapping
from typing import Any

from auditor.api import (
    Backbone,
    Check,
    Estimator,
    Exporter,
    Loader,
    Method,
    ModelReader,
    Plugin,
    Remedy,
    Transform,
)
from auditor.testing.cohorts import censored_cohort, unequal_sample
from auditor.testing.file_suites import ExporterSuite, LoaderSuite, ModelReaderSuite
from auditor.testing.fitting_suites import BackboneSuite, MethodSuite, TransformSuite
from auditor.testing.in_process import make_context, make_dataset, run_check
from auditor.testing.measuring_suites import CheckSuite, EstimatorSuite
from auditor.testing.remedy_suite import RemedySuite
from auditor.testing.shifts import SCENARIOS, Scenario
from auditor.testing.suite import ExampleFile, Suite

__all__ = [
    "SCENARIOS",
    "Scenario",
    "censored_cohort",
    "conformance_cases",
    "make_context",
    "make_dataset",
    "run_check",
    "unequal_sample",
]

_SUITES: dict[type[Plugin], type[Suite]] = {
    Loader: LoaderSuite,
    ModelReader: ModelReaderSuite,
    Transform: TransformSuite,
    Method: MethodSuite,
    Backbone: BackboneSuite,
    Estimator: EstimatorSuite,
    Check: CheckSuite,
    Remedy: RemedySuite,
    Exporter: ExporterSuite,
}


def conformance_cases(
    plugin: type[Plugin],
    settings: Mapping[str, Any] | None = None,
    example: ExampleFile | None = None,
) -> list[Callable[[], None]]:
    """Functions that raise if the plugin breaks its contract. pytest shows each by its name.

        @pytest.mark.parametrize("case", conformance_cases(Forest, {"trees": 10}))
        def test_conformance(case):
            case()

    A loader or model reader needs an `example`: a file, a `Source`, or a function that is given
    a frame and a folder, writes one there and returns it. The plugin need not be installed.
    """
    for kind, suite_of_kind in _SUITES.items():
        if issubclass(plugin, kind):
            suite = suite_of_kind(plugin, settings or {}, example)
            return [getattr(suite, name) for name in suite.cases()]
    raise TypeError(f"{plugin!r} is none of the kinds of plugin.")
