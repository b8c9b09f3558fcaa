import errno
import os
import stat
import threading
from dataclasses import replace
from unittest.mock import Mock

import pytest

from auditor.api import InputError, Roles, Source
from auditor.engine import files
from auditor.engine.audit import kept_audit
from auditor.engine.audit.jobs import FitJob, PrepareJob
from auditor.engine.audit.run import count_work, run_audit
from auditor.engine.audit.score_groups import GroupScoresJob
from auditor.engine.plugins.registry import Registry
from auditor.engine.running import results_cache
from auditor.engine.running import workers as pools
from auditor.engine.running.caches import cache_folder, cache_root, cache_sizes, clear_caches
from auditor.engine.running.runner import Cancelled
from auditor.engine.running.workers import Workers
from auditor.engine.study import Study, revise
from auditor_plugins.loaders.tables import TableLoader
from sample_tables import clinic


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.setenv("AUDITOR_CACHE", str(tmp_path))
    clinic().to_csv(tmp_path / "t.csv", index=False)
    data = Source(files=(tmp_path / "t.csv",))
    return Study(
        data=data, roles=Roles(target="sick"), methods=("linear",), checks=("performance",)
    )


@pytest.fixture
def fits_made(registry, workers, monkeypatch):
    """Runs an audit, and counts the fits that reach a worker."""
    submit, jobs = workers.submit_job, []
    monkeypatch.setattr(workers, "submit_job", lambda job: jobs.append(job) or submit(job))

    def fits_made(study, **options):
        jobs.clear()
        fits_made.report = run_audit(study, registry, workers, **options).report
        return sum(isinstance(job, FitJob) for job in jobs)

    fits_made.jobs = jobs
    return fits_made


def test_a_cancelled_audit_resumes_and_gives_the_same_numbers(study, fits_made):
    cancel = threading.Event()
    with pytest.raises(Cancelled):
        fits_made(
            study,
            cancel=cancel,
            progress=lambda now: (now.fraction or 0) > 0.3 and now.fits and cancel.set(),
        )
    assert fits_made(study) <= 3
    resumed = fits_made.report
    assert fits_made(study, fresh=True) == 5
    assert fits_made.report.sections == resumed.sections


def test_only_new_work_is_done_and_nothing_stale_is_reused(study, fits_made, registry, workers):
    assert fits_made(study) == count_work(study, registry, workers).fits == 5
    assert fits_made(study) == 0
    assert fits_made(revise(study, {"methods": ("linear", "xgboost")})) == 5
    assert "xgboost" in set(fits_made.report.measures.method)
    assert fits_made(revise(study, {"settings": {"linear": {"penalty": 3}}})) == 5
    assert fits_made(revise(study, {"seed": 1})) == 5
    assert fits_made(revise(study, {"ignore": ("kind",)})) == 5
    clinic().assign(x=lambda frame: frame.x * 2).to_csv(study.data.files[0], index=False)
    assert fits_made(study) == 5


def test_a_baseline_is_taken_from_the_model_that_contains_it(study, fits_made):
    def scores():
        return fits_made.report.measures.query("method == 'uncontrolled'").value.tolist()

    study = revise(study, {"methods": ("refit",), "confounders": ("x",)})
    assert fits_made(study) == 5
    together = scores()
    # With a setting of its own, though it is the default, it is fitted by itself.
    assert fits_made(revise(study, {"settings": {"uncontrolled": {"folds": 2}}})) == 10
    assert together and scores() == together


def test_a_threshold_or_a_criterion_repeats_the_checks_and_no_fit(study, fits_made):
    study = revise(study, {"checks": ("validation",)})
    assert fits_made(study) == 5
    for threshold in (0.3, 0.6):
        changes = {"threshold": (threshold,), "require": ("sensitivity>=0.5",)}
        assert fits_made(revise(study, changes)) == 0
        assert set(fits_made.report.measures.threshold.dropna()) == {threshold}


def test_a_setting_costs_only_the_fits_that_read_it(study, fits_made):
    assert fits_made(study) == 5
    both = revise(study, {"methods": ("linear", "xgboost"), "settings": {"xgboost": {"depth": 2}}})
    assert fits_made(both) == 5
    shallow = fits_made.report
    assert fits_made(revise(both, {"settings": {"xgboost": {"depth": 3}}})) == 5
    assert fits_made.report.sections != shallow.sections
    assert fits_made(both) == 0
    assert fits_made.report.sections == shallow.sections


def test_a_wrapper_is_fitted_again_when_the_method_inside_it_changes(study, fits_made):
    wrapped = revise(study, {"methods": ("envstats",), "environment": "site"})
    fits = fits_made(wrapped)
    assert fits_made(revise(wrapped, {"settings": {"xgboost": {"depth": 2}}})) == 0
    assert fits_made(revise(wrapped, {"settings": {"linear": {"penalty": 3}}})) == fits > 0


