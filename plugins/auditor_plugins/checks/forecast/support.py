"""Whether new rows lie among the labelled ones, where a forecast has something to go on.

Rows are counted in cells along one direction at a time: each input, the prediction, the line from
the labelled rows' centre to the environment's, and the distance from that centre. The worst
direction stands for all. A classifier for each environment would see more, and cost far more.
Whether a cell holds labelled rows is a matter of plain counts. Shares of rows are weighted.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from auditor.api import Floats, Ints
from auditor.api.arrays import dense
from auditor.api.stats import (
    distinct_codes,
    effective_units_by,
    is_category,
    kish_size,
    sample_units,
    sum_by,
    wilson,
)
from auditor_plugins.checks.forecast.cases import AllInputs, Cases

_FEWEST_IN_CELL = 3
_ROWS_PER_CELL, _FEWEST_CELLS, _MOST_CELLS = 50, 4, 20
_NEW_ROWS_EACH, _LABELLED_ROWS = 1000, 20_000
_MOST_JOINT_COLUMNS = 600


@dataclass(frozen=True)
class Support:
    """Of one environment."""

    outside: float = 0.0
    """The share of its rows in cells that hold hardly any labelled row."""
    excess: float = 0.0
    """The part of that which chance does not explain."""
    column: str | None = None
    """The input in which they lie outside. None for the prediction, or several inputs together."""
    scarcity: float = 1.0
    """How many labelled rows are worth one that is drawn like its own: Σ q²/p over the cells."""


@dataclass(frozen=True)
class _Sides:
    """The weights of the labelled and of the new rows, and the sites of the latter."""

    old: Floats
    new: Floats
    site: Ints
    units: Floats
    """How many independent ones each site's rows are worth."""

    @classmethod
    def of(cls, known: Cases, new: Cases, site: Ints) -> Self:
        return cls(known.weight, new.weight, site, effective_units_by(new.unit, site, new.weight))

    def compare(self, old: Ints, new: Ints) -> Floats:
        """(3, sites): the `outside`, `excess` and `scarcity` of `Support`, from the rows' cells."""
        counts = np.bincount(old, minlength=new.max() + 1)
        is_outside = counts[new] < _FEWEST_IN_CELL
        outside = np.bincount(self.site, self.new * is_outside) / np.bincount(self.site, self.new)
        # Each labelled row, were it left out, would be outside this often (Good and Turing).
        chance = np.average(counts[old] <= _FEWEST_IN_CELL, weights=self.old)
        excess = ((wilson(outside, self.units)[0] - chance) / max(1 - chance, 1e-9)).clip(0)

        # p is a cell's effective size over that of all the labelled rows.
        totals, squares = (np.bincount(old, each) for each in (self.old, self.old**2))
        rarity = kish_size(self.old) * squares / (totals**2).clip(1e-300)
        # Pairs of an environment's rows that share a cell estimate q² without bias.
        cells, cell = distinct_codes((self.site * len(counts) + new)[~is_outside])
        at, code = np.divmod(cells, len(counts))
        together = _pairs(cell, self.new[~is_outside]) * rarity[code]
        every = _pairs(self.site, self.new).clip(1e-12)
        return np.array([outside, excess, np.bincount(at, together, len(every)) / every])


def _pairs(group: Ints, weights: Floats) -> Floats:
    """In each group, the sum over ordered pairs of rows of the product of their weights."""
    return np.asarray(np.bincount(group, weights) ** 2 - np.bincount(group, weights**2))


