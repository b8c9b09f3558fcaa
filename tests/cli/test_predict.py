import contextlib
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import pytest

from sample_tables import clinic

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
    write_scans("scans", np.arange(45) % 3).assign(age=np.arange(45) // 5).to_csv("t.csv")
    run = "run t.csv --target y --subject id --images scans --confounder age --check data"
    arguments = (*run.split(), "--save-model", "m.safetensors")
    status, _, errors = auditor(*arguments)
    assert status == 2 and "--method uncontrolled" in " ".join(errors.split())
    assert not Path("m.safetensors").exists()
    status, output, _ = auditor(*arguments, "--method", "uncontrolled")
    assert status == 0 and 'does not control for "age"' in " ".join(output.split())


def test_a_method_that_cannot_be_saved_and_a_file_that_is_no_model(auditor):
    clinic().to_csv("t.csv", index=False)
    status, _, errors = auditor("run", "t.csv", "--target", "sick", *SAVE)
    assert status == 2 and "--method refit" in errors
    status, _, errors = auditor("predict", "t.csv", "t.csv", "--out", "p.csv")
    assert status == 2 and "not a whole .safetensors file" in errors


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