def test_the_cache_is_private_bounded_and_survives_damage(study, fits_made, monkeypatch):
    fits_made(study)
    if os.name == "posix":
        assert stat.S_IMODE(cache_root().stat().st_mode) == 0o700
    for path in cache_root().glob("results/*"):
        path.write_bytes(path.read_bytes()[:50])
    monkeypatch.setattr(results_cache, "_MOST_BYTES", 10_000)
    assert fits_made(study) == 5
    assert 0 < cache_sizes()["results"] <= 10_000
    clear_caches()
    assert not cache_sizes() and study.data.files[0].exists()


def test_clearing_during_an_audit_leaves_its_scans_and_the_audit_goes_on(study, fits_made):
    scans, refusals = cache_folder("images") / "cohort.npy", []
    scans.touch()

    def clear(_):
        with pytest.raises(InputError, match=r'audit is running .* "images"') as refusal:
            clear_caches()
        refusals.append(refusal)

    assert fits_made(study, progress=clear) == 5
    assert refusals and scans.exists()
    assert "failed" not in {finding.outcome for finding in fits_made.report.findings}
    clear_caches()
    assert not scans.exists()


def test_auto_does_not_reuse_what_another_device_made(study, fits_made, workers, monkeypatch):
    assert fits_made(study) == 5
    with monkeypatch.context() as patch:
        patch.setattr(workers, "device_for", lambda job: "cuda")
        assert fits_made(study) == 5
    assert fits_made(study) == 0


def test_torch_is_offered_the_best_device_and_few_workers_share_it(monkeypatch, tmp_path):
    monkeypatch.setattr(pools, "_local_device", lambda: "cuda")
    monkeypatch.setattr(pools, "ProcessPool", made := Mock())
    scans, workers = Study(data=Source(images=tmp_path)), Workers(8)
    offered = []
    for study, uses_torch in ((scans, False), (Study(), True), (scans, True)):
        job = PrepareJob(study=study, label="", store=tmp_path, uses_torch=uses_torch)
        workers.submit_job(job)
        offered.append((workers.device_for(job), made.call_args.args[0]))
    assert offered == [("cpu", 8), ("cuda", 8), ("cuda", 2)]


def test_a_file_is_drafted_in_its_own_folder_and_keeps_its_rights(tmp_path, monkeypatch):
    drafts, path = [], tmp_path / "report.json"
    monkeypatch.setattr(files.os, "fsync", lambda _: drafts.extend(tmp_path.rglob("*")))
    files.write_atomically(path, b"old")
    assert [draft.parent for draft in drafts] == [tmp_path]
    path.chmod(0o660)
    mode = path.stat().st_mode
    files.write_atomically(path, b"new")
    assert (path.read_bytes(), path.stat().st_mode) == (b"new", mode)


def test_a_full_disk_leaves_the_old_file_whole(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "report.json").write_text("old")
    monkeypatch.setattr(files.os, "fsync", full)
    with pytest.raises(InputError, match="No space left"):
        files.write_atomically(tmp_path / "report.json", b"new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_an_edited_plugin_is_run_anew_by_warm_workers(study, install):
    code = (
        "from auditor.api import *\n"
        "class Says(Check):\n"
        "    id = title = 'says'\n"
        "    def run(self, data, context): return Section(summary='{}')\n"
        "@hookimpl\n"
        "def auditor_checks(): return [Says]\n"
    )
    source = install(edited=code.format("before")) / "edited.py"
    study, registry = revise(study, {"checks": ("says",)}), Registry()
    with Workers(1) as workers:
        assert run_audit(study, registry, workers).report.sections[0].summary == "before"
        source.write_text(code.format("and after"))
        assert run_audit(study, registry, workers).report.sections[0].summary == "and after"


def test_an_unchanged_audit_is_not_read_again_and_a_changed_file_is(study, fits_made, monkeypatch):
    fits_made(study)
    first, file = fits_made.report, study.data.files[0]
    monkeypatch.setattr(kept_audit, "now", lambda: "2040-01-01T00:00:00+00:00")
    fits_made(study)
    assert not fits_made.jobs and fits_made.report.provenance.created.startswith("2040")
    assert fits_made.report.sections == first.sections

    fits_made(study, fit_all=True)
    assert fits_made.jobs
    saved = file.stat()
    file.write_bytes(file.read_bytes().replace(b"1", b"2", 1))
    os.utime(file, ns=(saved.st_atime_ns, saved.st_mtime_ns))
    fits_made(study)
    assert fits_made.report.provenance.data != first.provenance.data


def test_a_loader_that_is_not_repeatable_is_asked_every_time(study, fits_made, monkeypatch):
    monkeypatch.setattr(TableLoader, "repeatable", False)
    fits_made(study)
    assert fits_made(study) == 0 and isinstance(fits_made.jobs[0], PrepareJob)


def test_an_audit_in_which_a_job_failed_is_run_again(study, fits_made, workers, monkeypatch):
    submit = workers.submit_job

    def without_scoring(job):
        return submit(replace(job, models=None) if isinstance(job, GroupScoresJob) else job)

    with monkeypatch.context() as patch:
        patch.setattr(workers, "submit_job", without_scoring)
        fits_made(study)
    assert not fits_made.report.scores
    fits_made(study)
    assert fits_made.report.scores
