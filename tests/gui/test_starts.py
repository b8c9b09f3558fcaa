"""Each of the start page's four questions, from a file to a PDF, and what its page fills in."""

import numpy as np
import pytest
from PySide6.QtCore import Qt

from auditor.api import Roles
from auditor.engine.reports.report_file import load_report
from auditor.gui.drafts import Draft
from auditor.gui.state.goals import GOALS
from auditor.tools import made_up_patients


@pytest.fixture
def begin(tmp_path):
    def begin(user, goal, frame):
        frame.to_csv(tmp_path / "patients.csv", index=False)
        user.will_answer(tmp_path / "patients.csv")
        user.click("Choose my table", user.window.start.cards[goal])
        user.wait()
        assert user.window.place == "guide" and GOALS[goal].title in user.reads()
        return user.bench.guide

    return begin


@pytest.fixture
def to_pdf(user, tmp_path):
    def to_pdf(*checks):
        """Only these checks run, so that a journey costs the same however many there are."""
        user.session.update(checks=checks)
        user.click("Run audit")
        user.wait()
        assert user.window.place == "results"
        user.will_answer(tmp_path / "audit.pdf")
        user.click("PDF")
        user.wait()
        return load_report(tmp_path / "audit.pdf", user.session.registry)

    return to_pdf


@pytest.fixture
def sepsis():
    frame = made_up_patients.sepsis_at_new_sites(each=80)
    return frame[frame["hospital"] < "D"]


def tick(user, grid, name):
    user.click_cell(grid, grid.entries.names.index(name))


def test_my_model_at_new_sites(user, begin, to_pdf, sepsis):
    page = begin(user, "sites", sepsis.rename(columns={"risk": "SCORE2"}))
    guessed = {"target": "died", "environment": "hospital", "predictions": ("SCORE2",)}
    assert user.session.study.roles == Roles(**guessed)
    assert user.reads().count("Suggested: please check") == 3
    assert page.inputs.grid.entries.ticked == {"age", "lactate", "blood_pressure"}
    tick(user, page.inputs.grid, "age")
    page.fields["model"].seen["none"].click()
    user.type(page.fields["threshold"].line, "20%")
    stated = {"trained_on": "none", "threshold": (0.2,), "ignore": ("age",)}
    assert user.session.study.roles == Roles(**guessed, **stated)
    measures = [each for section in to_pdf("validation").sections for each in section.measures]
    sites = {m.environment for m in measures if m.name == "auc" and m.method == "SCORE2"}
    assert sites >= {"Alder", "Birch", "Cedar"}


def test_a_confounder(user, begin, to_pdf):
    page = begin(user, "confounder", made_up_patients.dementia_with_a_shortcut(rows=400))
    assert not page.run.isEnabled() and "choose the outcome" in page.status.text()
    user.pick(page.outcome.target, "dementia")
    user.action("Run audit").trigger()
    assert not user.session.is_auditing and user.window.place == "guide"
    assert 'Does "age" come before both the inputs and the outcome?' in user.reads()
    user.click("Yes, control for it")
    user.pick(page.fields["confounders"].picker, "grip_strength")
    user.click("No, only compare its groups")
    roles = to_pdf("reliance").provenance.roles
    assert (roles.confounders, roles.subgroups) == (("age",), ("grip_strength",))
    assert roles.covariates == ("amyloid", "hearing_loss") and roles.predictions == ("risk",)


def test_a_method_that_travels(user, begin, to_pdf):
    page = begin(user, "method", made_up_patients.stays_with_a_drifting_assay(each=40))
    user.pick(page.outcome.target, "days_in_hospital")
    tick(user, page.fields["site"].holdout, "Maple")
    grid = page.fields["methods"].grid
    assert grid.entries.ticked > {"Linear model", "XGBoost", "Anchor regression"}
    assert "Cox model" not in grid.entries.names
    for title in grid.entries.ticked - {"Linear model", "Anchor regression"}:
        tick(user, grid, title)
    report = to_pdf("performance")
    assert report.provenance.roles.holdout == ("Maple",)
    scored = {each.method for section in report.sections for each in section.measures}
    assert scored >= {"linear", "anchor"} and "xgboost" not in scored


def test_a_site_with_no_outcomes_in_a_file_of_its_own(user, begin, to_pdf, tmp_path):
    frame = made_up_patients.sepsis_with_a_new_clinic(each=80)
    page = begin(user, "unlabelled", frame.dropna())
    assert not page.run.isEnabled() and "new site's rows" in page.status.text()
    frame[frame["died"].isna()].drop(columns="died").to_csv(tmp_path / "new.csv", index=False)
    user.will_answer(tmp_path / "new.csv")
    user.click("Add a site's file")
    user.wait()
    page.fields["model"].seen["none"].click()
    measures = [each for section in to_pdf("forecast").sections for each in section.measures]
    assert {each.environment for each in measures if each.name == "estimated_auc"} == {"New clinic"}


