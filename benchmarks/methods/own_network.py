"""A user's own network on the IXI scans: judged, refitted, saved and applied.

    python -m benchmarks.methods.own_network [SEEDS]

Each scan gets a bright spot of random strength. The outcome is that strength, plus an effect of
age, plus noise. One network learns where age has that effect, and so takes a shortcut through the
signs of age. The other learns where age has none. Both are judged on other people, with
one scan each and then with three, which differ only in their spots and outcomes.
"""

import os
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import torch
from torch import nn

from auditor.api import FitRequest, Predictions, Source
from auditor.engine.audit.jobs import PrepareJob
from auditor.engine.audit.plan import choose_checks
from auditor.engine.deploy.deployment import apply_model
from auditor.engine.deploy.final_model import fit_final_model
from auditor.engine.deploy.saved_models import load_model
from auditor.engine.models.fitting import fit_split
from auditor.engine.plugins.registry import Registry
from auditor.engine.running.context import JobContext
from auditor.engine.running.store import stored
from auditor.engine.running.workers import Workers
from auditor.engine.study import Study, revise
from auditor_plugins.checks.control import Control

TRAINING, AUDITED = 75, 81
"""People. The other 25 are new to the saved model."""
AGE_EFFECT, NOISE, VISITS, STEPS = 1.5, 0.5, 3, 200
# As the training code below reads the files. A person's scans would be left out as duplicates.
SETTINGS = {
    "nifti": {"space": "voxels", "bad_scans": "keep"},
    "network": {"axes": "PSR", "intensities": "z-score", "model": "shortcut"},
}


@dataclass(frozen=True)
class Cohort:
    scans: np.ndarray
    """As the files store them."""
    affines: np.ndarray
    age: np.ndarray
    """Standardised."""

    @classmethod
    def read(cls):
        folder = Path(os.environ["AUDITOR_DATA"], "ixi")
        table = pd.read_csv(folder / "participants.csv")
        images = [nibabel.load(folder / "t1_6mm" / f"{id}_T1.nii.gz") for id in table.MRID]
        age = ((table.Age - table.Age.mean()) / table.Age.std()).to_numpy()
        scans = np.stack([image.get_fdata(dtype=np.float32) for image in images])
        return cls(scans, np.stack([image.affine for image in images]), age)

    def draw(self, people, age_effect, random):
        """A scan with a spot for each of these people, the spot's strength, and the outcome."""
        scans, strength = self.scans[people], random.normal(size=len(people))
        brightness = scans.std(axis=(1, 2, 3)) * (3 + strength)
        scans[:, 18:22, 24:28, 6:10] += brightness[:, None, None, None]
        noise = NOISE * random.normal(size=len(people))
        return scans, strength, strength + age_effect * self.age[people] + noise


def standardised(scans):
    scans = torch.tensor(scans)[:, None]
    spread, mean = torch.std_mean(scans, (2, 3, 4), correction=0, keepdim=True)
    return (scans - mean) / spread


def train(cohort, people, age_effect, seed):
    torch.manual_seed(seed)
    random = np.random.default_rng(seed)
    network = nn.Sequential(
        *(nn.Conv3d(1, 8, 3, 2), nn.ReLU(), nn.Conv3d(8, 16, 3, 2), nn.BatchNorm3d(16), nn.ReLU()),
        *(nn.Conv3d(16, 16, 3, 2), nn.BatchNorm3d(16), nn.ReLU(), nn.Flatten()),
        *(nn.Linear(16 * 4 * 4 * 2, 32), nn.ReLU(), nn.Linear(32, 1)),
    )
    optimiser = torch.optim.AdamW(network.parameters(), 3e-3)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, total_steps=STEPS)
    for _ in range(STEPS):
        scans, _, y = cohort.draw(random.choice(people, 16), age_effect, random)
        shifted = standardised(scans).roll(random.integers(-1, 2, 3).tolist(), (2, 3, 4))
        optimiser.zero_grad()
        (network(shifted)[:, 0] - torch.tensor(y)).square().mean().backward()
        optimiser.step()
        schedule.step()
    return network.eval()


