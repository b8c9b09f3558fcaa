"""A user's own network on scans: judged, refitted, saved and applied.

    python -m benchmarks.methods.own_network [SEEDS] [--generated PEOPLE [--binary]]

Each IXI scan gets a bright spot of random strength. The outcome is that strength, plus an effect of
age, plus noise. One network learns where age has that effect, and so takes a shortcut through the
signs of age. The other learns where age has none. Both are judged on other people, with
one scan each and then with three, which differ only in their spots and outcomes.

`--generated` does the same with any number of small generated heads, whose ventricle grows with
age. They have one scan each, and the audit is given no setting about them.
"""

import argparse
import os
import sys
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import torch
from scipy.special import expit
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
NETWORKS = {"shortcut": 1, "sound": 0}
"""How much of age's effect there is where each one learns."""
HEAD, GENERATED_TRAINING, GENERATED_NEW = (16, 20, 16), 2000, 200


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

    def loss():
        scans, _, y = cohort.draw(random.choice(people, 16), age_effect, random)
        shifted = standardised(scans).roll(random.integers(-1, 2, 3).tolist(), (2, 3, 4))
        return (network(shifted)[:, 0] - torch.tensor(y)).square().mean()

    return minimise(network, loss)


def minimise(network, loss):
    optimiser = torch.optim.AdamW(network.parameters(), 3e-3)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, total_steps=STEPS)
    for _ in range(STEPS):
        optimiser.zero_grad()
        loss().backward()
        optimiser.step()
        schedule.step()
    return network.eval()


def generate(people, age_effect, binary, random):
    """Heads (people, 1, *HEAD), and their rows. The ventricle shows 80% of the variance of age."""
    age, strength = random.uniform(-1.73, 1.73, people), random.normal(size=people)
    ventricle = 0.3 + 0.05 * (age + 0.5 * random.normal(size=people))
    x, y, z = np.meshgrid(*(np.linspace(-1, 1, side) for side in HEAD), indexing="ij")
    radius = np.sqrt(x**2 + y**2 + z**2)
    spot = np.exp(-((x - 0.45) ** 2 + (y - 0.3) ** 2 + z**2) / 0.05)
    tissue = 1 - 0.7 * expit(20 * np.subtract.outer(ventricle, radius))
    heads = expit(25 * (0.9 - radius)) * (tissue + np.multiply.outer(0.15 * strength, spot))
    heads = np.abs(heads + 0.03 * random.normal(size=heads.shape))
    effect = strength + age_effect * age
    if binary:
        outcome = (random.random(people) < expit(1.5 * effect)).astype(int)
    else:
        outcome = effect + NOISE * random.normal(size=people)
    rows = pd.DataFrame({"id": range(people), "age": age, "y": outcome, "strength": strength})
    return torch.tensor(heads, dtype=torch.float32)[:, None], rows


def train_on_generated(age_effect, binary, random):
    heads, rows = generate(GENERATED_TRAINING, age_effect, binary, random)
    y = torch.tensor(rows.y.to_numpy(np.float32))
    network = nn.Sequential(
        *(nn.Conv3d(1, 8, 3, 2), nn.BatchNorm3d(8), nn.ReLU()),
        *(nn.Conv3d(8, 8, 3, 2), nn.BatchNorm3d(8), nn.ReLU(), nn.Flatten()),
        *(nn.Linear(8 * 3 * 4 * 3, 16), nn.ReLU(), nn.Linear(16, 1)),
    )
    error = nn.BCEWithLogitsLoss() if binary else nn.MSELoss()

    def loss():
        batch = random.integers(0, len(y), 32)
        return error(network(heads[batch])[:, 0], y[batch])

    return minimise(network, loss)


def write_generated(people, binary, path, random):
    heads, rows = generate(people, 1, binary, random)
    rows["scan"] = [f"{path.stem}-{row}.nii" for row in range(people)]
    for file, head in zip(rows.scan, heads[:, 0].numpy(), strict=True):
        nibabel.save(nibabel.Nifti1Image(head, np.diag([9, 9, 9, 1.0])), path.with_name(file))
    rows.drop(columns="strength").to_csv(path, index=False)
    return rows, heads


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


