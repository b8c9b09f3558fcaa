"""A method's in-distribution outputs on one confounder basis, and their shares of variance."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from auditor.api import Dataset, Estimate, Floats, Ints, Mask, Predictions, Split, count_distinct
from auditor.api.confounder_terms import ConfounderTerms
from auditor.api.control import AdditiveEffects
from auditor.api.stats import link_slope, whitening
from auditor_plugins.shared.leaning.comparison import FEWEST_OF_A_CLASS, pairs_of_classes


@dataclass(frozen=True)
class HeldOut:
    """Scored rows in which every confounder is known. No row has touched its own outputs.

    Each matrix is (n, p), in coordinates where a confounder's columns of `basis` are white.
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
        matrices = np.hstack([_on_basis(terms, data.z, fit.split, each) for fit, each in pairs])
        complete = np.isfinite(matrices).all(axis=(0, 2))
        basis = matrices[0, complete]
        blocks = {name: whitening(basis[:, part]) for name, part in terms.columns.items()}
        ends = np.cumsum([block.shape[1] for block in blocks.values()], dtype=int).tolist()
        columns = {
            name: slice(end - block.shape[1], end)
            for (name, block), end in zip(blocks.items(), ends, strict=True)
        }
        white = block_diag(np.empty((0, 0)), *blocks.values())
        basis, hidden, instrument = matrices[:, complete] @ white
        rows, prediction = data.take(scored[complete]), predictions.output("id", "prediction")
        if slopes := [each.slope for each in effects if each.slope is not None]:
            slope = np.concatenate(slopes)
            typical = float(slope.mean())
        else:
            slope = link_slope(prediction, data.task.link)
            typical = float(link_slope(data.y[scored].mean(), data.task.link))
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
            typical / (float(data.y[scored].std()) or 1.0),
            {name: float(np.mean([_unlearned(e, name) for e in effects])) for name in columns},
        )

    def by_class(self) -> list[Self]:
        """Itself, or with several classes one for each pair that has rows enough.

        Among the rows of two classes, the softmax is a logistic model of their difference.
        """
        if self.prediction.ndim == 1:
            return [self]
        rows, found = self.rows, []
        for base, other in pairs_of_classes(rows):
            if len(np.unique(rows.unit[rows.y == other])) < FEWEST_OF_A_CLASS:
                continue
            compared, y = np.isin(rows.y, (base, other)), (rows.y == other) * 1.0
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
                size=float(y[compared].std()),
                level=rows.classes[other],
                against=rows.classes[base],
            )
            found.append(own)
        return found

    def basis_at(self, name: str, values: pd.Series) -> Floats:
        """(m, p) at these values of one confounder, less the mean over the rows; 0 elsewhere."""
        term = next(term for term in self.terms.terms if term.column == name)
        centred = term.basis(values) - term.basis(self.rows.z[name]).mean(axis=0)
        return np.asarray(centred @ self.whitening[self.terms.columns[name]])

    def others(self, name: str) -> Ints:
        """Positions of the other confounders' columns."""
        return np.delete(np.arange(self.basis.shape[1]), self.columns[name])

    def concurvity(self, name: str, threshold: float) -> Estimate:
        """The held-out R² of the function of this confounder that the features and the other
        confounders predict best. Its p-value tests that it is above `threshold`."""
        own = self.columns[name]
        left = _residual(self.hidden[:, own], self.hidden[:, self.others(name)])
        worst = np.linalg.eigh(left.T @ left)[1][:, 0]
        whole = self.basis[:, own] @ worst
        return _explained(whole, left @ worst, self.rows.unit, len(worst), threshold)

    def mediated_share(self, name: str) -> Estimate:
        """Of the variance of held-out f_X, the share that this confounder explains."""
        effect = self.input_effect - self.input_effect.mean()
        basis = self.basis[:, self.columns[name]]
        return _explained(effect, _residual(effect, basis), self.rows.unit, basis.shape[1])

    def robustness_value(self) -> Estimate:
        """Cinelli and Hazlett's, for held-out f_X as a predictor of the target given z.

        A hidden cause could account for that link only by explaining this share of each of the two.
        """
        own, rows = self.compared, self.rows.take(self.compared)
        score, target = (_residual(v[own], self.basis[own]) for v in (self.input_effect, self.y))
        sizes = score.std(), target.std()
        if min(sizes) < 1e-12:
            return Estimate(0.0, 0.0, 0.0, n=len(rows))
        score, target = score / sizes[0], target / sizes[1]
        r = float(np.mean(score * target))
        influence = (score * target - r * (score**2 + target**2) / 2) / len(rows)
        correlation = Estimate.of(r, influence, rows.unit)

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
        return np.linalg.lstsq(self.basis * chosen, self.input_effect, rcond=1e-6)[0]


def _residual(values: Floats, columns: Floats) -> Floats:
    """After least squares with an intercept, scaled up for the degrees of freedom that it used."""
    design = np.column_stack([np.ones(len(values)), columns])
    coefficients, _, rank, _ = np.linalg.lstsq(design, values, rcond=1e-6)
    freedom = max(1, len(values) - int(rank))
    return np.asarray((values - design @ coefficients) * math.sqrt(len(values) / freedom))


def _explained(
    whole: Floats, left: Floats, unit: Ints, columns: int, above: float = math.nan
) -> Estimate:
    """1 − Σleft² / Σwhole², no lower than 0, with its interval made on the log of that ratio.

    `columns` is how many functions of the confounder were tried on these rows. The p-value tests
    that the share is `above` that value, if one is given.
    """
    total, rest = float(whole @ whole), float(left @ left) + 1e-300
    if total < 1e-20:
        return Estimate.undefined("it does not vary", len(unit))
    # With nothing explained the rows show no spread, yet chance moves the share by χ²ₖ / n. That
    # has a variance of 2k / n², and of twice that where the folds train on each other's rows.
    chance = 2 * math.sqrt(columns) / count_distinct(unit)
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
    terms: ConfounderTerms, z: pd.DataFrame, split: Split, effects: AdditiveEffects
) -> Floats:
    """(3, test rows, p): `basis`, `hidden` and `instrument`, with NaN in an incomplete row.

    Each fit has its own knots and levels, so its basis is carried to the common one by least
    squares on its training rows.
    """
    own, train, test = effects.terms, z.iloc[split.train], z.iloc[split.test]
    train = train[terms.complete(train) & own.complete(train)]
    common, its = terms.basis(train), own.basis(train)
    carry = np.linalg.lstsq(its - its.mean(axis=0), common - common.mean(axis=0), rcond=1e-6)[0]
    basis = terms.basis(test) - common.mean(axis=0)
    basis[~own.complete(test)] = np.nan
    revealed = absorbed = (effects.revealed - its.mean(axis=0)) @ carry
    if effects.absorbed is not None:
        absorbed = (effects.absorbed - its.mean(axis=0)) @ carry
    return np.stack([basis, basis - revealed, basis - absorbed])
