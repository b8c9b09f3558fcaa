"""A method's in-distribution outputs on one confounder basis, and their shares of variance."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from auditor.api import Dataset, Estimate, Floats, Ints, Mask, Predictions, Split
from auditor.api.confounder_terms import ConfounderTerms
from auditor.api.control import AdditiveEffects
from auditor.api.stats import (
    design_effect,
    effective_units,
    link_slope,
    relative_weights,
    standard_deviation,
    weights_at,
    whitening,
)
from auditor_plugins.shared.leaning.comparison import FEWEST_OF_A_CLASS, pairs_of_classes
from auditor_plugins.shared.leaning.sizes import pearson


@dataclass(frozen=True)
class HeldOut:
    """Scored rows in which every confounder is known. No row has touched its own outputs.

    Each matrix is (n, p), in coordinates where a confounder's columns of `basis` are white. Means
    and sums of squares heed the rows' weights.
    """

    rows: Dataset
    terms: ConfounderTerms
    columns: dict[str, slice]
    """Of each confounder that every fit controlled for. Empty for one that does not vary."""
    whitening: Floats
    basis: Floats
    """b(z), less its mean over the fit's training rows."""
    hidden: Floats
    """`basis` less its best prediction from the features."""
    instrument: Floats
    """`basis` less all that the features can account for."""
    input_effect: Floats
    confounder_effect: Floats
    prediction: Floats
    """Given each row's own confounders. Like the effects, it is (n,) once taken `by_class`."""
    y: Floats
    compared: Mask
    """The rows whose target counts: with several classes, those of the two that are compared."""
    slope: Floats
    """(n,) dμ/dη, never quite 0."""
    scale: str
    """The unit of an effect, for a sentence."""
    size: float
    """One such unit, in standard deviations of the target."""
    unlearned: dict[str, float]
    """The correlation with the target that a confounder can keep by mediation alone."""
    level: str | None = None
    """With several classes, the one that is set `against` the commonest."""
    against: str | None = None

    @classmethod
    def pool(cls, data: Dataset, predictions: Predictions) -> Self | None:
        """None unless the record of every fit has its `effects`."""
        fits = [fit for fit in predictions.fits if fit.split.kind == "id"]
        effects = [fit.control.effects for fit in fits if fit.control and fit.control.effects]
        if len(effects) < len(fits):
            return None
        names = [name for name in data.z if all(name in each.terms.columns for each in effects)]
        scored = predictions.rows("id")
        terms = ConfounderTerms.fit(data.z.iloc[scored][names], effects[0].terms.most_knots)
        pairs = zip(fits, effects, strict=True)
        common = terms.basis(data.z), terms.complete(data.z)
        matrices = np.hstack([_on_basis(*common, data, fit.split, each) for fit, each in pairs])
        complete = np.isfinite(matrices).all(axis=(0, 2))
        basis, rows = matrices[0, complete], data.take(scored[complete])
        own = rows.weight if len(rows) else None
        blocks = {n: whitening(basis[:, part], weights=own) for n, part in terms.columns.items()}
        ends = np.cumsum([block.shape[1] for block in blocks.values()], dtype=int).tolist()
        columns = {
            name: slice(end - block.shape[1], end)
            for (name, block), end in zip(blocks.items(), ends, strict=True)
        }
        white = block_diag(np.empty((0, 0)), *blocks.values())
        basis, hidden, instrument = matrices[:, complete] @ white
        prediction, weights = (
            predictions.output("id", "prediction"),
            weights_at(data.weight, scored),
        )
        if slopes := [each.slope for each in effects if each.slope is not None]:
            slope = np.concatenate(slopes)
            typical = float(np.average(slope, weights=weights))
        else:
            slope = link_slope(prediction, data.task.link)
            mean = np.average(data.y[scored], weights=weights)
            typical = float(link_slope(np.asarray(mean), data.task.link))
        return cls(
            rows,
            terms,
            columns,
            white,
            basis,
            hidden,
            instrument,
            np.concatenate([each.input_effect for each in effects])[complete],
            np.concatenate([each.confounder_effect for each in effects])[complete],
            prediction[complete],
            rows.y.astype(float),
            np.ones(len(rows), dtype=bool),
            slope[complete] + 1e-12,
            effects[0].scale or data.task.link_unit,
            typical / (float(standard_deviation(data.y[scored], weights)) or 1.0),
            {name: float(np.mean([_unlearned(e, name) for e in effects])) for name in columns},
        )

    @property
    def weights(self) -> Floats:
        """With a mean of 1."""
        return relative_weights(self.rows.weight, len(self.rows))

    @property
    def units(self) -> float:
        """How many independent ones the rows are worth."""
        return effective_units(self.rows.unit, self.rows.weight)

    def by_class(self) -> list[Self]:
        """Itself, or with several classes one for each pair that has rows enough.

        Among the rows of two classes, the softmax is a logistic model of their difference.
        """
        if self.prediction.ndim == 1:
            return [self]
        rows, found = self.rows, []
        for base, other in pairs_of_classes(rows):
            its = rows.y == other
            if effective_units(rows.unit[its], weights_at(rows.weight, its)) < FEWEST_OF_A_CLASS:
                continue
            compared, y = np.isin(rows.y, (base, other)), its * 1.0
            pair = self.prediction[:, [other, base]] + 1e-12
            chance = compared * pair[:, 0] / pair.sum(axis=1)
            contrast = np.eye(len(rows.classes))[other] - np.eye(len(rows.classes))[base]
            own = replace(
                self,
                input_effect=self.input_effect @ contrast,
                confounder_effect=self.confounder_effect @ contrast,
                prediction=chance,
                y=y,
                compared=compared,
                slope=link_slope(chance, "logit") + 1e-12,
                size=float(standard_deviation(y[compared], weights_at(rows.weight, compared))),
                level=rows.classes[other],
                against=rows.classes[base],
            )
            found.append(own)
        return found

    def basis_at(self, name: str, values: pd.Series) -> Floats:
        """(m, p) at these values of one confounder, less the mean over the rows; 0 elsewhere."""
        term = next(term for term in self.terms.terms if term.column == name)
        centred = term.basis(values) - np.average(term.basis(self.rows.z[name]), 0, self.weights)
        return np.asarray(centred @ self.whitening[self.terms.columns[name]])

    def others(self, name: str) -> Ints:
        """Positions of the other confounders' columns."""
        return np.delete(np.arange(self.basis.shape[1]), self.columns[name])

    def concurvity(self, name: str, threshold: float) -> Estimate:
        """The held-out R² of the function of this confounder that the features and the other
        confounders predict best. Its p-value tests that it is above `threshold`."""
        own, weights = self.columns[name], self.weights
        left = _residual(self.hidden[:, own], self.hidden[:, self.others(name)], self.rows)
        worst = np.linalg.eigh(left.T * weights @ left)[1][:, 0]
        whole = self.basis[:, own] @ worst
        return _explained(whole, left @ worst, self.rows, len(worst), threshold)

    def mediated_share(self, name: str) -> Estimate:
        """Of the variance of held-out f_X, the share that this confounder explains."""
        effect = self.input_effect - np.average(self.input_effect, weights=self.weights)
        basis = self.basis[:, self.columns[name]]
        return _explained(effect, _residual(effect, basis, self.rows), self.rows, basis.shape[1])

    def robustness_value(self) -> Estimate:
        """Cinelli and Hazlett's, for held-out f_X as a predictor of the target given z.

        A hidden cause could account for that link only by explaining this share of each of the two.
        """
        own, rows = self.compared, self.rows.take(self.compared)
        both = self.input_effect[own], self.y[own]
        score, target = (_residual(each, self.basis[own], rows) for each in both)
        r, errors = pearson(score, target, rows.weight)
        correlation = Estimate.mean(r + errors, rows.unit, rows.weight)

        def value(r: float) -> float:
            # f = t / √df = r / √(1 − r²). A score that points the wrong way has nothing to explain.
            f2 = max(r, 0.0) ** 2 / max(1 - r**2, 1e-12)
            return 2 / (1 + math.sqrt(1 + 4 / f2)) if f2 else 0.0

        return Estimate(value(r), value(correlation.low), value(correlation.high), n=len(rows))

    def mediated_effect(self, name: str) -> Floats:
        """(p,) coefficients of the projection of f_X on the confounders that are orthogonalised."""
        chosen = np.zeros(self.basis.shape[1])
        for other in (name, *self.rows.roles.orthogonalise):
            chosen[self.columns.get(other, slice(0))] = 1
        return _least_squares(self.basis * chosen, self.input_effect, self.rows.weight)[0]


