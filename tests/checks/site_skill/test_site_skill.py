import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from auditor.engine.audit.answers import make_answers
from auditor.testing import make_dataset, run_check
from auditor_plugins.checks.control import Control
from auditor_plugins.checks.site_skill import SiteSkill


def draw(sites, of_site, of_x, shift=3.0, rows=900, numeric=False, **roles):
    """x₁ differs by `shift` between neighbouring sites. The margin follows the site and x₁."""
    random = np.random.default_rng(0)
    site = np.arange(rows) % sites
    level = (site - (sites - 1) / 2) / (sites - 1)
    x1, x2 = shift * level + random.normal(size=rows), random.normal(size=rows)
    margin = of_site * level + of_x * x1
    y = random.normal(margin) if numeric else random.binomial(1, expit(margin))
    frame = pd.DataFrame({"x1": x1, "x2": x2, "y": y, "site": [f"s{each}" for each in site]})
    return make_dataset(frame, target="y", environment="site", **roles)


@pytest.mark.parametrize(
    ("sites", "of_site", "numeric"), [(2, 3, False), (2, 100, False), (6, 5, False), (2, 3, True)]
)
def test_skill_that_follows_only_the_site_is_the_sites(sites, of_site, numeric):
    data = draw(sites, of_site, 0, shift=6, numeric=numeric)
    section = run_check(SiteSkill(), data, ("linear",))
    answers = make_answers([section], [], data.roles, (), ("linear",))
    (answer,) = (each for each in answers if each.question == "confounding")
    assert answer.outcome == "concern" and 'skill is that of "site"' in answer.message
    assert ("stand-in" in answer.message) == (sites == 2) and "not tested" not in answer.message


@pytest.mark.parametrize(
    ("sites", "of_site", "of_x", "shift"),
    [(4, 0, 0.3, 0), (4, 0, 1, 4), (2, 0, 0.5, 4), (2, 2, 1.5, 0), (2, 0, 0, 4)],
    ids=["alike", "inputs differ", "two, inputs differ", "rates differ", "no skill"],
)
def test_a_correct_model_raises_nothing(sites, of_site, of_x, shift):
    section = run_check(SiteSkill(), draw(sites, of_site, of_x, shift), ("linear",))
    assert not [each for each in section.findings if each.outcome == "concern"]


def test_a_site_that_is_a_confounder_is_left_to_control():
    data = draw(2, 100, 0, shift=12, confounders=("site",))
    assert [f.outcome for f in run_check(SiteSkill(), data, ("linear",)).findings] == [
        "not_applicable"
    ]
    section = run_check(Control(), data, ("linear",), settings={"refit": {"backbone": "identity"}})
    (skill,) = (f for f in section.findings if (f.code, f.method) == ("confounded-skill", "linear"))
    assert skill.outcome == "concern" and 'skill is that of "site"' in skill.brief
