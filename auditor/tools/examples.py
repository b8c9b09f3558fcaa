"""The built-in examples, each a ready study."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd

from auditor.api import InputError, Roles, Source, format_names
from auditor.engine.files import write_atomically
from auditor.engine.running.caches import cache_folder
from auditor.engine.study import Study
from auditor.tools import made_up_patients

# Of the example of causal features.
_STRENGTHS = {"training A": 1, "training B": 1, "unchanged": 1, "reversed": -1}
_CAUSAL_EFFECT = 1.0
_OTHER_EFFECTS = (0.8, 0.5, 0.3)
# Of the example of scans.
_SHAPE = (24, 28, 24)
_VOXEL_MM = 6.0
# Of the examples of sepsis.
_OWN_RISK = Roles(target="died", environment="hospital", predictions=("risk",), trained_on="none")


@dataclass(frozen=True)
class Example:
    title: str
    description: str
    study: Callable[[], Study]
    """Writes the data first, if it is generated."""


def _heart() -> Study:
    # Copied out, so that a study saved from it does not point into an installation that may go.
    path = cache_folder("examples") / "heart.csv"
    write_atomically(path, (files("auditor_resources") / "examples" / path.name).read_bytes())
    return Study(
        credit=(
            "Heart Disease, by Andras Janosi, William Steinbrunn, Matthias Pfisterer and Robert "
            "Detrano (1989). UCI Machine Learning Repository, doi:10.24432/C52P4X, CC BY 4.0."
        ),
        data=Source(files=(path,)),
        roles=Roles(target="num", positive=("1", "2", "3", "4"), environment="hospital"),
    )


def _hidden_confounder() -> Study:
    """U ~ N(μₑ, 1) is hidden. Noise is added to X = 0.3U, Y = X − 2U and each proxy, 0.1U."""
    rng = np.random.default_rng(0)
    means = np.repeat([-2, 2, 0, 4], 2000)
    u = rng.normal(means)
    x = rng.normal(0.3 * u)
    frame = pd.DataFrame(
        {"site": np.repeat(["A", "B", "C", "D"], 2000), "x": x}
        | {f"proxy_{number}": rng.normal(0.1 * u) for number in range(1, 6)}
        | {"y": rng.normal(x - 2 * u)}
    )
    return Study(
        credit='Generated from the linear model of "When Shift Happens - Confounding Is to Blame".',
        data=_written(frame, "hidden-confounder.csv"),
        roles=Roles(target="y", environment="site", holdout=("C", "D")),
    )


def causal_features_example(rows: int = 2000, seed: int = 0) -> tuple[pd.DataFrame, Roles]:
    """y = ax + s·bᵀr + N(0, 1), with `rows` at each site. One held-out site has s = −1."""
    rng = np.random.default_rng(seed)
    strength = np.repeat(list(_STRENGTHS.values()), rows)
    x = rng.normal(size=len(strength))
    r = rng.normal(size=(len(strength), len(_OTHER_EFFECTS)))
    frame = pd.DataFrame(
        {"site": np.repeat(list(_STRENGTHS), rows), "x": x}
        | {f"r{number}": values for number, values in enumerate(r.T, start=1)}
        | {"y": rng.normal(_CAUSAL_EFFECT * x + strength * (r @ _OTHER_EFFECTS))}
    )
    roles = Roles(target="y", environment="site", holdout=("unchanged", "reversed"), causal=("x",))
    return frame.round(4), roles


def _causal_features() -> Study:
    frame, roles = causal_features_example()
    paper = "A Shift in Perspective on Causality in Domain Generalization"
    credit = f'Generated from the example in "{paper}".'
    return Study(credit=credit, data=_written(frame, "causal-features.csv"), roles=roles)


def _scans() -> Study:
    table = _write_cohort(cache_folder("examples") / "cohort")
    return Study(
        credit="Generated scans of no real person.",
        data=Source(files=(table,), images=table.with_name("scans")),
        roles=Roles(
            target="symptoms",
            environment="site",
            holdout=("West",),
            subject="participant_id",
            confounders=("age",),
        ),
    )


def _write_cohort(folder: Path, people: int = 900) -> Path:
    """Scans in `folder`/scans, and the participants table, whose path is returned.

    Age darkens the middle of the head. It also raises the symptom score by itself, except at West,
    whose score is adjusted for age. The disease darkens a patch on the left, and is the only thing
    in the scan that affects the score.
    """
    import nibabel

    table = folder / "participants.tsv"
    scans = folder / "scans"
    scans.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    site = rng.choice(["North", "South", "West"], people)
    age = rng.normal(np.select([site == "North", site == "South"], [55, 67], 61), 11).round()
    aged = (age - 61) / 12
    disease = 0.3 * aged + rng.normal(size=people)
    ventricles = aged + 0.8 * rng.normal(size=people)
    ids = [f"sub-{number + 1:03}" for number in range(people)]
    symptoms = rng.normal(20 + 3 * disease + 4 * aged * (site != "West"), 2.5).round(1)
    rows = pd.DataFrame({"participant_id": ids, "site": site, "age": age, "symptoms": symptoms})
    content = rows.to_csv(sep="\t", index=False).encode()
    if table.exists() and table.read_bytes() == content:
        return table

    x, y, z = np.meshgrid(*(np.linspace(-1, 1, side) for side in _SHAPE), indexing="ij")
    head = 1 / (1 + np.exp(25 * (np.sqrt(x**2 + y**2 + z**2) - 0.88)))
    middle = np.exp(-(x**2 / 0.04 + y**2 / 0.14 + (z - 0.1) ** 2 / 0.04))
    patch = np.exp(-((x + 0.5) ** 2 + (y + 0.1) ** 2 + (z + 0.25) ** 2) / 0.035)
    affine = np.diag([_VOXEL_MM] * 3 + [1.0])
    affine[:3, 3] = -_VOXEL_MM * (np.array(_SHAPE) - 1) / 2
    for id, wide, ill in zip(ids, ventricles, disease, strict=True):
        tissue = 180 - (70 + 18 * wide) * middle - (30 + 15 * ill) * patch
        scan = (head * (tissue + rng.normal(0, 4, _SHAPE))).clip(0, 255).astype(np.uint8)
        nibabel.save(nibabel.Nifti1Image(scan, affine), scans / f"{id}_T1w.nii.gz")

    write_atomically(table, content)
    return table


def _made_up(frame: pd.DataFrame, name: str, roles: Roles, *methods: str) -> Study:
    credit = f"Made-up data of no real person. {EXAMPLES[name].description}"
    return Study(credit=credit, data=_written(frame, f"{name}.csv"), roles=roles, methods=methods)


def _new_sites() -> Study:
    roles = _OWN_RISK.model_copy(update={"threshold": (0.2,)})
    return _made_up(made_up_patients.sepsis_at_new_sites(), "new-sites", roles)


def _shortcut() -> Study:
    roles = Roles(target="dementia", predictions=("risk",), confounders=("age",), trained_on="none")
    return _made_up(made_up_patients.dementia_with_a_shortcut(), "shortcut", roles)


def _travelling() -> Study:
    roles = Roles(target="days_in_hospital", environment="hospital", holdout=("Hazel", "Maple"))
    frame = made_up_patients.stays_with_a_drifting_assay()
    return _made_up(frame, "travelling", roles, "linear", "xgboost", "anchor")


def _no_outcomes() -> Study:
    return _made_up(made_up_patients.sepsis_with_a_new_clinic(), "no-outcomes", _OWN_RISK)


def _written(frame: pd.DataFrame, name: str) -> Source:
    path = cache_folder("examples") / name
    write_atomically(path, frame.round(4).to_csv(index=False).encode())
    return Source(files=(path,))


EXAMPLES = {
    "heart": Example(
        "Heart disease at four hospitals",
        "920 real patients from Cleveland, Budapest, Switzerland and Long Beach.",
        _heart,
    ),
    "hidden-confounder": Example(
        "A hidden confounder",
        "8,000 generated rows, in which an unrecorded cause differs between four sites.",
        _hidden_confounder,
    ),
    "causal-features": Example(
        "Causal and non-causal features",
        "8,000 generated rows, in which three columns reverse their effect at one site.",
        _causal_features,
    ),
    "scans": Example(
        "Brain scans confounded by age",
        "900 generated scans from three sites. Age shows in them, and also affects the outcome.",
        _scans,
    ),
    "new-sites": Example(
        "A risk score at eight hospitals",
        "A risk score for sepsis at eight hospitals, which was made to fail at two of them.",
        _new_sites,
    ),
    "shortcut": Example(
        "A risk score that leans on age",
        "A risk score for dementia, which was made to draw on signs of age.",
        _shortcut,
    ),
    "travelling": Example(
        "Three methods at two new hospitals",
        "An assay helps to predict a stay, but each laboratory calibrates it differently.",
        _travelling,
    ),
    "no-outcomes": Example(
        "A new clinic with no outcomes yet",
        "A risk score for sepsis at four hospitals, and at a new clinic with milder cases.",
        _no_outcomes,
    ),
}


def example_study(name: str) -> Study:
    if name not in EXAMPLES:
        raise InputError(f'There is no example "{name}". Choose from {format_names(EXAMPLES)}.')
    return EXAMPLES[name].study()