def _least_squares(design: Floats, values: Floats, weights: Floats | None) -> tuple[Floats, int]:
    """The coefficients, and the design's rank."""
    root = np.sqrt(relative_weights(weights, len(design)))
    found = np.linalg.lstsq(design * root[:, None], (values.T * root).T, rcond=1e-6)
    return found[0], int(found[2])


def _residual(values: Floats, columns: Floats, rows: Dataset) -> Floats:
    """After least squares with an intercept, scaled up for the degrees of freedom that it used."""
    design = np.column_stack([np.ones(len(values)), columns])
    coefficients, rank = _least_squares(design, values, rows.weight)
    size = len(rows) / design_effect(rows.weight)
    return np.asarray((values - design @ coefficients) * math.sqrt(size / max(1, size - rank)))


def _explained(
    whole: Floats, left: Floats, rows: Dataset, columns: int, above: float = math.nan
) -> Estimate:
    """1 − Σleft² / Σwhole², no lower than 0, with its interval made on the log of that ratio.

    `columns` is how many functions of the confounder were tried on these rows. The p-value tests
    that the share is `above` that value, if one is given.
    """
    unit, root = rows.unit, np.sqrt(relative_weights(rows.weight, len(rows)))
    whole, left = root * whole, root * left
    total, rest = float(whole @ whole), float(left @ left) + 1e-300
    if total < 1e-20:
        return Estimate.undefined("it does not vary", len(unit))
    # With nothing explained the rows show no spread, yet chance moves the share by χ²ₖ / n. That
    # has a variance of 2k / n², and of twice that where the folds train on each other's rows.
    chance = 2 * math.sqrt(columns) / effective_units(unit, rows.weight)
    log = Estimate.of(math.log(rest / total), left**2 / rest - whole**2 / total, unit, chance)
    value, low, high = (max(0.0, 1 - math.exp(end)) for end in (log.value, log.high, log.low))
    return Estimate(value, low, high, log.tested("below", math.log(1 - above)).p_value, len(unit))


