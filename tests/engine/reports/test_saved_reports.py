import io
import tomllib

import pytest
from pypdf import PdfWriter

from auditor.api import Check, Estimator, InputError, Method, Roles, Source
from auditor.engine.reports.report_file import load_report, save_report
from auditor.engine.study import Study
from auditor.tools.verification import attached_study
from exporters.pdf.sample_reports import finding, report, section

REPORT = report(section(findings=(finding("concern", "It moved.", note="Seen."),)))


@pytest.fixture(scope="module")
def saved(tmp_path_factory, registry):
    folder = tmp_path_factory.mktemp("saved")
    study = Study(data=Source(files=(folder / "data" / "clinics.csv",)), roles=Roles(target="died"))
    save_report(REPORT, folder / "audit.pdf", registry, {}, study)
    return folder / "audit.pdf", study


def test_a_pdf_gives_back_its_report_and_study(saved, registry):
    path, study = saved
    opened = load_report(path, registry)
    assert opened.model_copy(update={"recipe": None}) == REPORT
    assert attached_study(opened, path) == study
    [text] = PdfWriter(clone_from=path).attachments["study.toml"]
    assert tomllib.loads(text.decode())["sha256"] == {"data/clinics.csv": "0123456789abcdef" * 4}


def test_no_folder_outside_the_reports_own_is_named(tmp_path, registry):
    private, out = tmp_path / "private name", tmp_path / "out"
    out.mkdir()
    study = Study(
        data=Source(files=(private / "t.csv", out / "in" / "u.csv"), images=private / "scans"),
        models=(out / ".." / "private name" / "m.onnx",),
        settings={
            "onnx": {"network_file": str(private / "n.onnx")},
            "nifti": {"mask": "../private name/mask.nii", "pattern": "anat/*.nii"},
            "other": {"table": str(private / "p.csv")},
        },
    )
    causes = f"At 1/2/3, no '{private / 'w.bin'}' or C:\\private name\\v.bin."
    failed = report(section(findings=(finding("failed", causes),)))
    save_report(failed, out / "r.json", registry, {}, study)
    text = (out / "r.json").read_text(encoding="utf-8")
    assert "private" not in text
    assert tmp_path.name not in text
    opened = load_report(out / "r.json", registry)
    assert opened.findings[0].message == "At 1/2/3, no 'w.bin' or v.bin."
    again = attached_study(opened, out / "r.json")
    assert again.data == Source(files=(out / "t.csv", out / "in" / "u.csv"), images=out / "scans")
    assert again.settings["nifti"] == {"mask": "mask.nii", "pattern": "anat/*.nii"}


def test_tables_of_one_name_keep_the_folders_that_name_their_environments(tmp_path, registry):
    files = tuple(tmp_path.parent / "private" / site / "t.csv" for site in "AB")
    save_report(REPORT, tmp_path / "r.json", registry, {}, Study(data=Source(files=files)))
    command = load_report(tmp_path / "r.json", registry).recipe.command
    assert command == ("auditor run", "A/t.csv", "B/t.csv")


def test_an_opened_report_keeps_its_study_when_saved_again(saved, registry, tmp_path):
    opened = load_report(saved[0], registry)
    save_report(opened, tmp_path / "r.json", registry, {}, Study())
    assert load_report(tmp_path / "r.json", registry) == opened


def rewritten(path, change):
    """As another program would save it."""
    writer, content = PdfWriter(clone_from=path), io.BytesIO()
    change(writer)
    writer.write(content)
    return content.getvalue()


def drop_attachments(writer):
    del writer.root_object["/Names"]


def other_json(text):
    def change(writer):
        drop_attachments(writer)
        writer.add_attachment("report.json", text)

    return change


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda path: path.read_bytes()[:9000], "damaged, or is not a PDF"),
        (lambda path: b"", "damaged, or is not a PDF"),
        (lambda path: rewritten(path, drop_attachments), "drops attachments"),
        (lambda path: rewritten(path, lambda w: w.encrypt("key")), "encrypted"),
        (lambda path: rewritten(path, lambda w: w.add_attachment("report.json", b"1")), "several"),
        (lambda path: rewritten(path, other_json(b"\xff{")), "not valid JSON"),
        (lambda path: rewritten(path, other_json(b"{}")), "is not a report"),
        (lambda path: rewritten(path, other_json(b'{"format": 9}')), "Upgrade"),
    ],
)
def test_a_spoilt_or_foreign_pdf_gets_one_message(saved, registry, tmp_path, spoil, words):
    (tmp_path / "x.pdf").write_bytes(spoil(saved[0]))
    with pytest.raises(InputError, match=words):
        load_report(tmp_path / "x.pdf", registry)


def test_a_pdf_that_was_saved_again_with_its_attachments_opens(saved, registry, tmp_path):
    (tmp_path / "x.pdf").write_bytes(rewritten(saved[0], lambda writer: writer.add_blank_page()))
    assert load_report(tmp_path / "x.pdf", registry).sections == REPORT.sections


def test_a_network_path_in_the_study_is_refused_and_the_results_still_open(saved, registry):
    opened = load_report(saved[0], registry)
    text = opened.recipe.study.replace("data/clinics.csv", "//host.invalid/share/t.csv")
    foreign = opened.model_copy(update={"recipe": opened.recipe.model_copy(update={"study": text})})
    path = saved[0].with_name("foreign.json")
    save_report(foreign, path, registry, {})
    with pytest.raises(InputError, match="network address"):
        attached_study(load_report(path, registry), path)


def test_every_built_in_check_method_and_estimator_states_its_own_method(registry):
    plugins = [
        entry.plugin
        for entry in registry.entries
        if issubclass(entry.plugin, Check | Method | Estimator)
        and entry.package == "confound-auditor"
    ]
    assert len(plugins) > 20
    assert [plugin.id for plugin in plugins if not {"how", "assumes"} <= set(vars(plugin))] == []
