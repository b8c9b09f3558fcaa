"""The built-in examples, each a ready study."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.resources import files

import numpy as np
import pandas as pd

from auditor.api import InputError, Roles, Source, format_names
from auditor.engine.files import write_atomically
from auditor.engine.running.caches import cache_folder
from auditor.engine.study import Study
from auditor.tools.example_causal import causal_features_example
from auditor.tools.example_scans import write_cohort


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


def _causal_features() -> Study:
    frame, roles = causal_features_example()
    paper = "A Shift in Perspective on Causality in Domain Generalization"
    credit = f'Generated from the example in "{paper}".'
    return Study(credit=credit, data=_written(frame, "causal-features.csv"), roles=roles)


def _scans() -> Study:
    table = write_cohort(cache_folder("examples") / "cohort")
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
}


def example_study(name: str) -> Study:
    if name not in EXAMPLES:
        raise InputError(f'There is no example "{name}". Choose from {format_names(EXAMPLES)}.')
    return EXAMPLES[name].study()
