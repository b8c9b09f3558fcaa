"""The odds of each grade of an ordinal outcome."""

import numpy as np
import pytest

from auditor_plugins.checks.shift.grades import grades_as_classes
from checks.shift.test_worst_environment import dataset, finding, holds, run, table
from sample_tables import measure, outcomes


def graded(rows, top_odds=1.0, moved=0.0):
    """Grades 0 to 3. In site B the top one's odds are multiplied, and input `a` is moved."""
    frame, rng = table(rows)
    there = (frame.site == "B").to_numpy()
    frame["a"] += moved * there
    cuts = np.array([-1.5, 1.5, 6.5]) - np.outer(there, [0, 0, np.log(top_odds)])
    latent = 2.5 * frame.a.to_numpy() + rng.logistic(size=rows)
    return dataset(frame.assign(y=(latent[:, None] > cuts).sum(axis=1)), task="ordinal")


def test_a_rare_grade_whose_odds_differ_is_found_though_the_mean_hardly_moves():
    section = run(graded(16_000, top_odds=2.5))
    concept = finding(section, "concept-shift")
    assert concept.outcome == "concern" and 'the odds of grade "3" in "B"' in concept.message
    by_grade = {each.level: each for each in section.measures if each.name == "concept_odds_ratio"}
    assert holds(by_grade["3"], 2.5)
    assert measure(section, "concept_difference", environment="B").high < 0.17


def test_a_grade_too_rare_to_bound_leaves_a_clear_that_states_its_bound():
    section = run(graded(12_000))
    for code in ("label-shift", "concept-shift"):
        found = finding(section, code)
        assert found.outcome == "clear" and "each common grade's rate by at most" in found.brief


def test_other_cases_are_no_change_in_a_grade_at_the_same_inputs():
    assert outcomes(run(graded(8000, moved=1)))["concept-shift"] != "concern"


@pytest.mark.parametrize(
    ("counts", "classes"),
    [
        ([5, 100, 30, 8, 15], ("0 to 1", "2", "3 to 4")),
        ([100, 100], ("0", "1")),
        ([100, 3, 3], None),
    ],
)
def test_rare_grades_are_joined_to_a_neighbour(counts, classes):
    frame, _ = table(sum(counts))
    data = dataset(frame.assign(y=np.repeat(range(len(counts)), counts)), task="ordinal")
    found = grades_as_classes(data)
    assert (found and found.classes) == classes
