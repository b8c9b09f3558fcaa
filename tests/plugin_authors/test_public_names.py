"""Plugins rest on these names. Removing or changing one takes a new API_VERSION."""

from importlib.resources import files

from auditor import api, testing
from auditor.api import hooks

NAMES = """
API_VERSION Arrays Backbone Block Check CheckContext Context Dataset Decomposition Device Encoder
Estimate Estimator Exporter FeatureMap FileDigest Finding Fit FitRequest Floats HeatMap Information
InputError Interval IntervalChart Ints LevelCoding Loader Mask Matching Measure Method Model
ModelInputs ModelReader ModelState Needs OUTCOME_COLOURS OUTCOME_LABELS Outcome Outline PALETTE
Plugin Predictions Preset Provenance Recipe Record Report Roles RowArrays Rows Sample Scale Section
Series Settings SklearnMethod Source Split SplitKind Statement Table TableBlock Task TextBlock
Topic Volume VolumeSlices XYChart assign_folds count_distinct format_count
format_estimate format_interval format_names format_number format_p holm hookimpl judge
provenance_tables standard_error topics
"""


def test_the_public_names_of_version_1():
    assert api.API_VERSION == 1
    assert set(api.__all__) >= set(NAMES.split())
    assert all(hasattr(api, name) for name in api.__all__)
    assert sorted(testing.__all__) == [
        "SCENARIOS",
        "Scenario",
        "censored_cohort",
        "conformance_cases",
        "make_context",
        "make_dataset",
        "run_check",
        "unequal_sample",
    ]


def test_the_hooks_and_what_each_kind_must_implement():
    kinds = ["backbones", "checks", "estimators", "exporters", "loaders", "methods"]
    kinds += ["remedies", "transforms"]
    assert [name for name in dir(hooks) if name.startswith("auditor_")] == [
        f"auditor_{kind}" for kind in kinds
    ]
    required = {
        name: set(methods)
        for name in api.__all__
        if (methods := getattr(getattr(api, name), "__abstractmethods__", None))
    }
    assert required == {
        "Backbone": {"fit"},
        "Check": {"run"},
        "Estimator": {"estimate"},
        "Exporter": {"render"},
        "FeatureMap": {"transform"},
        "FittedRemedy": {"predict"},
        "FittedTransform": {"apply"},
        "Loader": {"load"},
        "Method": {"fit"},
        "Model": {"predict"},
        "ModelReader": {"predict"},
        "Remedy": {"fit"},
        "Step": {"run"},
        "Transform": {"fit"},
    }


def test_type_checkers_may_read_the_package():
    assert (files("auditor") / "py.typed").is_file()
