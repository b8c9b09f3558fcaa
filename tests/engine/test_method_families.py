import pytest

from auditor.api import InputError, Method, Outline
from auditor.engine.audit import plan
from auditor.engine.study import Study

ONE_SITE = Outline("binary", covariates=3)


def test_all_runs_what_applies_and_says_why_the_rest_does_not(registry):
    study = Study(methods=("all",))
    plan.check_choices(study, registry)
    chosen = plan.choose_methods(study, ONE_SITE, registry)
    skipped = plan.skipped_methods(study, ONE_SITE, registry)
    assert {"linear", "xgboost", "mlp"} <= set(chosen) - set(skipped)
    assert "environment column" in skipped["coral"]
    left = {method.id for method in registry.all(Method)} - {*chosen, *skipped}
    assert left == {"envstats", "experts", "search"}


@pytest.mark.parametrize("name", ["domain-generalisation", "Domain generalisation"])
def test_a_family_stands_for_its_methods(name, registry):
    ids = registry.method_ids(["dann", name])
    assert ids[0] == "dann" and len(set(ids)) == len(ids)
    assert {"irm", "coral"} <= set(ids) and "mlp" not in ids


@pytest.mark.parametrize(
    ("names", "study"), [(("all", "coral"), ONE_SITE), (("linear-models",), Outline("binary"))]
)
def test_a_named_method_or_a_whole_family_that_cannot_run_is_refused(names, study, registry):
    with pytest.raises(InputError, match="cannot run on this study"):
        plan.choose_methods(Study(methods=names), study, registry)
