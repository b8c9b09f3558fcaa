"""A file that changes while the window is open is never used unseen."""

import os

import pandas as pd
import pytest

from auditor.api import Matching, Roles, Source
from auditor.engine.audit.run import run_audit
from auditor.engine.study import Study
from auditor.engine.study.study_file import load_study
from auditor.gui.state.study_files import changed, fingerprints
from auditor.gui.widgets import dialogs


@pytest.fixture
def user(user, table):
    user.open(table)
    user.session.update(roles=Roles(target="age", environment="site"), checks=("data",))
    user.wait()
    return user


@pytest.fixture
def add_leak(frame, table):
    return lambda: frame.assign(leak=frame.age).to_csv(table, index=False)


def run(user):
    user.click("Run audit")
    user.wait()
    return user.session.document.shown


def test_run_stops_at_a_changed_table_whose_new_column_is_then_ignored(user, add_leak):
    user.session.update(seed=1)
    add_leak()
    assert run(user) is None and user.window.place == "roles"
    said = user.reads(user.window.banner)
    assert '"visits.csv" has changed' in said and '"leak"' in said and "No audit" in said
    user.session.undo()
    assert user.session.document.tagging.role("leak") == ()
    assert run(user).report.provenance.roles.covariates == ("x", "code", "y")
    assert user.window.banner.isHidden()


def test_a_change_is_noticed_unasked_even_with_the_same_size_and_time(user, table):
    run(user)
    before = table.stat()
    table.write_text(table.read_text().replace("north", "upper"))
    os.utime(table, ns=(before.st_atime_ns, before.st_mtime_ns))
    user.wait(lambda: "upper" in user.session.document.tagging.columns["site"].levels, 20)
    assert "since this audit ran" in user.reads(user.bench.results.banner)


def test_a_file_that_was_only_written_again_has_not_changed(user, table):
    table.write_bytes(table.read_bytes())
    assert run(user) and not user.session.document.stale and user.window.banner.isHidden()


@pytest.mark.parametrize("read_first", [False, True])
def test_a_change_during_an_audit_voids_it_only_if_it_was_read(
    user, add_leak, monkeypatch, read_first
):
    def racing(*arguments, **keywords):
        if not read_first:
            add_leak()
        audit = run_audit(*arguments, **keywords)
        add_leak()
        return audit

    monkeypatch.setattr("auditor.gui.session.run_audit", racing)
    assert bool(run(user)) == user.session.document.stale == read_first
    assert user.session.study.roles.ignore == ("leak",)


def test_the_study_is_saved_only_once_the_new_columns_are_known(user, add_leak, tmp_path):
    user.session.document.study_path = path = tmp_path / "study.toml"
    add_leak()
    assert not user.bench.file_actions.save() and not path.exists()
    user.wait()
    assert "was not saved" in user.reads(user.window.banner)
    assert user.bench.file_actions.save() and load_study(path).roles.ignore == ("leak",)


def test_exports_never_mix_an_audit_with_the_changed_table(user, add_leak, frame, tmp_path):
    roles = Roles(target="age", confounders=("code",), covariates=("x",))
    user.session.update(roles=roles, methods=("refit",), checks=("performance",))
    audited = run(user).report.provenance.data[0].sha256
    user.export("Export fitted model", tmp_path / "before.safetensors")
    assert (tmp_path / "before.safetensors").exists()
    add_leak()
    user.export("Export fitted model", tmp_path / "after.safetensors")
    assert not (tmp_path / "after.safetensors").exists()
    assert "No model was saved" in user.reads(user.window.banner)
    user.export("Export predictions", tmp_path / "scores.csv")
    assert pd.read_csv(tmp_path / "scores.csv").row.max() == len(frame) - 1
    assert "as audited" in user.reads(user.window.banner)
    user.export("Export JSON", tmp_path / "report.json")
    assert (tmp_path / "report.json").read_text().count(audited) == 2


def test_models_masks_and_scans_count_but_exports_beside_them_do_not(registry, table, tmp_path):
    scans, model, mask = tmp_path / "scans", tmp_path / "m.json", tmp_path / "mask.nii"
    scans.mkdir()
    study = Study(
        data=Source(files=(table,), images=scans),
        models=(model,),
        settings={"nifti": {"mask_file": str(mask)}},
    )
    before = fingerprints(study, registry, None)
    (scans / "audit.pdf").touch()
    assert changed(before, fingerprints(study, registry, None)) == []
    for path in (model, mask, scans / "sub-1.nii"):
        path.write_text("{}")
    assert changed(before, fingerprints(study, registry, None)) == [model, mask, scans]

    listed = Study(data=Source(files=(table,), image_column="path"))
    matching = Matching((("1", mask),))
    before = fingerprints(listed, registry, matching)
    mask.write_text("longer")
    assert changed(before, fingerprints(listed, registry, matching)) == [mask]


def test_a_link_into_an_annex_keeps_its_own_name(user, table, tmp_path):
    content = tmp_path / ".git" / "annex" / "objects" / "MD5E-s1--0a.csv"
    content.parent.mkdir(parents=True)
    table.rename(content)
    table.symlink_to(content)
    user.will_answer(table)
    assert dialogs.ask_files(user.window, "Open") == [table]
    user.will_answer(tmp_path / "study.toml")
    assert user.bench.file_actions.save() and "annex" not in (tmp_path / "study.toml").read_text()


def test_a_search_ends_when_the_data_page_takes_another_file(user, frame, tmp_path):
    user.bench.roles.search.setText("site")
    frame.to_csv(tmp_path / "later.csv", index=False)
    user.session.update_source(files=(tmp_path / "later.csv",))
    assert user.bench.roles.search.text() == ""


def test_a_search_does_not_outlast_its_file(user, frame, tmp_path):
    user.bench.roles.search.setText("site")
    frame.to_csv(tmp_path / "other.csv", index=False)
    user.will_answer("Discard")
    user.open(tmp_path / "other.csv")
    assert list(user.bench.roles.table.rows.names) == list(frame)