def _unlearned(effects: AdditiveEffects, name: str) -> float:
    """Of a tuned ridge's held-out error, a share df / n is signal that it has not yet learned.

    If the confounder's and the target's unlearned parts coincide, their errors have a correlation
    of √(df₁ df₂) / n with no direct effect. A weak target's df may be 0 by chance, hence the floor.
    """
    of_terms = effects.input_freedom
    if effects.term_freedom is not None:
        of_terms = float(effects.term_freedom[effects.terms.columns[name]].max(initial=0))
    return min(1.0, math.sqrt(of_terms * max(of_terms, effects.input_freedom)))


def _on_basis(
    common: Floats, complete: Mask, data: Dataset, split: Split, effects: AdditiveEffects
) -> Floats:
    """(3, test rows, p): `basis`, `hidden` and `instrument`, with NaN in an incomplete row.

    Each fit has its own knots and levels, so its basis is carried to the `common` one, which
    is of all rows, by least squares on its training rows.
    """
    own, known = effects.terms.basis(data.z), effects.terms.complete(data.z)
    train = split.train[(known & complete)[split.train]]
    shared, its = common[train], own[train]
    weights = relative_weights(weights_at(data.weight, train), len(train))
    centre, its_centre = (weights @ each / len(train) for each in (shared, its))
    carry = _least_squares(its - its_centre, shared - centre, weights)[0]
    basis = common[split.test] - centre
    basis[~known[split.test]] = np.nan
    revealed = absorbed = (effects.revealed - its_centre) @ carry
    if effects.absorbed is not None:
        absorbed = (effects.absorbed - its_centre) @ carry
    return np.stack([basis, basis - revealed, basis - absorbed])
