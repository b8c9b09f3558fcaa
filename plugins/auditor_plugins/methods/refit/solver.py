"""The numerical core: a ridge-penalised additive last layer, for many penalties at once.

    g(E[y]) = intercept + Φβ + Bγ,    minimising  deviance / 2 + λ|β|² / 2

For the softmax, each class has its own intercept, β and γ, which sum to 0 over the classes. For
cumulative logits, each cut between grades has its own intercept, and they share β and γ.

Φ is residualised on B and rotated to its principal axes, which makes the design's columns
orthogonal. It is all matrix products, on the device of the inputs. With `axes` and `newton`,
this module needs nothing but torch and numpy.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from auditor_plugins.methods.refit.axes import (
    Axes,
    centre,
    mean_row,
    product,
    sum_of_squares,
    threads_left_to_numpy,
    weigh,
)
from auditor_plugins.methods.refit.newton import (
    AnyDesign,
    CumulativeDesign,
    Design,
    Link,
    link_of,
    mean_of,
    minimise,
    weight_of,
)

# A longer path starts from a rough one of this many penalties, and then needs a step or two.
_SKETCH_PENALTIES = 16
_SKETCH_TOLERANCE = 1e-2


@dataclass(frozen=True)
class Path:
    """One column per penalty: `intercept` (L,), `beta` (q, L) and `gamma` (p, L).

    Classes add an axis before the last to each of them, and cuts to the intercept alone.
    `unshrunk` (d, L) is the coefficient of each axis, times its curvature plus its penalty. That
    changes little with the penalty (not at all for the identity link), so it starts another path.
    """

    intercept: Tensor
    beta: Tensor
    gamma: Tensor
    penalties: Tensor
    unshrunk: Tensor

    def linear_predictor(self, features: Tensor, terms: Tensor) -> Tensor:
        """(n, L), or (n, classes or cuts, L)."""
        effect = product(features, self.beta) + product(terms, self.gamma)
        return self.intercept + (effect[:, None] if self.intercept.ndim == effect.ndim else effect)

    def unshrunk_near(self, penalties: Tensor) -> Tensor:
        """Interpolated in log λ along this falling path, and held level beyond its ends."""
        known, wanted = -self.penalties.log(), -penalties.log()
        after = torch.searchsorted(known, wanted).clamp(max=len(known) - 1)
        before = (after - 1).clamp(min=0)
        share = ((wanted - known[before]) / (known[after] - known[before])).nan_to_num().clamp(0, 1)
        return self.unshrunk[..., before].lerp(self.unshrunk[..., after], share)


class Problem:
    """Features Φ (n, q), confounder terms B (n, p) and a target (n,), ready to be solved.

    Neither matrix needs to be centred or of full rank, and either may have no columns. The target
    of the softmax is (n, classes) indicators, and that of cumulative logits (n, cuts) indicators
    of lying above each cut. Each row's deviance counts by its entry in `row_weights`, once those
    have a mean of 1.
    """

    def __init__(
        self,
        features: Tensor,
        terms: Tensor,
        y: Tensor,
        link: Link,
        row_weights: Tensor | None = None,
    ) -> None:
        features, terms, self._y, self._link = features.double(), terms.double(), y.double(), link
        if row_weights is not None:
            row_weights = row_weights.double() / row_weights.double().mean()
        self._row_weights = row_weights
        self._means = mean_row(features, row_weights), mean_row(terms, row_weights)
        self._terms = Axes.of_centred(terms, row_weights)
        centred, scores = centre(features, row_weights), self._terms.scores
        products = product(weigh(scores, row_weights).T, centred)
        self._projection = products / self._terms.eigenvalues[:, None]
        size = sum_of_squares(centred, row_weights)
        residuals = centred.addmm_(scores, self._projection, alpha=-1)
        self._features = Axes.of(residuals, size, row_weights)
        self._null_intercept = link_of(mean_row(self._y, row_weights), link)[..., None]
        self._null_weight = weight_of(mean_of(self._null_intercept[None], link), link)[0]
        if link == "softmax":
            # With one weight for all classes, a start that is made from it still sums to 0.
            self._null_weight = self._null_weight.mean(dim=0).expand_as(self._null_weight)
        self._designs: dict[int, AnyDesign] = {}

    @property
    def spectrum(self) -> Tensor:
        """The sum of squares along each principal axis of the residualised features."""
        return self._features.eigenvalues

    def penalties(self, count: int) -> Tensor:
        """A falling grid, from one that all but removes the features to one that spares them."""
        spectrum = self.spectrum
        if not len(spectrum):
            return self._y.new_ones(1)
        weight = self.curvature(self._null_weight)
        largest = weight * spectrum[0] * 100
        smallest = weight * spectrum[-1].clamp(min=1e-6 * spectrum[0]) / 1000
        steps = torch.linspace(0, 1, count, dtype=torch.float64, device=spectrum.device)
        penalties: Tensor = largest * (smallest / largest) ** steps
        return penalties

    def curvature(self, weight: Tensor) -> Tensor:
        """Of the loss in one slope, for each unit of its axis's sum of squares. `weight` is the
        rows' mean dμ/dη, for one penalty."""
        return weight.sum() if self._link == "cumulative" else weight.mean()

    @threads_left_to_numpy()
    def solve(
        self,
        penalties: Tensor,
        term_penalty: Tensor | float = 0.0,
        rank: int | None = None,
        tolerance: float = 1e-14,
        near: Path | None = None,
    ) -> Path:
        """Newton's method on falling `penalties`, until it expects to gain under `tolerance` × Σy.

        A small `term_penalty` on the total effect of B, or one for each of `penalties`, keeps it
        finite when a confounder separates the classes. With a `rank`, β is confined to that many
        leading axes. `near` is an earlier path of this problem and rank, to start from.
        """
        rotation = self._features.rotation[:, :rank]
        design, penalties = self._design(rotation.shape[1]), penalties.double()
        first = design.cuts if isinstance(design, CumulativeDesign) else 1
        split, diagonal = first + len(self._terms.eigenvalues), design.diagonal(self._null_weight)
        penalty = penalties.expand(*diagonal.shape[:-1], -1).clone()
        penalty[:first], penalty[first:split] = 0, term_penalty
        y, theta = self._y[..., None], torch.zeros_like(penalty)
        theta[:first], curvature = self._null_intercept, diagonal + penalty
        if self._link == "identity":
            deviations = weigh(y - self._null_intercept, self._row_weights)
            theta += design.transposed_times(deviations) / curvature
        else:
            if near is None and len(penalties) > 2 * _SKETCH_PENALTIES:
                few = np.linspace(0, len(penalties) - 1, _SKETCH_PENALTIES, dtype=int).tolist()
                of_terms = penalty[split - 1][..., few]
                near = self.solve(penalties[few], of_terms, rank, _SKETCH_TOLERANCE)
            start = near.unshrunk_near(penalties) / curvature if near else theta
            theta = minimise(design, y, self._link, penalty, start, tolerance, self._row_weights)
        beta = product(rotation, theta[split:])
        gamma = product(self._terms.rotation, theta[first:split] - product(self._projection, beta))
        at_means = product(self._means[0][None], beta) + product(self._means[1][None], gamma)
        intercept = (theta[:first] - at_means).view(*self._y.shape[1:], -1)
        return Path(intercept, beta, gamma, penalties, theta * curvature)

    def _design(self, rank: int) -> AnyDesign:
        if rank not in self._designs:
            fixed = self._terms.scores
            if self._link == "cumulative":
                slopes = Design.of(fixed, self._features, rank)
                self._designs[rank] = CumulativeDesign(slopes, self._y.shape[1])
            else:
                fixed = torch.cat([fixed.new_ones(len(fixed), 1), fixed], dim=1)
                self._designs[rank] = Design.of(fixed, self._features, rank)
        return self._designs[rank]
