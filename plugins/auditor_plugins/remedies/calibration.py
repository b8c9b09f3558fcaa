"""The remedies `recalibrate` and `base-rate`, which need no outcome from a new site."""

from collections.abc import Sequence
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
        return self.adapt_each([site])[0]

    def adapt_each(self, sites: Sequence[Site]) -> list[Recalibration]:
        # The axes are sites, classes and rows. Rows of no weight fill up the smaller sites.
        weights = np.zeros((len(sites), 1, max(len(site.rows) for site in sites)))
        means = np.full((len(sites), len(self.line) - 1, weights.shape[2]), 0.5)
        for site, own, mean in zip(sites, weights, means, strict=True):
            assert site.prediction is not None
            rows, units = len(site.rows), effective_units(site.rows.unit, site.weight)
            own[:, :rows] = relative_weights(site.weight, rows) * units / rows
            mean[:, :rows] = self.scaling.means(self.line, self.scaling.margins(site.prediction)).T
        if not self.scaling.classes:
            # If the outcome's mean moves by d, that of a calibrated prediction moves by R² d, and
            # so misses (1 − R²) d. The mean of n predictions has a variance of R² / n.
            moved = (weights * means).sum(axis=2) / (self.usual * weights.sum(axis=2) + 1)
            shifts = (1 - self.usual) * moved
        elif means.shape[1] == 1:
            shifts = np.diff(self._log_ratios(np.hstack([1 - means, means]), weights))
        else:
            shifts = self._log_ratios(means, weights)
        return [Recalibration(self.scaling, self.line + np.append(each, 0)) for each in shifts]

    def _log_ratios(self, chances: Floats, weights: Floats) -> Floats:
        """The likeliest log of each class's share at each site over its usual one, by scoring.

        A row's inputs have the likelihood Σₖ pₖ rₖ / Σₖ πₖ rₖ, for ratios r and usual shares π.
        """
        chances, roots = chances.clip(1e-12), np.sqrt(weights)
        # Two ratios of this precision differ by a variance of 1.
        precision = 2 * np.eye(len(self.usual))

        def step_at(ratios: Floats) -> tuple[Floats, None]:
            factors = np.exp(ratios - ratios.max(axis=1, keepdims=True))
            shares = factors * self.usual / (factors @ self.usual)[:, None]
            scores = chances * (roots / (factors[:, None] @ chances))
            scores *= factors[..., None]
            scores -= shares[..., None] * roots
            information = scores @ scores.swapaxes(1, 2) + precision
            pull = scores @ roots.swapaxes(1, 2) - precision @ ratios[..., None]
            return np.linalg.solve(information, pull)[..., 0], None

        start = np.zeros(chances.shape[:2])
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
