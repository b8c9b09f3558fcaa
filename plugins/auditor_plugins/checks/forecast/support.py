"""Whether new rows lie among the labelled ones, where a forecast has something to go on.

Rows are counted in cells along one direction at a time: each input, the prediction, the line from
the labelled rows' centre to the environment's, and the distance from that centre. The worst
direction stands for all. A classifier for each environment would see more, and cost far more.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from auditor.api import Floats, Ints, count_units
from auditor.api.stats import is_category, sample_units, sum_by, wilson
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


def measure_support(
    known: Cases, new: Cases, inputs: AllInputs, margins: tuple[Floats, Floats], seed: int
) -> dict[int, Support]:
    """By environment of `new`. `margins` are those of the known and of the new predictions."""
    codes = np.unique(new.environment)
    drawn = (
        sample_units(known.unit, _LABELLED_ROWS, seed),
        sample_units(new.unit, _NEW_ROWS_EACH * len(codes), seed, new.environment),
    )
    known, new = known.take(drawn[0]), new.take(drawn[1])
    site = np.searchsorted(codes, new.environment)
    units = count_units(new.unit, site)

    names: list[str | None] = []
    found = []
    for name, values in inputs.columns.items():
        if is_category(values):
            levels = values.cat.codes.to_numpy().astype(int) + 1
            cells = levels[known.at], levels[new.at]
        else:
            cells = _cells(values.to_numpy()[known.at], values.to_numpy()[new.at])
        names.append(str(name))
        found.append(_compare(*cells, site, units))
    for old, own in zip(margins[0][drawn[0]].T, margins[1][drawn[1]].T, strict=True):
        found.append(_compare(*_cells(old, own), site, units))
    if inputs.columns.shape[1] > 1:
        found += _jointly(known, new, inputs.encoded.linear, site, seed)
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
    """As `_compare`. Half of the rows choose each direction, and the other half are counted."""
    x = x[:, :_MOST_JOINT_COLUMNS]
    first = sample_units(known.unit, len(known) // 2, seed)
    if first.all() or not x.shape[1]:
        return
    learning = x[known.at[first]]
    centre = learning.mean(axis=0)
    learning = learning - centre
    # The ridge keeps directions that so few rows cannot measure from looking rare.
    ridge = (0.01 + x.shape[1] / len(learning)) * np.eye(x.shape[1])
    variances, axes = np.linalg.eigh(learning.T @ learning / len(learning) + ridge)
    whiten = (axes / np.sqrt(variances)).astype(np.float32)
    old, own = ((x[rows] - centre) @ whiten for rows in (known.at[~first], new.at))
    distances = (np.linalg.norm(each, axis=1) for each in (old, own))
    yield _compare(*_cells(*distances), site, count_units(new.unit, site))

    choosing = np.random.default_rng(seed).random(new.unit.max() + 1)[new.unit] < 0.5
    along = np.zeros((3, site.max() + 1))
    for at, direction in enumerate(sum_by(own, site, choosing.astype(float)).astype(np.float32)):
        if len(rows := np.flatnonzero((site == at) & ~choosing)):
            alone = np.zeros(len(rows), dtype=int)
            cells = _cells(old @ direction, own[rows] @ direction)
            along[:, at] = _compare(*cells, alone, count_units(new.unit[rows], alone))[:, 0]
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


def _compare(old: Ints, new: Ints, site: Ints, units: Ints) -> Floats:
    """(3, sites): the `outside`, `excess` and `scarcity` of `Support`, from each row's cell."""
    counts = np.bincount(old, minlength=new.max() + 1)
    rows = np.bincount(site)
    is_outside = counts[new] < _FEWEST_IN_CELL
    outside = np.bincount(site, is_outside) / rows
    # Each labelled row, were it left out, would be outside this often (Good and Turing).
    chance = counts[counts <= _FEWEST_IN_CELL].sum() / len(old)
    excess = ((wilson(outside, units.astype(float))[0] - chance) / max(1 - chance, 1e-9)).clip(0)

    # Pairs of an environment's rows that share a cell estimate q² without bias.
    pairs, together = np.unique((site * len(counts) + new)[~is_outside], return_counts=True)
    at, cell = np.divmod(pairs, len(counts))
    ratios = np.bincount(at, together * (together - 1) * len(old) / counts[cell], len(rows))
    return np.array([outside, excess, ratios / (rows * (rows - 1)).clip(1)])
