"""The remedy `recalibrate-locally`: a site's own line, with the other sites' as the prior.

The prior is a mixture. Most of it is what random effects predict for a new site. The rest is wide,
so that a site unlike all the others is not held back by them.
"""

from collections.abc import Sequence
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
    gapless,
    log_softmax,
    relative_weights,
    rows_by_group,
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
        return self.adapt_each([site])[0]

    def adapt_each(self, sites: Sequence[Site]) -> list[Recalibration]:
        lines, given = [], {}
        for at, site in enumerate(sites):
            lines.append(self.own_lines.get(_name(site), self.line))
            known = np.flatnonzero(site.known)
            if site.y is not None and site.prediction is not None and len(known):
                weights = np.ones(len(known)) if site.weight is None else site.weight[known]
                given[at] = site.prediction[known], site.y[known], site.rows.unit[known], weights
        if given:
            sizes = np.array([len(each[0]) for each in given.values()])
            prediction, y, unit, weights = map(np.concatenate, zip(*given.values(), strict=True))
            found = self.posterior_lines(prediction, y, unit, weights, sizes)
            for at, line in zip(given, found, strict=True):
                lines[at] = line
        return [Recalibration(self.scaling, line) for line in lines]

    def posterior_lines(
        self, prediction: Floats, y: Floats, unit: Ints, weights: Floats | None, sizes: Ints
    ) -> Floats:
        """One for each group of rows, which `sizes` mark as for `Outcomes`."""
        scaling = self.scaling
        margins, targets = scaling.margins(prediction), scaling.targets(y)
        residuals = targets - scaling.means(self.line, margins)
        worth = _worth(unit, weights, residuals, self.noise, sizes)
        precisions = np.eye(len(self.line)) / self.variances[:, None]
        logs = np.log(_WEIGHTS) - np.log(self.variances).sum(axis=1) / 2

        def step_from(lines: Floats, gradient: Floats, curvature: Floats) -> Floats:
            # With the log-likelihood taken as quadratic about a line, each part's posterior and
            # evidence are those of a normal model. The axes are groups, parts and coefficients.
            pull = (gradient[..., None] + curvature @ (lines - self.line)[..., None])[:, None]
            posterior = curvature[:, None] + precisions
            moves = np.linalg.solve(posterior, pull)
            gains = (moves * pull).sum(axis=(2, 3)) - np.linalg.slogdet(posterior)[1]
            shares = np.exp(log_softmax(logs + gains / 2))
            return np.asarray(self.line + (shares[..., None] * moves[..., 0]).sum(axis=1) - lines)

        outcomes = Outcomes(scaling, margins, targets, worth, sizes)
        return outcomes.climb(step_from, self.line, 0.01, _NEWTON_STEPS)[0]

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
        at, counts = _rows_at(rows, largest[sizes[largest] >= FEWEST_SUBJECTS])
        if not len(at):
            at, counts = np.arange(len(rows)), np.array([len(rows)])
        worth = _worth(rows.unit[at], weights_at(rows.weight, at), residuals[at], noise, counts)
        outcomes = Outcomes(scaling, margins[at], targets[at], worth, counts)
        lines, covariances = outcomes.best_lines(pooled.line, _ONE_SITES_SD, pooled.line)
        errors = [_errors(covariance) for covariance in covariances]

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


def _rows_at(rows: Dataset, codes: Ints) -> tuple[Ints, Ints]:
    """The positions of these environments' rows, by increasing code, and their counts."""
    wanted = set(codes.tolist())
    parts = [at for code, at in rows_by_group(rows.environment).items() if code in wanted]
    return np.concatenate([np.empty(0, int), *parts]), np.array([len(at) for at in parts])


def _own_lines(prior: SitePrior, training: Training) -> dict[str, Floats]:
    rows = training.rows
    codes = np.flatnonzero(count_units(rows.unit, rows.environment) >= FEWEST_UNITS)
    if not len(codes):
        return {}
    at, counts = _rows_at(rows, codes)
    given = training.prediction[at], rows.y[at], rows.unit[at], weights_at(rows.weight, at)
    lines = prior.posterior_lines(*given, counts)
    return {rows.environments[code]: line for code, line in zip(codes, lines, strict=True)}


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


def _worth(
    unit: Ints, weights: Floats | None, residuals: Floats, noise: Floats, sizes: Ints
) -> Floats:
    """Each row's weight in the likelihood of its group, after the design effects of units and of
    `weights`. `sizes` mark the groups as for `Outcomes`."""
    variance, correlation = noise
    worth = np.full(len(unit), 1 / variance)
    if weights is not None and np.ptp(weights):
        groups = (np.split(each, sizes.cumsum()[:-1]) for each in (weights, residuals))
        worth *= np.concatenate(
            [
                relative_weights(own, len(own)) / design_effect(own, errors)
                for own, errors in zip(*groups, strict=True)
            ]
        )
    if correlation:
        cell = gapless(np.arange(len(sizes)).repeat(sizes) * (unit.max() + 1) + unit)
        worth /= 1 + correlation * (np.bincount(cell)[cell] - 1)
    return worth
