import pytest

from auditor.engine.audit.answers import make_answers
from auditor.testing import run_check
from auditor_plugins.checks.control import Control
from auditor_plugins.checks.site_skill import SiteSkill
from benchmarks.checks.site_skill_rates import Sites


@pytest.mark.parametrize(
    ("sites", "of_site", "numeric"), [(2, 3, False), (2, 100, False), (6, 5, False), (2, 3, True)]
)
def test_skill_that_follows_only_the_site_is_the_sites(sites, of_site, numeric):
    data = Sites(sites, of_site, 0, 6, numeric=numeric).draw(0)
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
    section = run_check(SiteSkill(), Sites(sites, of_site, of_x, shift).draw(0), ("linear",))
    assert not [each for each in section.findings if each.outcome == "concern"]


def test_a_site_that_is_a_confounder_is_left_to_control():
    data = Sites(2, 100, 0, 12).draw(0, confounders=("site",))
    assert [f.outcome for f in run_check(SiteSkill(), data, ("linear",)).findings] == [
        "not_applicable"
    ]
    section = run_check(Control(), data, ("linear",), settings={"refit": {"backbone": "identity"}})
    (skill,) = (f for f in section.findings if (f.code, f.method) == ("confounded-skill", "linear"))
    assert skill.outcome == "concern" and 'skill is that of "site"' in skill.brief
