"""Held-out losses of a last layer, by penalty and rank, from all folds at once."""

from collections.abc import Sequence
from math import inf, log

import numpy as np

from auditor_plugins.shared.last_layer.arrays import (
    Array,
    HostArray,
    beside,
    namespace,
    to_host,
    weigh,
    zeros,
)
from auditor_plugins.shared.last_layer.axes import nonzero
from auditor_plugins.shared.last_layer.links import means_and_losses
from auditor_plugins.shared.last_layer.solver import TOLERANCE, Problem

# Steps along the falling grid of penalties: where a search begins, and how far it then looks.
_WINDOW = np.arange(-1, 3)
_REACH = 3
# A survey tries every third penalty. The smallest are much the slowest to solve, so it goes by
# stages, and is abandoned once its loss has risen to this multiple of the best.
_SURVEY = ((2, 5, 8, 11), (14, 17), (20, 23))
_OVERFITTED = 1.25
# Least squares has found nothing unless it saves the loss of this many rows.
_ROWS_OF_A_FINDING = 6
# With so many classes, each has few rows and ends far from where Newton's method starts. The way
# there is much the same for every penalty, so one goes ahead.
_OUTPUTS_WORTH_A_PILOT = 5
# Losses within this ratio are a tie.
_NEARLY_BEST = 1 + 1e-5