def test_leaks_ids_and_the_new_site_show_before_the_run(make_user, registry, workers, begin):
    frame = made_up_patients.sepsis_with_a_new_clinic(each=60)
    frame = frame.assign(row_id=np.arange(len(frame)), mortuary=frame["died"])
    user = make_user(registry, workers, workers)
    page = begin(user, "unlabelled", frame)
    user.look_ahead()
    assert 'No outcomes yet at "New clinic"' in user.reads() and "faults" in page.status.text()
    assert '"row_id"' in user.reads(page.faults)
    user.click('Ignore "mortuary"')
    assert "mortuary" in set(page.inputs.grid.entries.names) - page.inputs.grid.entries.ticked


def test_the_full_table_and_other_questions_share_the_study(user, begin, sepsis):
    page, session = begin(user, "confounder", sepsis), user.session
    user.pick(page.goal, GOALS["method"].title)
    assert session.study.methods and not session.study.roles.confounders
    user.pick(page.goal, GOALS["sites"].title)
    assert not session.study.methods and "age" in page.inputs.grid.entries.ticked
    user.click("Full role table")
    table = user.bench.roles.table
    assert table.rows.tagging.role("risk") == ("prediction",)
    user.click_cell(table, table.rows.names.index("lactate"))
    user.qtbot.keyClick(table, Qt.Key.Key_C)
    assert 'Does "lactate" come before' in user.reads()
    user.click("No, only compare")
    assert table.rows.tagging.label("lactate") == "Subgroup"
    user.click("Your question")
    assert 'Groups are compared by "lactate"' in user.reads()
    while session.document.past:
        session.undo()
    assert session.study.roles == Roles()


def test_a_model_s_file_displaces_a_column_that_was_only_guessed(user, begin, sepsis, tmp_path):
    begin(user, "sites", sepsis.rename(columns={"risk": "oxygen"}))
    assert user.session.study.roles.predictions == ("oxygen",)
    (tmp_path / "model.json").write_text("{}")
    user.will_answer(tmp_path / "model.json")
    user.click("Or a model file")
    assert user.session.study.models == (tmp_path / "model.json",) and "model.json" in user.reads()
    assert "oxygen" in user.bench.guide.inputs.grid.entries.ticked


def test_a_crash_keeps_the_question_and_what_it_has_yet_to_ask(user, begin, sepsis):
    begin(user, "confounder", sepsis)
    restored = Draft.of(user.session.document).restored(user.session.registry)
    assert (restored.goal, restored.guided, restored.unconfirmed) == ("confounder", True, ["age"])


def test_a_problem_with_the_run_is_shown_on_the_question_s_page(user, begin, sepsis):
    page = begin(user, "sites", sepsis.assign(died=0))
    user.pick(page.outcome.target, "died")
    user.session.update(checks=("data",))
    user.click("Run audit")
    user.wait()
    assert user.window.place == "guide" and '"died"' in user.reads(page.banner)


def test_follow_up_and_weights_are_suggested(user, begin, sepsis):
    rng = np.random.default_rng(0)
    frame = sepsis.assign(
        time=rng.uniform(1, 1200, len(sepsis)).round(),
        died=rng.integers(0, 3, len(sepsis)),
        sampling_weight=rng.uniform(1, 9, len(sepsis)),
    )
    page, session = begin(user, "sites", frame), user.session
    roles = session.study.roles
    assert (roles.target, roles.event, roles.weight) == ("time", "died", "sampling_weight")
    assert roles.horizon and session.document.choices.outline.weighted
    tick(user, page.outcome.positive, "2")
    user.type(page.outcome.horizon.line, "1,000")
    assert "is no horizon" in user.reads() and not page.run.isEnabled()
    user.pick(page.outcome.horizon, "365")
    assert (session.study.roles.horizon, session.study.roles.positive) == (365, ("2",))
    assert session.document.tagging.task == "survival" and "Act from" in user.reads()

    user.click("Full role table")
    user.pick(user.bench.roles.outcome.target, "died")
    user.wait()
    roles = session.study.roles
    assert (roles.event, roles.horizon, roles.positive, roles.ignore) == (None, None, (), ("time",))
    session.update_roles(ignore=())
    user.click("Use as a time to an event")
    assert (session.study.roles.target, session.study.roles.event) == ("time", "died")


@pytest.mark.parametrize("goal", GOALS)
def test_each_example_opens_ready_to_run_and_says_that_it_is_made_up(user, goal):
    user.click("See a made-up example", user.window.start.cards[goal])
    user.wait()
    assert user.window.place == "guide" and user.bench.guide.run.isEnabled()
    assert "Made-up data" in user.reads() and not user.session.document.unsaved