def on(path):
    return Study(data=Source(files=(path,), image_column="scan"))


def export(networks, example, folder, settings):
    """The choices that audit these networks."""
    for name, network in networks.items():
        torch.onnx.export(network, (example,), folder / f"{name}.onnx", verbose=False)
    choices = {"target": "y", "subject": "id", "confounders": ["age"], "trained_on": "none"}
    models = [folder / f"{name}.onnx" for name in networks]
    return choices | {"models": models, "settings": settings}


def mended(study, rows, before, folder, registry, workers):
    """The slopes of the shortcut's scores `before`, and of its saved refit, on the new `rows`."""
    saved = fit_final_model(revise(study, {"methods": ["refit"]}), registry, workers)
    path = folder / "refit.safetensors"
    path.write_bytes(saved.to_bytes())
    applied = apply_model(load_model(path), on(folder / "new.csv"), registry, workers).predictions
    # A binary network gives logits, so the refit is compared on that scale.
    after = applied.input_effect if rows.y.nunique() == 2 else applied.marginalised
    result = {}
    for name, values in {"before": before.detach().numpy()[:, 0], "after": after}.items():
        result[f"age {name}"], result[f"spot {name}"] = slopes(values, rows)
    return result


def trial(cohort, seed, folder, registry, workers):
    random = np.random.default_rng(seed)
    order = random.permutation(len(cohort.age))
    training, audited, new = np.split(order, [TRAINING, TRAINING + AUDITED])
    table, _ = write_rows(cohort, audited, folder / "audited.csv", random)
    table[::VISITS].drop(columns="strength").to_csv(folder / "once.csv", index=False)
    rows, scans = write_rows(cohort, new, folder / "new.csv", random)
    networks = {
        name: train(cohort, training, share * AGE_EFFECT, seed) for name, share in NETWORKS.items()
    }
    choices = export(networks, standardised(scans[:2]), folder, SETTINGS)
    result = {}
    for file, visits in {"once.csv": 1, "audited.csv": VISITS}.items():
        study = revise(on(folder / file), choices)
        outcomes = biases(study, registry, folder / f"store-{visits}")
        result |= {f"{name}, {visits}": outcomes[name] for name in networks}
    before = networks["shortcut"](standardised(scans))
    return result | mended(study, rows, before, folder, registry, workers)


def generated_trial(people, binary, seed, folder, registry, workers):
    torch.manual_seed(seed)
    random = np.random.default_rng(seed)
    networks = {name: train_on_generated(share, binary, random) for name, share in NETWORKS.items()}
    rows, heads = write_generated(GENERATED_NEW, binary, folder / "new.csv", random)
    write_generated(people, binary, folder / "audited.csv", random)
    choices = export(networks, heads[:1], folder, {"network": {"model": "shortcut"}})
    study = revise(on(folder / "audited.csv"), choices)
    outcomes = biases(study, registry, folder / "store")
    result = {name: outcomes[name] for name in (*networks, "refit")}
    return result | mended(study, rows, networks["shortcut"](heads), folder, registry, workers)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=int, nargs="*", default=[0, 1, 2])
    parser.add_argument("--generated", type=int, metavar="PEOPLE", help="Audit so many heads.")
    parser.add_argument("--binary", action="store_true", help="Give them a binary outcome.")
    options, results = parser.parse_args(), {}
    if options.generated:
        run = partial(generated_trial, options.generated, options.binary)
    else:
        run = partial(trial, Cohort.read())
    with Workers() as workers:
        for seed in options.seeds:
            with tempfile.TemporaryDirectory() as folder:
                results[seed] = run(seed, Path(folder), Registry(), workers)
            print(seed, results[seed], file=sys.stderr, flush=True)
    table = pd.DataFrame(results).T.infer_objects()
    print(table.round(2).to_string(), table.mean(numeric_only=True).round(2).to_string(), sep="\n")


if __name__ == "__main__":
    main()