class CrossValidation:
    """Each fit leaves out the rows at one of these `folds` of positions."""

    def __init__(self, problem: Problem, folds: Sequence[HostArray]) -> None:
        self._problem, y, whole = problem, problem.y, problem.components.axes
        longest = max(map(len, folds))
        # Folds are padded to one length by rows that have no weight.
        rows, counted = np.zeros((len(folds), longest), int), np.zeros((len(folds), longest))
        trained = np.ones((len(folds), y.shape[1]))
        for number, fold in enumerate(folds):
            rows[number, : len(fold)], counted[number, : len(fold)] = fold, 1
            trained[number, fold] = 0
        self._held, self._held_weights = beside(y, rows), beside(y, counted)
        if whole.weights is not None:
            self._held_weights *= whole.weights[0, self._held]
        self.axes, self._held_scores = problem.components.without(
            self._held, self._held_weights, weigh(beside(y, trained), whole.weights)
        )
        self._solved: dict[tuple[int, float], Array] = {}
        """By rank and penalty, (F, outputs, k) coefficients of each fit's own axes."""

    def fit(self, penalties: HostArray, term_penalty: float, ranks: HostArray) -> Array:
        """(F, L, outputs, k) coefficients of the axes of all rows. Each fit starts from the most
        similar one so far."""
        problem, pairs, start = self._problem, list(zip(ranks, penalties, strict=True)), None
        if not self._solved and len(pairs) > 1 and len(problem.y) >= _OUTPUTS_WORTH_A_PILOT:
            middle = [len(pairs) // 2]
            self.fit(penalties[middle], term_penalty, ranks[middle])
        if self._solved:
            start = namespace(problem.y).stack([self._most_similar(*pair) for pair in pairs], 1)
        theta = problem.fit(self.axes, penalties, term_penalty, ranks, TOLERANCE, start)
        self._solved |= {pair: theta[:, number] for number, pair in enumerate(pairs)}
        return self.axes.rotated(theta)

    def consensus(self, rank: int, penalty: float) -> Array | None:
        """A start for the fit of all rows: the mean of the folds' fits, if there are any.

        Counts get none, as a fold may predict a vast one for an outlier that it left out.
        """
        if not self._solved or self._problem.link == "log":
            return None
        return self.axes.rotated(self._most_similar(rank, penalty)[:, None]).mean(0, keepdims=True)

    def _most_similar(self, rank: int, penalty: float) -> Array:
        distances = {pair: (pair[0] != rank, abs(log(pair[1] / penalty))) for pair in self._solved}
        return self._solved[min(distances, key=distances.__getitem__)]

    def squares(
        self, y: Array, penalties: HostArray, term_penalty: float, ranks: Sequence[int]
    ) -> HostArray:
        """(ranks, penalties, outputs) held-out squared errors of ridge regressions of `y`.

        They are the errors of all rows less those of the training rows. On orthogonal axes, each
        of those is Σy² − Σ θ (2 × product − size × θ), which needs no pass over the rows.
        """
        axes, whole = self.axes, self._problem.components.axes
        y = y - self._problem.mean(y)[0, 0]
        products, all_products = axes.products(y), whole.products(y)
        table = np.tile(penalties[:, None, None], axes.sizes.shape[1])
        table[..., : axes.fixed], table[..., 0] = term_penalty, 0
        sizes, errors = axes.sizes[:, None, None], zeros(y, len(ranks), len(penalties), len(y))
        errors += (y[:, self._held] ** 2 * self._held_weights).sum((1, 2))
        theta = products / nonzero(sizes + beside(y, table))
        explained = theta * (2 * products - sizes * theta)
        for number, rank in enumerate(ranks):
            kept = slice(axes.fixed + rank)
            own = axes.rotated(theta[..., kept])
            of_all = own * (2 * all_products - whole.sizes * own)
            errors[number] += explained[..., kept].sum((0, -1)) - of_all.sum((0, -1))
        return to_host(errors)

    def losses(self, penalties: HostArray, term_penalty: float, ranks: HostArray) -> HostArray:
        """Half the held-out deviance, for each pair of a penalty and a rank."""
        theta, problem = self.fit(penalties, term_penalty, ranks), self._problem
        flat = theta.reshape(len(theta), -1, theta.shape[-1]) @ self._held_scores.mT
        margins = flat.reshape(*theta.shape[:-1], flat.shape[-1])
        y = problem.y[:, self._held].swapaxes(0, 1)[:, None]
        losses = means_and_losses(margins, y, problem.link)[1]
        return to_host((losses * self._held_weights[:, None, None]).sum((0, 2, 3)))

    def search(
        self, penalties: HostArray, term_penalty: float, ranks: Sequence[int], margin: float = inf
    ) -> HostArray:
        """(ranks, penalties) `losses`, which are infinite where they were not needed.

        Least squares, which is the first Newton step, costs almost nothing for the whole grid. So
        each rank starts at the penalty that is best for that, and walks on while its loss falls.
        Outliers can mislead least squares, so for counts, or where it finds nothing, the grid is
        surveyed as well. Otherwise a rank is passed over if its squared error exceeds that of a
        larger one by the share `margin`.
        """
        problem = self._problem
        y = problem.y.sum(0, keepdims=True) if problem.link == "cumulative" else problem.y
        weight = problem.null_curvature
        by_output = self.squares(y, penalties / weight, term_penalty / weight, ranks)
        squares: HostArray = by_output.sum(axis=2)
        if problem.link == "identity":
            return squares / 2
        found = squares.min() < squares[0, 0] * (1 - _ROWS_OF_A_FINDING / y.shape[1])
        survey = [] if found and problem.link != "log" else list(_SURVEY)
        losses, grid = np.full_like(squares, np.inf), np.arange(len(penalties))
        # The largest penalty that is as good, since from a level stretch there is no way down.
        wanted = np.isin(grid - _ties(squares).argmax(axis=1)[:, None], _WINDOW)
        if not survey:
            best = squares.min(axis=1)
            with_more_axes = np.minimum.accumulate(best[::-1])[::-1]
            wanted[best > with_more_axes * (1 + margin)] = False
        tried, hopeful = np.zeros_like(wanted), np.ones((len(ranks), 1), dtype=bool)
        while True:
            stage = np.isin(grid, survey.pop(0) if survey else ())
            wanted = (wanted | (stage & hopeful)) & ~tried
            if wanted.any():
                rows, columns = np.nonzero(wanted)
                losses[wanted] = self.losses(penalties[columns], term_penalty, np.take(ranks, rows))
            elif not survey:
                return losses
            tried |= wanted
            if stage.any():
                hopeful &= losses[:, stage][:, -1:] <= _OVERFITTED * losses.min(axis=1)[:, None]
            distance = np.abs(grid - losses.argmin(axis=1)[:, None])
            at_an_edge = ((distance == 1) & ~tried).any(axis=1) & (_ties(losses).sum(axis=1) == 1)
            wanted = at_an_edge[:, None] & (distance <= _REACH)


def _ties(losses: HostArray) -> HostArray:
    """Where in each row the loss is as good as its best."""
    return np.asarray(losses <= _NEARLY_BEST * losses.min(axis=1, keepdims=True))
