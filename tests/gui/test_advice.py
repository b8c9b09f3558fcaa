"""What the window works out while the user tags: suggestions, histograms, faults and fits."""

import numpy as np
import pandas as pd
import pytest

from auditor.api import Roles, Table
from auditor.engine.audit.preview import Preview, summarise
from auditor.engine.audit.profiles import profile_table
from auditor.engine.data.columns import type_column
from auditor.engine.running.workers import Workers
from auditor.gui.blocks.chart import Chart
from auditor.gui.pages.role_table import SPREAD
from auditor.gui.state.suggestions import suggested_roles
from auditor.gui.state.tagging import Tagging
from auditor.gui.state.wording import in_window_terms


def test_a_leak_is_shown_while_tagging_and_run_does_not_wait(
    make_user, registry, workers, frame, tmp_path
):
    frame.assign(copy=frame.y).to_csv(tmp_path / "leaky.csv", index=False)
    with Workers(1) as spare:
        user = make_user(registry, workers, spare)
        user.open(tmp_path / "leaky.csv")
        page = user.bench.roles
        assert user.session.study.roles == Roles()
        user.click("Accept all")
        assert user.session.study.roles == Roles(target="y", environment="site")
        assert page.suggestions.isHidden()
        assert page.diagram.nodes == {"environment": "site", "target": "y", "causal": "4 inputs"}
        user.look_ahead()
        user.wait(lambda: '"copy"' in user.reads(page.faults))
        assert "--" not in user.reads(page.faults)
        user.click('Ignore "copy"', page.faults)
        assert user.session.study.roles.ignore == ("copy",)
        user.look_ahead()
        assert '"copy"' not in user.reads(page.faults)

        user.click_cell(page.table, 1, SPREAD)
        user.look_ahead()
        column_dialog = user.bench.column_dialog
        assert len(column_dialog.findChildren(Chart)) == 2 and "south (60 rows)" in user.reads(
            column_dialog
        )
        user.click("Close", column_dialog)

        user.session.update(methods=("linear",), checks=("performance",))
        user.click("Next step")
        user.look_ahead()
        announced = user.bench.plugins.preset.currentText()
        user.session.update(seed=1)
        user.wait(lambda: user.bench.lookahead.queue.pending)
        (looking,) = user.bench.lookahead.queue.pending
        user.click("Run audit")
        assert looking.cancel.is_set() and user.session.is_auditing
        user.wait()
        (predictions,) = user.session.document.shown.audit.predictions.values()
        assert announced == f"standard ({len(predictions.fits)} fits)"


def test_only_names_that_fit_their_part_are_suggested(frame):
    def suggested(table, roles, images=False):
        preview = Preview(len(table), summarise(Table(table), roles), None, (), None)
        return suggested_roles(Tagging(roles, preview, images))

    people = frame.assign(**{"Patient ID": np.arange(120) // 2})
    assert suggested(people, Roles(target="x", ignore=("site",))) == {"Patient ID": "subject"}
    assert suggested(frame.assign(site=range(120), y=1), Roles()) == {}
    assert suggested(frame, Roles(target="y", environment="site"), True) == {"age": "confounder"}


@pytest.mark.parametrize(
    "cells",
    [
        ["1", "2.50", None, "-0", "1e3", "0.00001"],
        ["1.1", "1.10", "2", "2.0"],
        ["007", "010", "007"],
        ["2020-01-31", "2021-02-01", "?"],
        ["3", "89+", "4", "n/a"],
        ["M", "m ", "F"],
        ["12345678901234567890", "3"],
    ],
)
def test_listed_levels_are_those_that_an_audit_would_use(cells):
    table = pd.DataFrame({"c": cells})
    (summary,) = summarise(Table(table), Roles())
    counts = type_column(table.c, "categorical").values.value_counts(sort=False)
    assert list(summary.levels.items()) == list(counts.items())
    assert summary.notes == type_column(table.c).notes


def test_profiles_agree_with_plain_grouping():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "site": np.repeat(["small", "large"], [400, 600]),
            "x": rng.normal(size=1000),
            "kind": rng.choice(list("abc"), 1000),
        }
    )
    table["y"] = table.x * np.where(table.site == "large", 1, -1)
    table.loc[:99, "kind"] = None
    found = profile_table(Table(table), Roles(target="y", environment="site"))
    assert found.environments == {"large": 600, "small": 400}
    x, kind = found.columns["x"], found.columns["kind"]
    assert x.y == pytest.approx(x.x * [[1], [-1]]) and x.shares.sum(axis=1) == pytest.approx(1)
    groups = table.groupby(["site", "kind"]).y
    assert kind.y == pytest.approx(groups.mean().unstack().to_numpy())
    assert kind.shares == pytest.approx(groups.size().unstack().to_numpy() / [[600], [400]])


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ('Tag "--subject" as the subject (--subject).', 'Tag "--subject" as the subject.'),
        ("Tag it --categorical.", "Tag it as categorical."),
        (
            "Choose with --set table.dates=day-first.",
            "Choose with the import option Dates: day-first.",
        ),
        ("(table.keep changes this)", "(the import option Keep changes this)"),
        ("As table.missing asks", "As the import option Missing asks"),
        ("The setting table.header_row is 9.", "The import option Header row is 9."),
        ("Run the refit (--method refit).", "Run the refit (under Methods and checks)."),
        ("Say so with --trained-on none.", "Say so with “Trained on: None of these rows”."),
        ("State --scale my risk=score.", "State “Scale: score”."),
        ("Cannot read table.csv --odd.", "Cannot read table.csv --odd."),
        ("Set --set search.method=linear.", "Set the setting Method: linear."),
    ],
)
def test_options_are_named_as_the_window_has_them(registry, message, shown):
    assert in_window_terms(message, registry) == shown
