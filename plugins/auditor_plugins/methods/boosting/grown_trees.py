"""Between XGBoost and plain arrays: the columns that it is given, and the trees that it grew."""

import json
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from auditor.api import Floats, Ints
from auditor.api.stats import bin_numbers
from auditor_plugins.methods.boosting.saved_trees import SavedTrees
from auditor_plugins.shared.trees import TreeInputs, Trees

# With more copies than this share of the columns, blanks cost less than filling them does.
_MOST_COPIES = 0.25
_FEWEST_BINS, _XGBOOSTS_BINS = 64, 256
# The sums of more bins than this, over all columns, do not stay in the processor's cache.
_MOST_BINS_IN_ALL = 2**14


def binned(x: TreeInputs) -> TreeInputs:
    """With each number lowered to the start of one of about 2 √rows bins, or fewer in a wide table.

    With few rows or many columns, the search through the bins is most of a tree's cost. Fewer of
    XGBoost's own, which hold equal shares of the rows, would blur a long tail. These narrow towards
    both ends.
    """
    share = _MOST_BINS_IN_ALL // max(1, x.types.count("q"))
    bins = max(_FEWEST_BINS, min(int(2 * len(x.values) ** 0.5), share))
    if bins >= _XGBOOSTS_BINS:
        return x
    shares = np.sin(np.linspace(0, np.pi / 2, bins, endpoint=False)) ** 2
    values = x.values.copy("F")
    for column, kind in zip(values.T, x.types, strict=True):
        if kind == "c":
            continue
        known = ~np.isnan(column)
        ordered = np.sort(column[known])
        if np.count_nonzero(np.diff(ordered)) >= bins:
            starts = ordered[(shares * len(ordered)).astype(int)]
            # Negated, it counts the starts that lie above each number.
            column[known] = starts.take(bins - 1 - bin_numbers(-starts, -column[known]))
    return TreeInputs(values, x.types)


@dataclass(frozen=True)
class FilledColumns:
    """Training columns with no blank, on which XGBoost grows trees twice as fast.

    A number with blanks is given twice, with those below and then above all its values, so that a
    split may still send them either way. A constant one is left out.
    """

    x: TreeInputs
    source: Ints
    """For each column of `x`, the one that it was made from."""
    blanks: Ints
    """Whether they stand below (-1) or above (1) its values, or else 0."""

    @classmethod
    def of(cls, x: TreeInputs) -> Self:
        """No category of `x` has a blank."""
        has_blanks = np.asarray(np.isnan(x.values).any(axis=0))
        varies = np.flatnonzero(has_blanks | (x.values != x.values[0]).any(axis=0))
        twice = np.flatnonzero(has_blanks)
        if len(twice) > _MOST_COPIES * len(varies):
            return cls(x, np.arange(len(x.types)), np.zeros(len(x.types), dtype=int))
        source = np.append(varies, twice)
        both = TreeInputs(x.values[:, source], tuple(x.types[at] for at in source))
        blanks = np.append(-1 * has_blanks[varies], np.ones_like(twice))
        return cls(both.filled(above=range(len(varies), len(source))), source, blanks)


@dataclass(frozen=True)
class GrownTrees:
    """Trees for the columns before they were filled. The arrays have an entry for each node."""

    trees: SavedTrees
    cover: Floats
    """The curvature of the training rows that reach it."""
    gain: Floats

    @classmethod
    def of(cls, grown: Trees, columns: FilledColumns) -> Self:
        model: dict[str, Any] = {"trees": [], "tree_info": []}
        if grown.booster is not None:
            whole = json.loads(grown.booster.save_raw("json"))
            model = whole["learner"]["gradient_booster"]["model"]

        def nodes(name: str, kind: type) -> NDArray[Any]:
            # XGBoost lists a node before its children.
            return np.fromiter(chain(*(tree[name][::-1] for tree in model["trees"])), kind)

        sizes = np.array([len(tree["parents"]) for tree in model["trees"]], dtype=np.int32)
        root = sizes.cumsum(dtype=np.int32) - 1
        left, right = (
            np.where(child < 0, -1, root.repeat(sizes) - child)
            for child in (nodes("left_children", np.int32), nodes("right_children", np.int32))
        )
        filled, value = nodes("split_indices", np.int32), nodes("split_conditions", np.float32)
        value[nodes("split_type", bool)] = nodes("categories", np.float32)
        side = columns.blanks[filled]
        blank = np.where(side == 0, ~nodes("default_left", bool), side > 0)
        column = np.where(left < 0, -1, columns.source[filled]).astype(np.int32)
        output = np.array(model["tree_info"], dtype=np.int32)
        trees = SavedTrees(column, value, blank, left, right, root, output)
        return cls(trees, nodes("sum_hessian", float), nodes("loss_changes", float))

    @cached_property
    def _splits_by_depth(self) -> list[Ints]:
        trees, found, nodes = self.trees, [], self.trees.root
        while len(nodes := nodes[trees.column[nodes] >= 0]):
            found.append(nodes)
            nodes = np.concatenate([trees.left[nodes], trees.right[nodes]])
        return found

    @cached_property
    def means(self) -> Floats:
        """Of the leaves under each node, by their cover."""
        means = self.trees.value.astype(float)
        for nodes in reversed(self._splits_by_depth):
            children = np.array([self.trees.left[nodes], self.trees.right[nodes]])
            means[nodes] = np.average(means[children], axis=0, weights=self.cover[children])
        return means

    def attributions(self, most: int, origins: Ints) -> Floats:
        """(nodes, columns): what each of the `most` columns with the most gain adds on the way.

        A split's column is credited with the change in the mean (Saabas), as in XGBoost's
        approximate SHAP values. Exact ones take longer than the training. Columns of the same
        `origins` count as one.
        """
        trees, means, splits = self.trees, self.means, self.trees.column >= 0
        origin = np.append(origins, -1)[trees.column]
        gains = np.bincount(origin[splits], self.gain[splits])
        main = np.argsort(-gains, kind="stable")[: min(most, np.count_nonzero(gains))]
        added = np.zeros((len(means), len(main)), dtype=np.float32)
        for nodes in self._splits_by_depth:
            credited = origin[nodes, None] == main
            for children in (trees.left[nodes], trees.right[nodes]):
                change = means[children] - means[nodes]
                added[children] = added[nodes] + credited * change[:, None]
        return added
