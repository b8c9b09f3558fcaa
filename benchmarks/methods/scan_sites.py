"""A second site is added to the IXI scans, as a gain, a smooth bias field and noise.

`answer`: a diagnosis follows the site and nothing else. A default audit should say that the skill
is the site's, whether the site is tagged as the confounder or as the environment.
`recovery`: the target is age, and in training the older half is mostly at the second site. Every
test subject is scored at both sites. The loss is from a training set whose sites are coin flips.
`maps`: a coin flip as the confounder, and a confounder that is planted in a ball.
AUDITOR_DATA names the folder of public data.
"""

import argparse
import os
import tempfile
from dataclasses import replace
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd

import auditor
from auditor.api import Dataset, FitRequest, Floats, Ints, Roles, Source, Split, assign_folds
from auditor.engine.models.fitting import fit_split
from auditor.testing import make_context, run_check
from auditor_plugins.checks.maps import Maps
from benchmarks.methods.refit_resampling import load

GAIN, FIELD, NOISE = 1.3, 0.15, 0.05
"""The field is the standard deviation of its log, and the noise a share of the head's mean."""
REMEDIES = ("refit", "refit, population=training", "combat")


def write_cohort(table: pd.DataFrame, ixi: Path, folder: Path, seed: int) -> Path:
    """A scan for each row, with the second site's traits where `site` is "B"."""
    random = np.random.default_rng(seed)
    slopes, bends = random.normal(size=(2, 3))
    files = []
    for number, (id, site) in enumerate(zip(table["MRID"], table["site"], strict=True)):
        image = nibabel.load(next((ixi / "t1_6mm").glob(f"{id}*")))
        values = image.get_fdata(dtype=np.float32)
        if site == "B":
            head = values > values.mean()
            place = 2 * np.moveaxis(np.indices(values.shape), 0, -1) / values.shape - 1
            field = place @ slopes + place**2 @ bends
            field = FIELD * (field - field[head].mean()) / field[head].std()
            noise = random.normal(0, NOISE * values[head].mean(), values.shape)
            values = np.abs(GAIN * (values * np.exp(field) + noise)).astype(np.float32)
        files.append(f"{number}.nii")
        nibabel.Nifti1Image(values, image.affine).to_filename(folder / files[-1])
    table.assign(file=files).to_csv(folder / "table.csv", index=False)
    return folder / "table.csv"


def answer(people: pd.DataFrame, ixi: Path, folder: Path, seed: int, agreement: float) -> None:
    random = np.random.default_rng(seed)
    second = random.random(len(people)) < 0.5
    ill = second ^ (random.random(len(people)) > agreement)
    table = people[["MRID"]].assign(site=np.where(second, "B", "A"), diagnosis=ill.astype(int))
    path = write_cohort(table, ixi, folder, seed)
    for role in ("confounders", "environment"):
        report = auditor.audit(path, target="diagnosis", image_column="file", **{role: "site"})
        (found,) = (each for each in report.answers if each.question == "confounding")
        print(f"seed {seed}, {role}: {found.outcome} ({found.method}). {found.message}", flush=True)


def recovery(
    people: pd.DataFrame, ixi: Path, folder: Path, seed: int, agreement: float
) -> dict[str, float]:
    table = pd.concat([people.assign(site=site) for site in "AB"])
    source = Source(files=(write_cohort(table, ixi, folder, seed),), image_column="file")
    roles = Roles(target="Age", subject="MRID", environment="site", confounders=("site",))
    data, random = load(source, roles), np.random.default_rng(seed)
    coin, slip = random.random((2, data.unit.max() + 1))[:, data.unit]
    sites = {
        "balanced": coin < 0.5,
        "confounded": (data.y > np.median(data.y)) ^ (slip > agreement),
    }
    fold = assign_folds(data.unit, 5, seed)

    def scores(design: str, request: FitRequest, *outputs: str) -> list[float]:
        own, errors = data.environment == sites[design], np.zeros(len(outputs))
        for number in range(5):
            train, test = np.flatnonzero(own & (fold != number)), np.flatnonzero(fold == number)
            fit = fit_split(data, request, Split("ood", (), train, test), make_context(seed=seed))
            given = fit.outputs
            given["average"] = given["prediction"] - given.get("confounder_effect", 0)
            errors += [np.sum((given[name] - data.y[test]) ** 2) for name in outputs]
        return list(1 - errors / len(data) / data.y.var())

    found = scores("balanced", FitRequest("uncontrolled"), "prediction")
    outputs = "uncontrolled_prediction", "marginalised", "average"
    found += scores("confounded", FitRequest("refit"), *outputs)
    found += scores("confounded", FitRequest("uncontrolled", transforms=("combat",)), "prediction")
    return dict(zip(("balanced", "confounded", *REMEDIES), found, strict=True))


