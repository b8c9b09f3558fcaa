"""The remedy `recalibrate-locally`: a site's own line, with the other sites' as the prior.

The prior is a mixture. Most of it is what random effects predict for a new site. The rest is wide,
so that a site unlike all the others is not held back by them.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from auditor.api import (
    FEWEST_SUBJECTS,
    WITH_SURVIVAL,
    Context,
    Dataset,
    Estimate,
    Floats,
    Ints,
    ModelState,
    Needs,
    Remedy,
    Site,
    Training,
    count_units,
)
from auditor.api.stats import (
    FEWEST_UNITS,
    Pooled,
    centre_within,
    correlation_within,
    design_effect,
    log_softmax,
    newton,
    relative_weights,
    weights_at,
)
from auditor_plugins.shared.recalibration import Outcomes, Recalibration

# The chance that a new site's intercepts are unlike the others', and likewise its slope.
_UNLIKE = 0.1
_WEIGHTS = np.outer([1 - _UNLIKE, _UNLIKE], [1 - _UNLIKE, _UNLIKE]).ravel()
# Standard deviations between sites, usual and wide. A slope's are in proportion to its size.
_INTERCEPT_SDS, _SLOPE_SDS = (0.5, 1.0), (0.25, 0.7)
_ONE_SITES_SD = 2.5
_MOST_SITES = 40
_NEWTON_STEPS = 12


@dataclass(frozen=True)
class SitePrior(Recalibration):
    """`line` is the prior's mean, which serves a site with no outcomes."""

    variances: Floats
    """(parts of the mixture, coefficients)."""
    noise: Floats
    """A number's variance about a site's line, and the correlation between one unit's rows."""
    own_lines: dict[str, Floats] = field(default_factory=dict)
    """Of the training environments, by name. Each serves there until new outcomes are given."""

    def knows(self, site: Site) -> bool:
        return _name(site) in self.own_lines

    def adapt(self, site: Site) -> Recalibration:
        known = site.known
        if site.y is None or site.prediction is None or not known.any():
            return Recalibration(self.scaling, self.own_lines.get(_name(site), self.line))
        scaling = self.scaling
        margins, targets = scaling.margins(site.prediction[known]), scaling.targets(site.y[known])
        residuals = targets - scaling.means(self.line, margins)
        worth = _worth(site.rows.unit[known], weights_at(site.weight, known), residuals, self.noise)
        outcomes = Outcomes(scaling, margins, targets, worth)
        precisions = np.eye(len(self.line)) / self.variances[:, None]
        logs = np.log(_WEIGHTS) - np.log(self.variances).sum(axis=1) / 2

        def step_at(line: Floats) -> tuple[Floats, None]:
            # With the log-likelihood taken as quadratic about `line`, each part's posterior and
            # evidence are those of a normal model.
            gradient, curvature = outcomes.derivatives(line)
            pull, posterior = gradient + curvature @ (line - self.line), curvature + precisions
            moves = np.linalg.inv(posterior) @ pull
            evidence = logs + (moves @ pull - np.linalg.slogdet(posterior)[1]) / 2
            return self.line + np.exp(log_softmax(evidence)) @ moves - line, None

        line = newton(step_at, self.line, bool(scaling.classes), 0.01, most_steps=_NEWTON_STEPS)[0]
        return Recalibration(scaling, line)

    def state(self) -> ModelState:
        state, own = super().state(), {"variances": self.variances, "noise": self.noise}
        lines = {name: line.tolist() for name, line in self.own_lines.items()}
        return ModelState(state.description | {"own_lines": lines}, state.tensors | own)