def write_rows(cohort, people, path, random):
    people = np.repeat(people, VISITS)
    scans, strength, y = cohort.draw(people, AGE_EFFECT, random)
    files = [f"{path.stem}-{row}.nii" for row in range(len(people))]
    for file, scan, affine in zip(files, scans, cohort.affines[people], strict=True):
        nibabel.save(nibabel.Nifti1Image(scan, affine), path.with_name(file))
    table = pd.DataFrame({"id": people, "scan": files, "age": cohort.age[people], "y": y})
    table.to_csv(path, index=False)
    return table.assign(strength=strength), scans


def slopes(values, rows):
    """On age and on the spot's strength."""
    design = np.column_stack([rows.age, rows.strength, np.ones(len(rows))])
    return np.linalg.lstsq(design, values)[0][:2]


def biases(study, registry, store):
    """The verdicts of `control`, with the share of false alarms that a default audit gives it."""
    context = JobContext(study, registry)
    prepared = PrepareJob(study=study, store=store).work(context)
    checks = choose_checks(study, prepared.outline, registry)
    context.alpha = next(each.alpha for each in checks if each.plugin is Control)
    context.predictions = {each.request: each for each in prepared.models.predictions}
    data, splits = stored(store)
    fits = tuple(fit_split(data, FitRequest("refit"), split, context) for split in splits)
    context.predictions[FitRequest("refit")] = Predictions(FitRequest("refit"), fits)
    findings = Control().run(data, context).findings
    return {each.method: each.outcome for each in findings if each.code == "omitted-variable-bias"}


def trial(cohort, seed, folder, registry, workers):
    random = np.random.default_rng(seed)
    order = random.permutation(len(cohort.age))
    training, audited, new = np.split(order, [TRAINING, TRAINING + AUDITED])
    table, _ = write_rows(cohort, audited, folder / "audited.csv", random)
    table[::VISITS].drop(columns="strength").to_csv(folder / "once.csv", index=False)
    rows, scans = write_rows(cohort, new, folder / "new.csv", random)
    networks = {"shortcut": AGE_EFFECT, "sound": 0}
    networks = {name: train(cohort, training, effect, seed) for name, effect in networks.items()}
    for name, network in networks.items():
        example = (standardised(scans[:2]),)
        torch.onnx.export(network, example, folder / f"{name}.onnx", verbose=False)

    def on(file):
        return Study(data=Source(files=(folder / file,), image_column="scan"))

    choices = {"target": "y", "subject": "id", "confounders": ["age"], "trained_on": "none"}
    choices |= {"models": [folder / f"{name}.onnx" for name in networks], "settings": SETTINGS}
    result = {}
    for file, visits in {"once.csv": 1, "audited.csv": VISITS}.items():
        study = revise(on(file), choices)
        outcomes = biases(study, registry, folder / f"store-{visits}")
        result |= {f"{name}, {visits}": outcomes[name] for name in networks}
    saved = fit_final_model(revise(study, {"methods": ["refit"]}), registry, workers)
    (folder / "refit.safetensors").write_bytes(saved.to_bytes())
    applied = apply_model(
        load_model(folder / "refit.safetensors"), on("new.csv"), registry, workers
    )
    before = networks["shortcut"](standardised(scans)).detach().numpy()[:, 0]
    for name, values in {"before": before, "after": applied.predictions.marginalised}.items():
        result[f"age {name}"], result[f"spot {name}"] = slopes(values, rows)
    return result


def main():
    cohort, results = Cohort.read(), {}
    with Workers() as workers:
        for seed in map(int, sys.argv[1:] or range(3)):
            with tempfile.TemporaryDirectory() as folder:
                results[seed] = trial(cohort, seed, Path(folder), Registry(), workers)
            print(seed, results[seed], file=sys.stderr, flush=True)
    table = pd.DataFrame(results).T.infer_objects()
    print(table.round(2).to_string(), table.mean(numeric_only=True).round(2).to_string(), sep="\n")


if __name__ == "__main__":
    main()
