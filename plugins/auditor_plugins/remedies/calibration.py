"""The remedies `recalibrate` and `base-rate`, which need no outcome from a new site."""

from dataclasses import dataclass, replace

import numpy as np

from auditor.api import (
    WITH_SURVIVAL,
    Context,
    Floats,
    ModelState,
    Needs,
    Remedy,
    Site,
    Training,
)
from auditor.api.stats import effective_units, newton, relative_weights
from auditor_plugins.shared.recalibration import Recalibration

_SCORING_STEPS = 30


class Recalibrate(Remedy):
    """One intercept and one slope for the prediction, learned from all the training sites."""

    id = "recalibrate"
    title = "Recalibrating overall"
    needs = Needs(WITH_SURVIVAL, weights=True)
    always_tried = keeps_order = True
    treats = advised_by = ("miscalibration",)
    order = 10
    can_save = True

    def fit(self, training: Training, context: Context) -> Recalibration:
        return Recalibration.over_sites(training)

    def restore(self, state: ModelState, context: Context) -> Recalibration:
        return Recalibration.restore(state)


@dataclass(frozen=True)
class RateCorrection(Recalibration):
    """A site's shift has a standard normal prior: in log-odds, or in SDs of a number."""

    usual: Floats
    """The training rows' share of each class. For a number, the one value R²."""

    def adapt(self, site: Site) -> Recalibration:
        assert site.prediction is not None
        mean = self.scaling.means(self.line, self.scaling.margins(site.prediction))
        units = effective_units(site.rows.unit, site.weight)
        weights = relative_weights(site.weight, len(mean)) * units / len(mean)
        if not self.scaling.classes:
            # If the outcome's mean moves by d, that of a calibrated prediction moves by R² d, and
            # so misses (1 − R²) d. The mean of n predictions has a variance of R² / n.
            moved = np.average(mean[:, 0], weights=weights) / (self.usual + 1 / weights.sum())
            shift = (1 - self.usual) * moved
        elif mean.shape[1] == 1:
            shift = np.diff(self._log_ratios(np.hstack([1 - mean, mean]), weights))
        else:
            shift = self._log_ratios(mean, weights)
        return Recalibration(self.scaling, self.line + np.append(shift, 0))

    def _log_ratios(self, chances: Floats, weights: Floats) -> Floats:
        """The likeliest log of each class's share at the site over its usual one, by scoring.

        A row's inputs have the likelihood Σₖ pₖ rₖ / Σₖ πₖ rₖ, for ratios r and usual shares π.
        """
        by_class, start = np.ascontiguousarray(chances.T).clip(1e-12), np.zeros(len(self.usual))
        # Two ratios of this precision differ by a variance of 1.
        precision = 2 * np.eye(len(start))

        def step_at(ratios: Floats) -> tuple[Floats, None]:
            factors = np.exp(ratios - ratios.max())
            shares = factors * self.usual / (factors @ self.usual)
            scores = by_class * factors[:, None] / (factors @ by_class) - shares[:, None]
            information = scores * weights @ scores.T + precision
            return np.linalg.solve(information, scores @ weights - precision @ ratios), None

        return newton(step_at, start, damped=True, most_steps=_SCORING_STEPS)[0]

    def state(self) -> ModelState:
        state = super().state()
        return replace(state, tensors=state.tensors | {"usual": self.usual})


class BaseRate(Remedy):
    """Recalibrates, then moves the intercept to the outcome's rate or mean that a new site's
    predictions imply."""

    id = "base-rate"
    title = "Correcting the base rate"
    needs = Needs(WITH_SURVIVAL, environments=2, weights=True)
    site_needs = "rows"
    always_tried = keeps_order = True
    treats = ("label-shift", "calibration-gap")
    condition = "It holds only where cases with the same outcome look alike at every site."
    references = (
        'Saerens, Latinne and Decaestecker, "Adjusting the Outputs of a Classifier to New a Priori '
        'Probabilities: A Simple Procedure".',
    )
    order = 20
    can_save = True

    def fit(self, training: Training, context: Context) -> RateCorrection:
        fitted, scored = Recalibration.fit(training), training.scored
        mean = fitted.scaling.means(fitted.line, fitted.scaling.margins(scored.prediction))
        usual = np.average(mean if scored.rows.classes else mean**2, 0, scored.rows.weight)
        if len(scored.rows.classes) == 2:
            usual = np.append(1 - usual, usual)
        return RateCorrection(fitted.scaling, fitted.line, usual.clip(1e-12, 1))

    def restore(self, state: ModelState, context: Context) -> RateCorrection:
        fitted = Recalibration.restore(state)
        return RateCorrection(fitted.scaling, fitted.line, state.tensors["usual"])
