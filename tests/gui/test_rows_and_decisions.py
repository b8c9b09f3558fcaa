"""The controls for filters, time, a second environment column, thresholds and criteria."""

import pandas as pd
import pytest

from auditor.api import Roles


@pytest.fixture
def roles(user, frame, tmp_path):
    frame["seen"] = pd.date_range("2021-01-01", periods=len(frame)).astype(str)
    frame["sick"] = frame.pop("y") != "well"
    frame.loc[:9, "age"] = None
    frame.to_csv(tmp_path / "visits.csv", index=False)
    user.open(tmp_path / "visits.csv")
    user.session.attention.emit("roles")
    user.pick(user.bench.roles.outcome.target, "sick")
    return user.bench.roles


def test_filters_are_made_from_lists_counted_and_undone(user, roles):
    filters = roles.filters
    user.click("Filter the rows")
    user.pick(filters.column, "site")
    assert not (filters.adder.isEnabled() or filters.value.isVisible())
    user.click_cell(filters.levels, 1)
    user.click("Add filter")
    user.wait()
    assert user.session.study.roles.where == ("site == south",)
    assert "leaves out 60 rows" in filters.filters.entries[0]
    assert roles.tally.text().startswith("60 rows")

    user.click("Filter the rows")
    user.pick(filters.column, "seen")
    user.pick(filters.comparison, "is less than")
    user.type(filters.value, "2021-02")
    user.wait()
    assert "None of the 60 rows" in user.reads(filters)
    assert user.session.document.obstacle[0] == "roles"
    user.action("Undo").trigger()
    user.wait()
    assert user.session.study.roles.where == ("site == south",)
    assert user.session.document.obstacle is None
    user.click("Remove", filters)
    user.wait()
    assert roles.tally.text().startswith("120 rows") and not filters.isVisible()


def test_a_second_environment_column_and_the_time(user, roles):
    assert not roles.second.isVisible()
    user.pick(roles.environment, "site")
    user.pick(roles.second, "Crossed with: code")
    user.pick(roles.time, "Time: seen")
    user.wait()
    assert roles.time.itemText(1) == "Time: seen" and roles.time.findText("Time: site") < 0
    user.click_cell(roles.holdout, 0)
    chosen = {"target": "sick", "environment": ("site", "code"), "time": "seen"}
    assert user.session.study.roles == Roles(**chosen, holdout=("north / 1",))
    assert user.session.document.tagging.members["covariate"] == {"x", "age"}
    assert user.session.document.tagging.outline.environments == 6

    user.pick(roles.second, "Crossed with: seen")
    assert user.session.study.roles.environment == ("site", "seen")
    user.pick(roles.second, "Crossed with: nothing")
    assert user.session.study.roles == Roles(**chosen | {"environment": "site"}, ignore=("code",))
    for _ in range(3):
        user.action("Undo").trigger()
    user.wait()
    assert user.session.study.roles == Roles(**chosen)
    assert roles.second.currentText() == "Crossed with: code"


def test_thresholds_and_criteria(user, roles):
    user.session.attention.emit("plugins")
    card = user.bench.plugins.decision
    user.type(card.threshold, "high")
    assert "Type a number" in user.reads(card)
    user.type(card.threshold, "20%")
    user.type(card.limit, "70")
    assert "write 0.7" in user.reads(card)
    user.type(card.limit, "0.6")
    user.type(card.limit, "0.7")
    user.pick(card.measure, "Calibration slope")
    user.pick(card.sign, "at most")
    user.type(card.limit, "1,2")
    chosen = user.session.study.roles
    assert (chosen.threshold, chosen.require) == ((0.2,), ("auc>=0.7", "calibration_slope<=1.2"))
    user.click("Remove", card.thresholds)
    assert user.session.study.roles.threshold == ()
    user.action("Undo").trigger()
    assert card.thresholds.entries == ["0.2"]
