import math

import pytest
from pydantic import ValidationError

from auditor.api import InputError, Roles
from auditor.api.requirements import Requirement, parse_requirements


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["auc>=0.7"], Requirement("auc", 0.7)),
        ([" AUC ≥ .7 "], Requirement("auc", 0.7)),
        (["next_auc>0.7"], Requirement("auc", 0.7)),
        (["mae<=3"], Requirement("mean_absolute_error", -math.inf, 3)),
        (["PPV@0.2>=80%"], Requirement("positive_predictive_value", 0.8, threshold=0.2)),
        (["-0.2<=intercept<=0.2"], Requirement("calibration_intercept", -0.2, 0.2)),
        (["o/e>=0.8", "observed_expected<=1.25"], Requirement("observed_expected", 0.8, 1.25)),
    ],
)
def test_a_criterion_is_read(texts, expected):
    assert parse_requirements(texts) == (expected,)


@pytest.mark.parametrize(
    ("texts", "words"),
    [
        (["auc"], "not a criterion"),
        (["auc=0.7"], "not a criterion"),
        (["auc>=nan"], "not a criterion"),
        (["0.6<auc>0.7"], "not a criterion"),
        (["__import__('os')>1"], "not a criterion"),
        (["sensitivty>=0.8"], 'Did you mean "sensitivity"'),
        (["auc>=70"], "write 0.7"),
        (["auc@0.2>=0.7"], "does not depend on a threshold"),
        (["auc>=0.8", "auc<=0.7"], "No range"),
    ],
)
def test_a_bad_criterion_is_refused_with_the_roles(texts, words):
    with pytest.raises(InputError, match=words):
        parse_requirements(texts)
    with pytest.raises(ValidationError, match=words):
        Roles(require=texts)