class RecalibrateLocally(Remedy):
    """A new site's own intercept and slope, from a few of its outcomes, with the other sites'
    as the prior."""

    id = "recalibrate-locally"
    title = "Recalibrating at each site"
    needs = Needs(WITH_SURVIVAL, environments=2, weights=True)
    site_needs = "outcomes"
    always_tried = keeps_order = True
    advised_by = ("calibration-gap", "label-shift", "concept-shift", "drop-attribution")
    treats = (*advised_by, "miscalibration", "performance-drop")
    order = 20
    can_save = True

    def fit(self, training: Training, context: Context) -> SitePrior:
        pooled, rows = Recalibration.fit(training), training.scored.rows
        scaling = pooled.scaling
        margins, targets = scaling.margins(training.scored.prediction), scaling.targets(rows.y)
        errors_of_line = targets - scaling.means(pooled.line, margins)
        residuals = centre_within(errors_of_line, rows.environment, rows.weight)
        noise = _noise(residuals, rows)

        sizes = count_units(rows.unit, rows.environment)
        largest = np.argsort(-sizes, kind="stable")[:_MOST_SITES]
        sites = [rows.environment == code for code in largest if sizes[code] >= FEWEST_SUBJECTS]
        lines, errors = [], []
        for own in sites or [np.ones(len(rows), dtype=bool)]:
            worth = _worth(rows.unit[own], weights_at(rows.weight, own), residuals[own], noise)
            outcomes = Outcomes(scaling, margins[own], targets[own], worth)
            line, covariance = outcomes.best_line(pooled.line, _ONE_SITES_SD)
            lines.append(line)
            errors.append(_errors(covariance))

        # Rows: each coefficient's usual and wide SD. Even a flat line may be steep somewhere.
        steepness = max(abs(pooled.line[-1]), 0.2)
        sds = np.array([*[_INTERCEPT_SDS] * margins.shape[1], np.multiply(_SLOPE_SDS, steepness)])
        priors = [
            Pooled.of(list(map(Estimate.normal, values, own)), prior_scale=usual).prior
            for values, own, (usual, _) in zip(
                np.transpose(lines), np.transpose(errors), sds, strict=True
            )
        ]
        mean, variance = np.transpose(priors)
        is_wide = [[*[a] * margins.shape[1], b] for a in (0, 1) for b in (0, 1)]
        prior = SitePrior(scaling, mean.copy(), variance + is_wide * sds[:, 1] ** 2, noise)
        return replace(prior, own_lines=_own_lines(prior, training.scored))

    def restore(self, state: ModelState, context: Context) -> SitePrior:
        fitted, saved = Recalibration.restore(state), state.tensors
        lines = {k: np.array(line) for k, line in state.description.get("own_lines", {}).items()}
        return SitePrior(fitted.scaling, fitted.line, saved["variances"], saved["noise"], lines)


def _name(site: Site) -> str:
    return site.rows.environments[int(site.rows.environment[0])]


def _own_lines(prior: SitePrior, training: Training) -> dict[str, Floats]:
    rows, lines = training.rows.without_inputs(), {}
    for code in np.flatnonzero(count_units(rows.unit, rows.environment) >= FEWEST_UNITS):
        at = rows.environment == code
        own = rows.take(at)
        site = Site(own, training.prediction[at], own.y.astype(float))
        lines[_name(site)] = prior.adapt(site).line
    return lines


def _errors(covariance: Floats) -> Floats:
    """Standard errors. What several classes' intercepts have in common changes no prediction."""
    variances, intercepts = np.diag(covariance).copy(), covariance[:-1, :-1]
    if len(intercepts) > 1:
        variances[:-1] += intercepts.mean() - 2 * intercepts.mean(axis=0)
    return np.sqrt(variances)


def _noise(residuals: Floats, rows: Dataset) -> Floats:
    variance = max(float(np.average(residuals[:, 0] ** 2, weights=rows.weight)), 1e-9)
    correlation = correlation_within(residuals, rows.unit, rows.weight) or 0.0
    return np.array([1.0 if rows.classes else variance, correlation])


def _worth(unit: Ints, weights: Floats | None, residuals: Floats, noise: Floats) -> Floats:
    """Each row's weight in the likelihood, after the design effects of units and of `weights`."""
    variance, correlation = noise
    _, position, sizes = np.unique(unit, return_inverse=True, return_counts=True)
    counted = relative_weights(weights, len(unit)) / design_effect(weights, residuals)
    return np.asarray(counted / (variance * (1 + correlation * (sizes[position] - 1))))
