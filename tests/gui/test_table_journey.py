"""From a table to a PDF, through the widgets."""

import pandas as pd
import xgboost
from pypdf import PdfReader
from PySide6.QtCore import QMimeData, QPointF, Qt, QUrl
from PySide6.QtGui import QDropEvent
from PySide6.QtWidgets import QApplication, QLineEdit, QPlainTextEdit, QPushButton
from pytest import approx

from auditor.api import Method, Roles, Source, topics
from auditor.api.plain_words import PlainWords
from auditor.engine.audit.run import run_audit
from auditor.engine.study import Study
from auditor.engine.study.study_file import load_study, save_study
from auditor.gui.blocks.chart import Chart
from auditor.gui.pages.role_table import ORTHOGONALISE, ROLE, TIER, TYPE


def test_a_table_goes_from_file_to_pdf(user, table, tmp_path, qtbot):
    window, roles = user.window, user.bench.roles
    user.will_answer(table)
    user.click("Open tables")
    user.wait()
    assert window.place == "roles" and not user.session.document.results

    user.click("Run audit")
    assert "Choose the target" in user.reads(roles.banner)
    user.set_cell("y", ROLE, "Target")
    user.pick(roles.environment, "site")
    user.click_cell(roles.outcome.positive, 0)
    user.click_cell(roles.outcome.positive, 1)
    user.click_cell(roles.holdout, 1)
    assert roles.holdout.entries.text("south") == "south  (60)"
    assert user.session.study.roles == Roles(
        target="y", positive=("mild", "severe"), environment="site", holdout=("south",)
    )
    user.keep_checks("shift", "performance")
    user.click("Run audit")
    user.wait()
    report = user.session.document.shown.report
    assert window.place == "results"
    user.bench.results.open("every check")
    user.wait()
    for heading in user.bench.results.sheet.findChildren(QPushButton):
        if heading.text().startswith("▸"):
            heading.click()
    user.wait()
    titled = PlainWords.of(report.provenance).titled
    for topic in topics(report.sections):
        assert titled(topic.lead.message) in user.reads() and titled(topic.others) in user.reads()
    user.click("Add a note")
    qtbot.keyClicks(user.bench.results.sheet.findChild(QPlainTextEdit), "Ask the north site")
    report = user.session.document.shown.report
    assert [f.note for f in report.findings if f.note] == ["Ask the north site"]
    user.click("→")
    user.wait()
    assert user.bench.results.sheet.widget().findChild(Chart)

    user.will_answer(tmp_path / "audit")
    user.click("Export PDF")
    user.wait()
    text = "".join(page.extract_text() for page in PdfReader(tmp_path / "audit.pdf").pages)
    assert "visits.csv" in text and "Ask the north site" in text
    assert user.action("Export fitted model").isEnabled()
    user.export("Export predictions", tmp_path / "scores.csv")
    assert set(pd.read_csv(tmp_path / "scores.csv").row) == set(range(120))
    before = table.read_bytes()
    user.export("Export predictions", table)
    assert table.read_bytes() == before and "is an input" in user.reads(window.banner)
    user.export("Export Measures", tmp_path / "measures.csv")
    assert len(pd.read_csv(tmp_path / "measures.csv")) == len(report.measures)

    user.session.update(settings={"pdf": {"author": "Someone"}})
    assert "study has changed" not in user.reads()
    user.bench.plugins.seed.setValue(5)
    assert "study has changed" in user.reads()
    user.session.undo()
    assert "study has changed" not in user.reads()

    asked = user.will_answer("Discard")
    user.open(tmp_path / "audit.pdf")
    assert asked == ["The study has changes that are not saved."]
    assert user.session.document.shown.report.sections == report.sections
    assert user.bench.file_actions.recent == [tmp_path / "audit.pdf"]
    assert user.bench.results.sheet.findChild(QPlainTextEdit).toPlainText() == "Ask the north site"
    user.click("Open the study")
    user.wait()
    assert user.session.study.roles.holdout == ("south",) and not user.session.document.results


def test_a_study_gives_the_engines_numbers_and_saves_back_equal(
    user, table, tmp_path, registry, workers
):
    study = Study(
        data=Source(files=(table,)),
        roles=Roles(
            target="y",
            positive=("SEVERE",),
            environment="site",
            covariates=("code", "x"),
            causal=("age",),
            categorical=("code",),
        ),
        methods=("linear",),
        checks=("performance",),
        seed=7,
        settings={"table": {"missing": ["-999"]}, "pdf": {"paper": "Letter"}},
    )
    save_study(study, tmp_path / "study.toml")
    user.open(tmp_path / "study.toml")
    for entry in user.bench.plugins.entries:
        entry.disclose.click()
    for place in user.window.steps:
        user.window.steps[place].click()
    assert not user.session.document.results
    user.click("Run audit")
    user.wait()
    sections = user.session.document.shown.report.sections
    assert sections[0].measures
    assert sections == run_audit(study, registry, workers).report.sections

    user.will_answer(tmp_path / "again.toml")
    assert user.bench.file_actions.save(ask=True)
    assert load_study(tmp_path / "again.toml") == study
    user.bench.file_actions.copy_command()
    assert QApplication.clipboard().text().startswith("auditor run visits.csv ")

    asked = user.will_answer("Go back")
    assert not user.window.close()
    assert asked == ["The results of 1 audit have not been exported."]


