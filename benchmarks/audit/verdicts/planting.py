"""Plants an outcome, a model and their harms on real covariates, and says what is then true.

    eta = intercept + signal(real inputs) + effect × confounder

The confounder is a real column taken from another row, so it is unrelated to the real inputs. One
generated input, `marker`, may carry it. The marker has no effect of its own.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit, logit

from benchmarks.audit.verdicts import harms
from benchmarks.audit.verdicts.covariates import SOURCES, random_effect, real_rows, standardised
from benchmarks.audit.verdicts.designs import HARMLESS, Design
from benchmarks.audit.verdicts.harms import Population
from benchmarks.audit.verdicts.outcomes import FAMILIES, three_classes

Truth = Literal["harm", "nothing", "between"]

HARM = 2
"""In minima. Each harm is planted just above this."""
_AIM = 2.05
_POPULATION = 40_000
_SITES = "ABCDEFGHIJ"
_CLASSES = ("home", "ward", "intensive")
_MARKER_CORRELATION = {"in an unused input": 0.7, "taken up": 0.7, "skill": 0.97}
# A useless model follows inputs that have no effect, so faintly that it stays about calibrated.
_USELESS_STRENGTH = 0.05
_COVARIATE_TILT = 0.4
_COPY_ERRORS = 0.03
_COPY_CORRELATION = 0.98
# Rows are drawn in this multiple, and then kept by their weight.
_CANDIDATES = 10


@dataclass(frozen=True)
class Draws:
    """Independent rows, before any site or outcome."""

    real: np.ndarray
    donor: np.ndarray
    """The real row that gives the confounder."""
    confounder: np.ndarray
    marker: np.ndarray
    unrecorded: np.ndarray


class Planted:
    """One audit's world. `sizes` holds the realised size of each harm, in minima."""

    def __init__(self, design: Design, number: int) -> None:
        self.design, self.family = design, FAMILIES[design.task]
        self._rng = rng = np.random.default_rng([number, 1])
        self._level = self.family.level if design.rate is None else design.rate
        self._direction = rng.choice([-1, 1])
        self._choose_columns()
        self._rows = self._draw(_POPULATION)
        self.sizes: dict[str, dict[str, float]] = {}
        self._miscalibration = self._shift = self._site_intercept = 0.0
        self._set_effect(0.0)
        self._plant_confounding()
        self._plant_fault()
        self._plant_shift()

    @property
    def truths(self) -> dict[str, Truth]:
        """By question. A harm counts only for the question that it was sized for."""
        design = self.design
        model_is_true = design.confounding in (*HARMLESS, "used") and design.fault == "none"
        nothing = {
            "data": design.fault != "near copy",
            "performance": model_is_true and design.shift == "none",
            "transfer": design.shift == "none",
        }
        if design.confounding != "none":
            nothing["confounding"] = design.confounding in (*HARMLESS, "ignored")
            nothing["groups"] = design.confounding in HARMLESS
        truths: dict[str, Truth] = {q: "nothing" if no else "between" for q, no in nothing.items()}
        harmed = [q for q, sizes in self.sizes.items() if max(sizes.values()) >= HARM]
        # These two have no minimum to be a multiple of.
        harmed += {"near copy": ["data"], "useless": ["performance"]}.get(design.fault, [])
        return truths | dict.fromkeys(harmed, "harm")

    @property
    def choices(self) -> dict[str, Any]:
        """What a careful user would tell `auditor.audit`."""
        design = self.design
        categorical = SOURCES[design.source].categorical
        choices: dict[str, Any] = {
            "target": "outcome",
            "task": design.task,
            "environment": "site",
            "holdout": tuple(_SITES[1 : 1 + design.held_out]),
            "confounders": () if design.confounding == "none" else (self._confounder,),
            "categorical": categorical,
            "methods": design.methods,
        }
        if design.form != "trained":
            choices |= {"predictions": ("model",), "trained_on": "none"}
        if design.form not in ("trained", "value"):
            choices["scale"] = {"model": design.form}
        return choices

    def table(self) -> pd.DataFrame:
        design, rng = self.design, self._rng
        # Of unequal sites, the largest is five times the smallest.
        shares = rng.permutation(np.geomspace(1, 1 if design.equal_sites else 5, design.sites))
        counts = np.round(design.rows * shares / shares.sum()).astype(int)
        sites = [self._site(name, count) for name, count in zip(_SITES, counts, strict=False)]
        table = pd.concat(sites).sample(frac=1, random_state=rng).reset_index(drop=True)
        if design.fault == "near copy":
            table["summary"] = self._near_copy(table.outcome.to_numpy())
        return table

    def _choose_columns(self) -> None:
        design, rng, source = self.design, self._rng, SOURCES[self.design.source]
        self._real = real = real_rows(design.source)
        self._confounder = str(rng.choice([source.numeric[0], source.categorical[0]]))
        self._confounder_values = standardised(random_effect(real[self._confounder], rng))
        inputs = [c for c in real if design.confounding == "none" or c != self._confounder]
        effects = np.array([random_effect(real[column], rng) for column in inputs])
        slopes = rng.uniform(0.2, 1, len(inputs))
        leading = inputs.index(source.numeric[1])
        slopes[leading] = 1.5
        strength = rng.uniform(*self.family.strengths)
        signal = slopes @ effects
        self._signal = strength * standardised(signal)
        self._leading = effects[leading]
        self._leading_slope = strength * slopes[leading] / signal.std()
        self._side = standardised(rng.normal(size=len(inputs)) @ effects)

    def _draw(self, count: int) -> Draws:
        real, donor = self._rng.integers(len(self._real), size=(2, count))
        own, unrecorded = self._rng.normal(size=(2, count))
        confounder = self._confounder_values[donor]
        correlation = _MARKER_CORRELATION.get(self.design.confounding, 0.0)
        marker = correlation * confounder + np.sqrt(1 - correlation**2) * own
        return Draws(real, donor, confounder, marker, unrecorded)

    def _predictors(self, rows: Draws) -> tuple[np.ndarray, np.ndarray]:
        """The true linear predictor and the model's, without their intercepts."""
        signal, kind = self._signal[rows.real], self.design.confounding
        if self.design.fault == "useless":
            return np.zeros_like(signal), _USELESS_STRENGTH * signal
        # The best linear guess of the confounder from the marker is what a regression takes up.
        seen = rows.confounder if kind == "used" else _MARKER_CORRELATION.get(kind, 0) * rows.marker
        return signal + self._effect * rows.confounder, signal + self._effect * seen

    def _population(self, rows: Draws, changed: bool = False) -> Population:
        design = self.design
        eta, score = self._predictors(rows)
        eta, score = eta + self._intercept, score + self._model_intercept + self._miscalibration
        weight, signal, amount = np.ones_like(eta), self._signal[rows.real], self._shift
        match design.shift if changed else "none":
            case "intercept":
                eta = eta + self._direction * amount
            case "base rate":
                # Keeping cases e^amount times as often as controls leaves p(x | y) as it is.
                weight = expit(-eta) + expit(eta) * np.exp(self._direction * amount)
                eta = eta + self._direction * amount
            case "slope":
                eta = eta - amount * self._leading_slope * self._leading[rows.real]
            case "noise":
                noise = np.sqrt(1 - (1 - amount) ** 2) * self._signal.std() * rows.unrecorded
                eta = eta - amount * signal + noise
            case "shifted score":
                score = score - amount
            case "covariates":
                weight = np.exp(_COVARIATE_TILT * self._leading[rows.real])
        sides, side = None, self._side[rows.real]
        if design.task == "multiclass":
            useless = design.fault == "useless"
            sides = (0 * side, _USELESS_STRENGTH * side) if useless else (side, side)
        threshold = logit(self._level) if design.form == "class" else None
        eta = eta + (self._site_intercept if changed else 0)
        return Population(self.family, weight, eta, score, sides, threshold)

    def _set_effect(self, effect: float) -> None:
        self._effect = effect
        self._intercept, self._model_intercept = (
            self.family.offset(each, self._level) for each in self._predictors(self._rows)
        )

    def _plant_confounding(self) -> None:
        design, confounder = self.design, self._rows.confounder
        if design.confounding in HARMLESS:
            return
        signal = self._signal[self._rows.real]
        fair = signal + self.family.offset(signal, self._level)
        # A bias in standard deviations of the target means little for classes that have no order.
        has_bias = design.form != "class" and design.task != "multiclass"

        def sizes(effect: float) -> dict[str, float]:
            self._set_effect(effect)
            rows = self._population(self._rows)
            if design.confounding == "ignored":
                return {"calibration gap": harms.gap_between_strata(rows, confounder)}
            found = {"confounded share": harms.confounded_share(rows, confounder)}
            if has_bias and design.confounding != "skill":
                found["bias"] = harms.bias(rows, fair)
            return found

        question = "groups" if design.confounding == "ignored" else "confounding"
        self.sizes[question] = _sized(sizes, most=2 * self.family.strengths[1])

    def _plant_fault(self) -> None:
        def sizes(offset: float) -> dict[str, float]:
            self._miscalibration = self._direction * offset
            return {"miscalibration": harms.miscalibration(self._population(self._rows))}

        if self.design.fault == "miscalibrated":
            self.sizes["performance"] = _sized(sizes, most=1)

    def _plant_shift(self) -> None:
        shift = self.design.shift
        if shift == "none":
            return
        usual = self._population(self._rows)
        name, measure = "drop", harms.drop
        if shift in ("intercept", "base rate"):
            name, measure = "label shift", harms.label_shift
        elif shift == "shifted score" and self.design.form != "class":
            name, measure = "calibration gap", harms.calibration_gap

        def sizes(amount: float) -> dict[str, float]:
            self._shift, self._site_intercept = amount, 0.0
            changed = self._population(self._rows, changed=True)
            if shift in ("slope", "noise"):
                # The outcome keeps its mean, so that no label shift gives the change away.
                self._site_intercept = self.family.offset(changed.eta, self._level)
                changed = replace(changed, eta=changed.eta + self._site_intercept)
            return {name: measure(usual, changed)}

        self.sizes["transfer"] = (
            sizes(0) if shift == "covariates" else _sized(sizes, most=1 if shift == "noise" else 2)
        )

    def _site(self, name: str, count: int) -> pd.DataFrame:
        rng, rows = self._rng, self._draw(_CANDIDATES * count)
        candidates = self._population(rows, changed=name == "B")
        accepted = rng.random(len(rows.real)) < candidates.weight / candidates.weight.max()
        kept = np.flatnonzero(accepted)[:count]
        site = candidates.only(kept)
        table = self._real.iloc[rows.real[kept]].reset_index(drop=True)
        if self.design.confounding != "none":
            table[self._confounder] = self._real[self._confounder].array[rows.donor[kept]]
        outcome = self.family.draw(site.eta, rng).round(3)
        if site.sides:
            first = rng.random(len(kept)) < expit(site.sides[0])
            outcome = np.select([outcome == 1, first], [_CLASSES[2], _CLASSES[0]], _CLASSES[1])
        marker = rows.marker[kept].round(4)
        return table.assign(marker=marker, site=name, outcome=outcome, **self._outputs(site))

    def _outputs(self, site: Population) -> dict[str, np.ndarray]:
        form = self.design.form
        if form == "trained":
            return {}
        names, values, logits = ["model"], site.predicted[None], site.score[None]
        if site.sides:
            names = [f"model_{level}" for level in _CLASSES]
            values = three_classes(site.score, site.sides[1])
            logits = np.log(values)
        written = {"percent": 100 * values, "logit": logits, "score": 200 + 10 * logits}
        columns = values.astype(int) if form == "class" else written.get(form, values).round(6)
        return dict(zip(names, columns, strict=True))

    def _near_copy(self, outcome: np.ndarray) -> np.ndarray:
        rng = self._rng
        if self.design.rate is None:
            noise = outcome.std() * np.sqrt(_COPY_CORRELATION**-2 - 1)
            return (outcome + rng.normal(0, noise, len(outcome))).round(3)
        codes, levels = pd.factorize(outcome, sort=True)
        wrong = rng.random(len(outcome)) < _COPY_ERRORS
        return np.array(["green", "red", "amber"])[(codes + wrong) % len(levels)]


def _sized(sizes: Callable[[float], dict[str, float]], most: float) -> dict[str, float]:
    """Plants the amount, up to `most`, at which the largest of the sizes is the one aimed at."""

    def excess(amount: float) -> float:
        return max(sizes(amount).values()) - _AIM

    amount = brentq(excess, 0, most, xtol=5e-4) if excess(most) > 0 else most
    return {name: round(float(size), 3) for name, size in sizes(amount).items()}