def measure_support(
    known: Cases, new: Cases, inputs: AllInputs, margins: tuple[Floats, Floats], seed: int
) -> dict[int, Support]:
    """By environment of `new`. `margins` are those of the known and of the new predictions."""
    codes = distinct_codes(new.environment)[0]
    drawn = (
        sample_units(known.unit, _LABELLED_ROWS, seed),
        sample_units(new.unit, _NEW_ROWS_EACH * len(codes), seed, new.environment),
    )
    known, new = known.take(drawn[0]), new.take(drawn[1])
    site = np.searchsorted(codes, new.environment)
    sides = _Sides.of(known, new, site)

    names: list[str | None] = []
    found = []
    for name, values in inputs.columns.items():
        if is_category(values):
            levels = values.cat.codes.to_numpy().astype(int) + 1
            cells = levels[known.at], levels[new.at]
        else:
            cells = _cells(values.to_numpy()[known.at], values.to_numpy()[new.at])
        names.append(str(name))
        found.append(sides.compare(*cells))
    for old, own in zip(margins[0][drawn[0]].T, margins[1][drawn[1]].T, strict=True):
        found.append(sides.compare(*_cells(old, own)))
    if inputs.columns.shape[1] > 1:
        found += _jointly(known, new, dense(inputs.encoded.linear), site, seed)
    names += [None] * (len(found) - len(names))

    outside, excess, scarcity = np.array(found).transpose(1, 2, 0)
    # Where a single input does nearly as much as any direction, it is the better explanation.
    worst = (excess * np.where([name is None for name in names], 0.8, 1)).argmax(axis=1)
    return {
        int(code): Support(
            float(outside[at, worst[at]]),
            float(excess[at, worst[at]]),
            names[worst[at]],
            float(max(1.0, scarcity[at].max())),
        )
        for at, code in enumerate(codes)
    }


def _jointly(known: Cases, new: Cases, x: Floats, site: Ints, seed: int) -> Iterator[Floats]:
    """As `_Sides.compare`. Half of the rows choose each direction, and the others are counted."""
    x = x[:, :_MOST_JOINT_COLUMNS]
    first = sample_units(known.unit, len(known) // 2, seed)
    if first.all() or not x.shape[1]:
        return
    learning, weights, counted = x[known.at[first]], known.weight[first], known.take(~first)
    centre = np.average(learning, 0, weights).astype(np.float32)
    learning = (learning - centre) * np.sqrt(weights / weights.mean(), dtype=np.float32)[:, None]
    # The ridge keeps directions that so few rows cannot measure from looking rare.
    ridge = (0.01 + x.shape[1] / len(learning)) * np.eye(x.shape[1])
    variances, axes = np.linalg.eigh(learning.T @ learning / len(learning) + ridge)
    whiten = (axes / np.sqrt(variances)).astype(np.float32)
    old, own = ((x[rows] - centre) @ whiten for rows in (counted.at, new.at))
    distances = (np.linalg.norm(each, axis=1) for each in (old, own))
    yield _Sides.of(counted, new, site).compare(*_cells(*distances))

    choosing = np.random.default_rng(seed).random(new.unit.max() + 1)[new.unit] < 0.5
    along = np.zeros((3, site.max() + 1))
    for at, direction in enumerate(sum_by(own, site, choosing * new.weight).astype(np.float32)):
        if len(rows := np.flatnonzero((site == at) & ~choosing)):
            alone = np.zeros(len(rows), dtype=int)
            cells = _cells(old @ direction, own[rows] @ direction)
            along[:, at] = _Sides.of(counted, new.take(rows), alone).compare(*cells)[:, 0]
    yield along


def _cells(old: Floats, new: Floats) -> tuple[Ints, Ints]:
    """Cells of equal width, which go on beyond the `old` values. Blanks have the cell 0."""
    present = old[~np.isnan(old)]
    count = int(np.clip(len(present) // _ROWS_PER_CELL, _FEWEST_CELLS, _MOST_CELLS))
    low, high = np.quantile(present, [0.005, 0.995]) if len(present) else (0.0, 0.0)
    # Nearly constant values still need a width, within which only rounding differs.
    width = (high - low) / count or 1e-6 * (abs(low) or 1.0)

    def cell(values: Floats) -> Ints:
        steps = np.rint((values - low) / width).clip(-count, 2 * count)
        return np.asarray(np.nan_to_num(steps + count + 1), dtype=int)

    return cell(old), cell(new)
