"""Notes, and a PDF's settings, outlast a new audit, a crash, a signal and being reopened."""

import gc
import io
import json
import os
import signal
from pathlib import Path

import pytest
from pypdf import PdfReader, PdfWriter
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QPlainTextEdit

from auditor.api import Finding, InputError, Roles, Section
from auditor.engine.reports.report_file import load_report
from auditor.gui import app
from auditor.gui.state.document import AuditResult, Document

OLD_REPORT = Path(__file__).parents[1] / "formats" / "1" / "report.json"
SETTINGS = {"title": "Ward <b>7</b>", "author": "A. Ng", "organisation": "Inst", "paper": "Letter"}


@pytest.fixture
def report(registry):
    return load_report(OLD_REPORT, registry)


@pytest.fixture
def audited(user, table):
    user.open(table)
    user.session.update(roles=Roles(target="y", environment="site"), checks=("data",))
    user.click("Run audit")
    user.wait()
    return user


def write_note(user, text):
    user.bench.results.open("every check")
    user.wait()
    user.click("Add a note")
    user.bench.results.sheet.findChild(QPlainTextEdit).setPlainText(text)
    user.wait()


def notes(report):
    return [finding.note for finding in report.findings if finding.note]


def finding(feature, outcome="concern", message="Found.", note=None):
    return Finding(code="leak", feature=feature, outcome=outcome, message=message, note=note)


def with_findings(report, *findings):
    section = Section(check="data", title="Data", findings=findings)
    return AuditResult(report.model_copy(update={"sections": (section,)}))


def crash_copy(user):
    """A draft without its lock is what a crash leaves."""
    draft = user.bench.drafts.path
    draft.with_name("left.json").write_bytes(draft.read_bytes())


def test_a_note_follows_its_finding_and_no_other(registry, report):
    document = Document(registry)
    twins = finding("t", message="One.", note="on one"), finding("t", message="Two.")
    document.add(with_findings(report, finding("a", note="on a"), finding("b"), *twins))
    twins = finding("t", message="Two."), finding("t", message="One.")
    document.add(with_findings(report, finding("b"), finding("a", message="Again."), *twins))
    assert [each.note for each in document.shown.report.findings] == [None, "on a", None, "on one"]
    assert document.loose_notes == []
    document.annotate(document.shown, (0, 1), " ")
    document.add(with_findings(report, finding("a")))
    assert notes(document.shown.report) == []
    assert [note.text for note in document.loose_notes] == ["on one"]


def test_a_note_that_cannot_follow_is_shown_until_it_is_settled(user, report):
    document = user.session.document
    document.add(with_findings(report, finding("a", note="<i>Fine</i>"), finding("b", note="Gone")))
    document.add(with_findings(report, finding("a", "clear", "No longer.")))
    user.session.changed.emit()
    user.window.go("results")
    user.wait()
    for text in ("2 earlier notes", "<i>Fine</i>", "Now (Clear): No longer.", "no such finding"):
        assert text in user.reads()
    assert notes(document.shown.report) == []
    user.click("Keep it on this finding")
    user.wait()
    assert notes(document.shown.report) == ["<i>Fine</i>"]
    asked = user.will_answer("Go back")
    assert not user.window.close() and "lacks 1 note" in asked[0]
    user.click("Drop the note")
    user.wait()
    assert "earlier note" not in user.reads()


def test_a_note_survives_a_new_audit_and_a_crash(audited, make_user, registry, workers, tmp_path):
    audited.will_answer(tmp_path / "study.toml")
    audited.bench.file_actions.save()
    write_note(audited, "Ask north")
    audited.click("Run audit")
    audited.wait()
    assert notes(audited.session.document.results[1].report) == ["Ask north"]
    crash_copy(audited)

    after = make_user(registry, workers)
    assert 'notes on "study.toml"' in after.reads()
    after.click("Restore them")
    after.wait()
    assert after.bench.results.sheet.findChild(QPlainTextEdit).toPlainText() == "Ask north"
    assert not (after.session.document.unsaved or after.session.document.stale)
    after.export("Export JSON", tmp_path / "report.json")
    assert notes(load_report(tmp_path / "report.json", registry)) == ["Ask north"]
    assert not after.bench.drafts.path.exists()


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such signals")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_stops_the_work_and_keeps_the_last_keystroke(
    make_user, registry, workers, monkeypatch, name
):
    user, stopped = make_user(registry, workers), []
    user.open(OLD_REPORT)
    monkeypatch.setattr(app, "open_window", lambda *_: user.window)
    monkeypatch.setattr(workers, "stop", lambda: stopped.append(True))

    def interrupt():
        user.session.file_queue.close()
        user.session.annotate(user.session.document.shown, (0, 0), "Last words")
        signal.raise_signal(signal.Signals[name])

    QTimer.singleShot(0, interrupt)
    assert app.launch() == 128 + signal.Signals[name] and stopped
    gc.disable()  # As the fixture had it.
    after = make_user(registry, workers)
    after.click("Restore them")
    after.wait()
    assert notes(after.session.document.shown.report) == ["Last words"]


def test_a_reopened_pdf_keeps_settings_that_were_chosen_after_the_audit(audited, tmp_path):
    user = audited
    user.session.update(settings={"pdf": SETTINGS})
    user.export("Export PDF", tmp_path / "first.pdf")
    user.will_answer("Discard")
    user.open(tmp_path / "first.pdf")
    write_note(user, "Seen")
    user.export("Export PDF", tmp_path / "second.pdf")
    pdf = PdfReader(tmp_path / "second.pdf")
    assert (pdf.metadata.title, pdf.metadata.author) == (SETTINGS["title"], SETTINGS["author"])
    assert pdf.pages[0].mediabox.width == 612 and "Inst" in pdf.pages[0].extract_text()

    user.open(tmp_path / "second.pdf")
    user.click("Open the study")
    user.wait()
    assert user.session.study.settings == {"pdf": SETTINGS}
    user.click("Run audit")
    user.wait()
    assert notes(user.session.document.shown.report) == ["Seen"]


@pytest.mark.parametrize("chosen", [{}, {"title": "Ward 7", "author": "Ng", "paper": "Letter"}])
def test_a_pdf_of_format_1_gives_the_settings_in_its_properties(user, tmp_path, chosen):
    writer, content = PdfWriter(), io.BytesIO()
    writer.add_blank_page(*((612, 792) if chosen else (595.28, 841.89)))
    title = chosen.get("title", "Shift and confounding audit")
    writer.add_metadata({"/Title": title, "/Author": chosen.get("author", "")})
    writer.add_attachment("report.json", OLD_REPORT.read_bytes())
    writer.write(content)
    (tmp_path / "old.pdf").write_bytes(content.getvalue())
    user.open(tmp_path / "old.pdf")
    assert user.session.study.settings.get("pdf", {}) == chosen


def test_a_failed_export_leaves_a_whole_copy(audited, tmp_path, monkeypatch):
    def fail(*_):
        raise InputError("The disk is full.")

    write_note(audited, "Keep me")
    monkeypatch.setattr("auditor.gui.export_actions.run_job", fail)
    audited.export("Export PDF", tmp_path / "audit.pdf")
    said = audited.reads(audited.window.banner)
    assert said.startswith("The disk is full. A copy is in")
    copy = json.loads(Path(said.split('"')[1]).read_text())
    assert copy["recipe"] and "Keep me" in str(copy["sections"])