def maps(data: Dataset, folder: Path, seed: int) -> dict[str, float]:
    random, scans = np.random.default_rng(seed), data.arrays.read()
    z = (random.random(len(data)) < 0.5).astype(float)
    data = replace(data, z=pd.DataFrame({"z": z}))

    def made(rows: Dataset, rate: float = 0.05) -> dict[str, Floats]:
        check = Maps(Maps.settings_model()(false_discovery_rate=rate))
        section = run_check(check, rows, ("refit", "uncontrolled"), seed=seed)
        return {each.name: each.values for each in section.maps}

    flip = made(data)
    norm = np.linalg.norm(flip["uncontrolled"])
    # A ball inside the head brightens with z by twice its spread, and z adds to the target.
    mean = scans.mean(axis=0)
    inside: Ints = np.argwhere(mean > np.quantile(mean, 0.85))
    centre = inside[random.integers(len(inside))]
    ball = np.linalg.norm(np.indices(mean.shape).T - centre, axis=-1).T <= 3
    scans += 2 * scans.std(axis=0)[ball].mean() * np.multiply.outer(z, ball).astype(np.float32)
    np.save(folder / "planted.npy", scans)
    arrays = replace(data.arrays, path=folder / "planted.npy", index=np.arange(len(data)))
    removed = made(replace(data, arrays=arrays, y=data.y + 1.5 * data.y.std() * z))["removed"]
    return {
        "coin flip: removed": np.linalg.norm(flip["removed"]) / norm,
        "coin flip: plain difference": np.linalg.norm(flip["uncontrolled"] - flip["refit"]) / norm,
        "planted: peak in the ball": float(ball.flat[np.abs(removed).argmax()]),
        "planted: squared norm in it": np.sum(removed[ball] ** 2) / np.sum(removed**2),
        "planted: share of it kept": np.mean(removed[ball] != 0),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["answer", "recovery", "maps"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--agreement", type=float, default=0.9)
    options = parser.parse_args()
    ixi = Path(os.environ["AUDITOR_DATA"], "ixi")
    people, runs = pd.read_csv(ixi / "participants.csv"), []
    if options.study == "maps":
        source = Source(files=(ixi / "participants.csv",), images=ixi / "t1_6mm")
        data = load(source, Roles(target="Age", subject="MRID"))
    for seed in options.seeds:
        with tempfile.TemporaryDirectory() as name:
            if options.study == "maps":
                runs.append(maps(data, Path(name), seed))
            elif options.study == "recovery":
                runs.append(recovery(people, ixi, Path(name), seed, options.agreement))
            else:
                answer(people, ixi, Path(name), seed, options.agreement)
    if runs:
        table = pd.DataFrame(runs, index=options.seeds)
        print(pd.concat([table, table.agg(["mean"])]).round(3).to_string())
    if options.study == "recovery":
        lost = table["balanced"] - table["confounded"]
        for remedy in REMEDIES:
            won = table[remedy] - table["confounded"]
            share = won.mean() / lost.mean()
            print(
                f"{remedy} wins back {share:.0%} ± {(won - share * lost).sem() / lost.mean():.0%}"
            )


if __name__ == "__main__":
    main()
