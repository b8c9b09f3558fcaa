import contextlib
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

from auditor.engine.reports.report_file import load_report
from sample_tables import clinic, overconfident

SAVE = ("--check", "performance", "--predictions", "audit.csv", "--save-model", "m.safetensors")


def test_a_saved_refit_repeats_the_held_out_predictions(auditor):
    frame = clinic().assign(age=np.arange(300.0) % 50)
    frame.to_csv("t.csv", index=False)
    roles = "--target sick --environment site --holdout B --confounder age --method refit"
    assert auditor("run", "t.csv", *roles.split(), *SAVE)[0] == 0
    audited = pd.read_csv("audit.csv").query("method == 'refit' and split == 'ood'")

    new = frame.query("site == 'B'").assign(kind=lambda f: f.kind.str.upper())
    new[["age", "kind", "x"]].to_csv("new.csv", index=False)
    assert auditor("predict", "m.safetensors", "new.csv", "--out", "p.csv")[0] == 0
    for name in ("prediction", "marginalised"):
        assert pd.read_csv("p.csv")[name].to_numpy() == pytest.approx(audited[name], abs=1e-5)

    new[["kind", "x"]].to_csv("new.csv", index=False)
    assert auditor("predict", "m.safetensors", "new.csv", "--out", "p.csv")[0] == 0
    assert pd.read_csv("p.csv").prediction.to_numpy() == pytest.approx(
        audited.marginalised, abs=1e-5
    )

    new[["kind"]].to_csv("new.csv", index=False)
    status, _, errors = auditor("predict", "m.safetensors", "new.csv", "--out", "p.csv")
    assert status == 2 and 'needs the column "x"' in errors


def test_new_scans_are_put_on_the_training_grid(auditor):
    rng = np.random.default_rng(0)
    level = rng.normal(size=60)
    for folder in ("old", "new"):
        Path(folder).mkdir()
    for number in range(60):
        scan = rng.normal(0, 0.01, (6, 6, 6)).astype(np.float32)
        scan[:3] += level[number]
        image = nibabel.Nifti1Image(scan, np.eye(4))
        nibabel.save(image, f"old/sub-{number}.nii")
        padded = nibabel.Nifti1Image(np.pad(scan, ((0, 3), (0, 0), (0, 0))), np.eye(4))
        nibabel.save(padded.as_reoriented([[0, -1], [1, 1], [2, 1]]), f"new/sub-{number}.nii")
    pd.DataFrame({"id": [f"sub-{n}" for n in range(60)], "y": level}).to_csv("t.csv", index=False)
    assert (
        auditor("run", "t.csv", "--target", "y", "--subject", "id", "--images", "old", *SAVE)[0]
        == 0
    )
    assert auditor("predict", "m.safetensors", "t.csv", "--images", "new", "--out", "p.csv")[0] == 0
    assert pd.read_csv("p.csv").prediction.to_numpy() == pytest.approx(level, abs=0.05)


def write_scans(folder, levels):
    """Each scan's first half is at its level, and its second half is a decoy."""
    Path(folder).mkdir()
    for number, level in enumerate(levels):
        scan = np.full((4, 4, 4), number % 3, np.float32)
        scan[:2] = level
        nibabel.save(nibabel.Nifti1Image(scan, np.eye(4)), f"{folder}/sub-{number}.nii")
    return pd.DataFrame({"id": [f"sub-{n}" for n in range(len(levels))], "y": levels})


def test_the_training_mask_is_used_whatever_lies_beside_the_new_table(auditor):
    def predicted():
        arguments = ("m.safetensors", "t.csv", "--images", "scans", "--subject", "id")
        assert auditor("predict", *arguments, "--out", "p.csv")[0] == 0
        return pd.read_csv("p.csv")

    table = write_scans("scans", np.arange(40) % 5 + 0.5)
    table.to_csv("t.csv", index=False)
    mask = np.zeros((4, 4, 4), np.uint8)
    mask[:2] = 1
    nibabel.save(nibabel.Nifti1Image(mask, np.eye(4)), "mask.nii.gz")
    roles = "--target y --subject id --images scans --set nifti.mask=mask.nii.gz --check data"
    assert auditor("run", "t.csv", *roles.split(), "--save-model", "m.safetensors")[0] == 0
    nibabel.save(nibabel.Nifti1Image(1 - mask, np.eye(4)), "mask.nii.gz")
    assert predicted().prediction.to_numpy() == pytest.approx(table.y, abs=0.05)
    assert predicted().id.tolist() == table.id.tolist()


def test_an_uncontrolled_model_is_saved_only_by_name(auditor):
    clinic().assign(age=np.arange(300) % 50).to_csv("t.csv", index=False)
    run = "run t.csv --target sick --confounder age --preset quick --check data"
    arguments = (*run.split(), "--save-model", "m.safetensors")
    status, _, errors = auditor(*arguments)
    assert status == 2 and "--method linear" in " ".join(errors.split())
    assert not Path("m.safetensors").exists()
    status, output, _ = auditor(*arguments, "--method", "linear")
    assert status == 0 and 'does not control for "age"' in " ".join(output.split())


