"""The factors that the study crosses. An audit's number decides its level of each."""

from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from benchmarks.audit.verdicts.covariates import SOURCES

Level = TypeVar("Level")

AUDITS = 1140
# Few of the crossed designs can rule out every harm to transfer. Later audits are favourable.
_CROSSED = 1020
_NOTHING_PLANTED = 1 / 3
# Each level has its weight in the draw. Large tables are common, since only they can give a Clear.
ROWS = {400: 10, 1000: 14, 3000: 20, 8000: 24, 20_000: 32}
TASKS = {"binary": 58, "continuous": 18, "count": 8, "ordinal": 8, "multiclass": 8}
RATES = {0.01: 3, 0.03: 3, 0.1: 4, 0.25: 4, 0.5: 5}
SITES = {2: 8, 3: 5, 5: 4, 10: 3}
FORMS = {
    "binary": {"probability": 5, "percent": 2, "logit": 2, "score": 3, "class": 4, "trained": 3},
    "multiclass": {"probability": 4, "percent": 1, "logit": 1, "trained": 1},
    "number": {"value": 5, "trained": 1},
}
SHIFTS = {
    "none": 9,
    "intercept": 3,
    "base rate": 2,
    "slope": 3,
    "noise": 3,
    "shifted score": 3,
    "covariates": 1,
}
HARMLESS = {"none": 6, "unrelated": 2, "in an unused input": 2}
CONFOUNDINGS = HARMLESS | {"none": 16, "ignored": 2, "taken up": 3, "used": 3, "skill": 3}
FAULTS = {"none": 14, "miscalibrated": 3, "useless": 2, "near copy": 1}
_FEWEST_EVENTS = 20
# Boosting and the refit are slow, so they get few tables, and small ones.
_MOST_ROWS_FOR_SLOW_METHODS = 3000


@dataclass(frozen=True)
class Design:
    """Whatever differs between sites differs at B, which is among any that are held out."""

    source: str
    task: str
    rate: float | None
    """Of the positive class, or the last of three."""
    rows: int
    sites: int
    equal_sites: bool
    held_out: int
    form: str
    """What the user's model gives, or "trained" if there is none."""
    methods: tuple[str, ...]
    """Those to train. With none and no model, the audit chooses."""
    shift: str
    confounding: str
    fault: str

    @property
    def nothing_planted(self) -> bool:
        return self.shift == self.fault == "none" and self.confounding in HARMLESS


def design_of(number: int) -> Design:
    rng = np.random.default_rng([number, 0])
    nothing = rng.random() < _NOTHING_PLANTED
    while True:
        design = _draw(rng, nothing)
        if number >= _CROSSED:
            design = _favourable(design)
        if design.nothing_planted == nothing and _is_possible(design):
            return design


def _draw(rng: np.random.Generator, nothing: bool) -> Design:
    def pick(weights: dict[Level, int]) -> Level:
        chances = np.array(list(weights.values()))
        return list(weights)[rng.choice(len(weights), p=chances / chances.sum())]

    task, rows, sites = pick(TASKS), pick(ROWS), pick(SITES)
    form = pick(FORMS.get(task, FORMS["number"]))
    confounding = pick(HARMLESS if nothing else CONFOUNDINGS)
    boosted = rows <= _MOST_ROWS_FOR_SLOW_METHODS and confounding == "none" and rng.random() < 0.4
    return Design(
        source=pick(dict.fromkeys(SOURCES, 1)),
        task=task,
        rate=pick(RATES) if task in FORMS else None,
        rows=rows,
        sites=sites,
        equal_sites=bool(rng.random() < 0.5),
        held_out=pick({0: 4, 1: 4, 2: 2 if sites > 2 else 0}),
        form=form,
        methods=("linear",) if form == "trained" and not boosted else (),
        shift="none" if nothing else pick(SHIFTS),
        confounding=confounding,
        fault="none" if nothing else pick(FAULTS),
    )


def _favourable(design: Design) -> Design:
    """Two large sites and a common outcome, with nothing planted but the shift."""
    return replace(
        design,
        rate=design.rate and max(design.rate, 0.25),
        rows=max(ROWS),
        sites=2,
        equal_sites=True,
        held_out=min(design.held_out, 1),
        methods=("linear",) if design.form == "trained" else (),
        confounding="none",
        fault="none",
    )


def _is_possible(design: Design) -> bool:
    """Whether what is planted means something for this task and model, and can be afforded."""
    shift, confounding, fault = design.shift, design.confounding, design.fault
    if design.rate is None and shift == "base rate":
        return False
    if design.rate is not None and design.rate * design.rows < _FEWEST_EVENTS:
        return False
    if fault == "useless":
        # A model with no skill has none to lose, or to owe to a confounder.
        if shift in ("slope", "noise", "shifted score") or confounding not in HARMLESS:
            return False
    elif design.form in ("score", "class") and fault == "miscalibrated":
        return False
    if design.form == "class" and confounding == "ignored":
        return False
    if design.form != "trained":
        return True
    if fault == "near copy":
        # A method would learn the copy, and so be untouched by anything else that is planted.
        return shift == confounding == "none"
    affordable = confounding == "none" or design.rows < _MOST_ROWS_FOR_SLOW_METHODS
    needs_a_model = shift == "shifted score" or confounding == "used" or fault == "miscalibrated"
    return affordable and not needs_a_model
