"""A user's own network on the IXI scans, through the command line: judged, refitted and applied.

    python -m benchmarks.methods.own_network [SEEDS]

Each scan gets a bright spot of random strength. The outcome is that strength, plus an effect of
age, plus noise. One network learns where age has that effect, and so takes a shortcut through the
signs of age. The other learns where age has none. Both are audited on other people.
"""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import torch
from torch import nn

TRAINING, AUDITED = 75, 81
"""People. The other 25 are new to the saved model."""
AGE_EFFECT, NOISE, VISITS, STEPS = 1.5, 0.5, 3, 300
# As the training code below reads the files.
PREPARATION = ("nifti.space=voxels", "network.axes=PSR", "network.intensities=z-score")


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
        *(nn.Conv3d(1, 8, 3, 2), nn.SiLU(), nn.Conv3d(8, 16, 3, 2), nn.SiLU()),
        *(nn.Conv3d(16, 16, 3, 2), nn.SiLU(), nn.Flatten()),
        *(nn.Linear(16 * 4 * 4 * 2, 32), nn.SiLU(), nn.Linear(32, 1)),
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


def auditor(folder, *arguments):
    command = [sys.executable, "-m", "auditor", *arguments, "--image-column", "scan"]
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)


def slopes(values, rows):
    """On age and on the spot's strength."""
    design = np.column_stack([rows.age, rows.strength, np.ones(len(rows))])
    return np.linalg.lstsq(design, values)[0][:2]


def study(cohort, seed, folder):
    random = np.random.default_rng(seed)
    order = random.permutation(len(cohort.age))
    training, audited, new = np.split(order, [TRAINING, TRAINING + AUDITED])
    write_rows(cohort, audited, folder / "audited.csv", random)
    rows, scans = write_rows(cohort, new, folder / "new.csv", random)
    networks = {"shortcut": AGE_EFFECT, "sound": 0}
    networks = {name: train(cohort, training, effect, seed) for name, effect in networks.items()}
    for name, network in networks.items():
        example = (standardised(scans[:2]),)
        torch.onnx.export(network, example, folder / f"{name}.onnx", verbose=False)
    auditor(
        folder,
        *("run", "audited.csv", "--target", "y", "--subject", "id", "--confounder", "age"),
        *("--model", "shortcut.onnx", "--model", "sound.onnx", "--trained-on", "none"),
        *(part for each in (*PREPARATION, "network.model=shortcut") for part in ("--set", each)),
        *("--method", "refit", "--save-model", "refit.safetensors", "--out", "audit.json"),
    )
    auditor(folder, "predict", "refit.safetensors", "new.csv", "--out", "predicted.csv")
    answers = json.loads((folder / "audit.json").read_text(encoding="utf-8"))["answers"]
    result = {a["method"]: a["outcome"] for a in answers if a["question"] == "confounding"}
    before = networks["shortcut"](standardised(scans)).detach().numpy()[:, 0]
    after = pd.read_csv(folder / "predicted.csv").marginalised
    for name, values in {"before": before, "after": after}.items():
        result[f"age {name}"], result[f"spot {name}"] = slopes(values, rows)
    return result


def main():
    cohort, results = Cohort.read(), {}
    for seed in map(int, sys.argv[1:] or range(5)):
        with tempfile.TemporaryDirectory() as folder:
            results[seed] = study(cohort, seed, Path(folder))
    table = pd.DataFrame(results).T.infer_objects()
    print(table.round(2).to_string(), table.mean(numeric_only=True).round(2).to_string(), sep="\n")


if __name__ == "__main__":
    main()