def test_scans_of_a_new_site_are_harmonised_as_they_were_in_the_audit(auditor):
    rng, site = np.random.default_rng(0), np.arange(45) % 3
    # With no outlying voxel, so that the gate caps none.
    level = rng.uniform(-1, 1, size=45)
    Path("scans").mkdir()
    for number, own in enumerate(site):
        scan = (1 + own / 4) * (level[number] + rng.uniform(9.5, 10.5, (4, 4, 4)))
        nibabel.save(nibabel.Nifti1Image(scan, np.eye(4)), f"scans/sub-{number}.nii")
    table = pd.DataFrame({"id": [f"sub-{n}" for n in range(45)], "y": level, "site": site})
    table.to_csv("t.csv", index=False)
    run = "run t.csv --target y --subject id --images scans --environment site --holdout 2"
    assert auditor(*run.split(), "--transform", "combat", "--method", "anchor", *SAVE)[0] == 0
    audited = pd.read_csv("audit.csv").query("split == 'ood'").prediction
    table[site == 2].drop(columns="y").to_csv("new.csv", index=False)
    assert (
        auditor("predict", "m.safetensors", "new.csv", "--images", "scans", "--out", "p.csv")[0]
        == 0
    )
    assert pd.read_csv("p.csv").prediction.to_numpy() == pytest.approx(audited, abs=1e-4)
    assert np.corrcoef(audited, level[site == 2])[0, 1] > 0.9


def test_a_method_that_cannot_be_saved_and_a_file_that_is_no_model(auditor):
    clinic().to_csv("t.csv", index=False)
    unsaved = ("--method", "envstats", "--environment", "site")
    status, _, errors = auditor("run", "t.csv", "--target", "sick", *unsaved, *SAVE)
    assert status == 2 and "--method linear" in errors and Path("audit.csv").exists()
    status, _, errors = auditor("predict", "t.csv", "t.csv", "--out", "p.csv")
    assert status == 2 and "not a whole .safetensors file" in errors


def test_the_best_remedy_for_a_score_is_saved_and_gains_what_the_report_says(auditor):
    frame = overconfident()
    frame.to_csv("t.csv", index=False)
    run = "run t.csv --target sick --environment site --holdout B --prediction risk"
    saving = ("--check", "remedies", "--out", "r.json", "--save-model", "m.safetensors")
    status, output, _ = auditor(*run.split(), *saving)
    assert status == 0 and 'the remedy "recalibrate"' in output and 'where p is "risk"' in output

    new = frame.query("site == 'B'")
    new[["risk"]].to_csv("new.csv", index=False)
    assert auditor("predict", "m.safetensors", "new.csv", "--out", "p.csv")[0] == 0
    saved = pd.read_csv("p.csv")
    gain = log_loss(new.sick, saved.before_remedy) - log_loss(new.sick, saved.prediction)
    measures = [m for section in load_report(Path("r.json")).sections for m in section.measures]
    [stated] = [m for m in measures if (m.name, m.remedy) == ("remedy_gain", "recalibrate")]
    assert gain == pytest.approx(stated.value, abs=1e-6)

    assert auditor(*run.split(), *saving, "--remedy", "recalibrate-locally")[0] == 0
    _, output, _ = auditor("predict", "m.safetensors", "new.csv", "--out", "p.csv")
    assert "Warning: The remedy needs a few outcomes" in output


def test_where_no_remedy_helps_the_report_is_still_written(auditor):
    overconfident(slope=2).to_csv("t.csv", index=False)
    run = "run t.csv --target sick --environment site --check remedies --out r.json"
    arguments = (*run.split(), "--save-model", "m.safetensors")
    status, _, errors = auditor(*arguments, "--prediction", "risk")
    assert status == 2 and "No remedy was shown to help" in errors
    assert Path("r.json").exists() and not Path("m.safetensors").exists()
    status, output, _ = auditor(*arguments, "--method", "linear")
    assert status == 0 and "No remedy was shown to help" in output


def test_only_a_command_that_reads_the_table_twice_keeps_it(auditor, monkeypatch, workers):
    asked = []

    def open_workers(scheduler, keep_tables):
        asked.append(keep_tables)
        return contextlib.nullcontext(workers)

    monkeypatch.setattr("auditor.cli.auditing.open_workers", open_workers)
    clinic().to_csv("t.csv", index=False)
    audit = ("run", "t.csv", "--target", "sick", "--method", "uncontrolled", "--check", "data")
    assert auditor(*audit)[0] == auditor(*audit, "--save-model", "m.safetensors")[0] == 0
    assert asked == [False, True]