def test_the_role_table_expresses_every_role(user, table, qtbot):
    user.open(table)
    page, view = user.bench.roles, user.bench.roles.table
    user.set_cell("age", ROLE, "Confounder + covariate")
    user.set_cell("age", ORTHOGONALISE, "Yes")
    user.set_cell("code", TYPE, "Categorical")
    user.click_cell(view, 1)
    user.click_cell(view, 2, modifier=Qt.KeyboardModifier.ControlModifier)
    assert not page.buttons["target",].isEnabled()
    user.set_cell("x", TIER, "Causal")
    user.wait()
    qtbot.keyClicks(page.search, "SIT")
    user.click_cell(view, 0)
    qtbot.keyClick(view, "i")
    assert user.session.document.tagging.role("site") == ()
    user.click_cell(view, 0, ROLE)
    qtbot.keyClick(QApplication.activePopupWidget(), "s")
    user.pick(page.outcome.target, "y")
    user.pick(page.outcome.task, "One of several classes (multiclass)")
    assert user.session.study.roles == Roles(
        target="y",
        task="multiclass",
        subject="site",
        confounders=("age",),
        orthogonalise=("age",),
        covariates=("x", "age", "code"),
        causal=("x", "age"),
        categorical=("code",),
    )


def test_a_users_own_predictions_replace_the_default_methods(user, table):
    user.open(table)
    user.set_cell("x", ROLE, "Prediction")
    user.set_cell("code", ROLE, "Covariate + embedding")
    user.click("Next step")
    user.pick(user.bench.plugins.own_model.trained_on, "None of these rows")
    roles = Roles(predictions=("x",), embedding=("code",), trained_on="none")
    assert user.session.study.roles == roles
    assert user.session.document.choices.picked(Method) == ()


def test_a_model_file_is_audited_without_training(user, frame, table, tmp_path):
    rows = xgboost.DMatrix(frame[["x", "age"]], frame.y != "well")
    xgboost.train({"objective": "binary:logistic"}, rows, 3).save_model(tmp_path / "mine.json")
    user.open(table)
    user.session.tag(Roles(target="y", positive=("mild", "severe"), environment="site"))
    user.click("Next step")
    user.will_answer(tmp_path / "mine.json")
    user.click("Add model files")
    user.keep_checks("performance")
    user.click("Run audit")
    user.wait()
    assert set(user.session.document.shown.report.measures.method.dropna()) >= {"mine"}
    assert [request.method for request in user.session.document.shown.audit.predictions] == ["mine"]


def test_bins_and_the_preset_reach_the_study(user, table):
    user.open(table)
    user.pick(user.bench.roles.environment, "age")
    user.type(user.bench.roles.bins.line, "40,60")
    assert user.session.study.roles == Roles(environment="age", bins="40,60")
    user.wait()
    user.click_cell(user.bench.roles.holdout, 2)
    assert user.session.study.roles.holdout == ("60 and over",)
    user.pick(user.bench.roles.environment, "site")
    assert user.session.study.roles.bins is None
    user.pick(user.bench.plugins.preset, "quick")
    assert len(user.session.document.choices.picked(Method)) == 1


def test_dropped_files_are_one_environment_each(user, frame, tmp_path):
    for site, rows in frame.groupby("site"):
        rows.drop(columns="site").to_csv(tmp_path / f"{site}.csv", index=False)
    files = QMimeData()
    files.setUrls([QUrl.fromLocalFile(path) for path in sorted(tmp_path.glob("*.csv"))])
    plain = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
    user.window.dropEvent(QDropEvent(QPointF(9, 9), Qt.DropAction.CopyAction, files, *plain))
    user.wait()
    holdout = user.bench.roles.holdout
    assert holdout.entries.names == ["north", "south"]


def test_a_refused_file_is_put_right_with_the_import_options(user, frame, tmp_path):
    path = tmp_path / "old.csv"
    frame.rename(columns={"age": "âge"}).to_csv(path, index=False, encoding="cp1252")
    user.open(path)
    page = user.bench.data
    assert user.window.place == "data" and "old.csv" in user.reads(page.banner)
    user.pick(page.encoding, "cp1252")
    user.wait()
    assert page.banner.isHidden() and "âge" in user.session.document.tagging.columns
    user.type(page.findChild(QLineEdit, "table.missing"), "mild, severe")
    user.wait()
    shown = [page.preview.rows.index(row, 4).data() for row in range(9)]
    assert shown == ["categorical", *("well" if y == "well" else "(missing)" for y in frame.y[:8])]
    assert user.session.document.tagging.columns["y"].missing == approx((frame.y != "well").mean())


def test_problems_appear_where_they_are_put_right(user, frame, tmp_path):
    frame.assign(y=1).to_csv(tmp_path / "flat.csv", index=False)
    roles = Roles(target="y", ignore=("gone",))
    study = Study(data=Source(files=(tmp_path / "flat.csv",)), roles=roles, methods=("unheard",))
    save_study(study, tmp_path / "study.toml")
    user.open(tmp_path / "study.toml")
    assert '"unheard"' in user.reads(user.window.banner)
    assert '"gone"' in user.reads(user.bench.roles.banner)
    user.click("Drop these tags")
    user.click("Run audit")
    assert '"unheard"' in user.reads(user.bench.plugins.banner)
    user.click("Use the recommended")
    user.click("Run audit")
    user.wait()
    assert "constant" in user.reads(user.bench.roles.banner)

    user.open(tmp_path / "absent.json")
    assert "absent.json" in user.reads(user.window.banner)
    assert user.session.study.roles == Roles(target="y")
