"""Boosted trees as plain arrays, which hold less than XGBoost's own file and need no parser."""

import json
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from auditor.api import FEWEST_SUBJECTS, Floats, Ints, Mask
from auditor_plugins.shared.trees import TreeInputs, Trees

_NODE = np.dtype(
    [("column", "i4"), ("value", "f4"), ("blank_goes_right", "?"), ("left", "i4"), ("right", "i4")]
)


@dataclass(frozen=True)
class SavedTrees:
    """All but the last two have an entry for each node. A node comes after its children."""

    column: Ints
    """The one that it splits on, or -1 for a leaf."""
    value: NDArray[np.float32]
    """The least number, or the one level, that goes right. For a leaf, what it adds."""
    blank_goes_right: Mask
    left: Ints
    right: Ints
    root: Ints
    """Of each tree."""
    output: Ints
    """The column of the margin that each tree adds to."""

    @classmethod
    def of(cls, trees: Trees, x: TreeInputs, subjects: Ints) -> tuple[Self, int]:
        """Without the splits that single out too few of these training rows' subjects.

        Their number is returned too.
        """
        model: dict[str, Any] = {"trees": [], "tree_info": []}
        if trees.booster is not None:
            whole = json.loads(trees.booster.save_raw("json"))
            model = whole["learner"]["gradient_booster"]["model"]
        copier = _Copier(x, subjects)
        roots = [copier.copy(tree, 0, np.arange(len(subjects))) for tree in model["trees"]]
        nodes = np.array(copier.nodes, dtype=_NODE)
        fields = (nodes[name] for name in _NODE.names or ())
        ends = np.array([roots, model["tree_info"]], dtype=np.int32)
        return cls(*fields, *ends), copier.removed

    def added_to(self, offset: Floats, x: TreeInputs) -> Floats:
        margin, is_level = offset.astype(float), np.array(x.types) == "c"
        for root, output in zip(self.root, self.output, strict=True):
            waiting = [(root, np.arange(len(margin)))]
            while waiting:
                node, rows = waiting.pop()
                if (column := self.column[node]) < 0:
                    margin[rows, output] += self.value[node]
                elif max(self.left[node], self.right[node]) >= node:
                    raise ValueError("The saved trees are damaged.")
                elif len(rows):
                    split = self.value[node], is_level[column], self.blank_goes_right[node]
                    right = _goes_right(x.values[rows, column], *split)
                    waiting += [(self.left[node], rows[~right]), (self.right[node], rows[right])]
        return margin


class _Copier:
    """Copies trees from XGBoost's JSON into `nodes`, following the training rows down them."""

    def __init__(self, x: TreeInputs, subjects: Ints) -> None:
        self.nodes: list[tuple[int, float, bool, int, int]] = []
        self.removed = 0
        self._x, self._subjects = x, subjects
        self._low, self._high = inner_range(x, subjects)

    def copy(self, tree: dict[str, Any], node: int, rows: Ints) -> int:
        """The position in `nodes` of what stands for this node, which these rows reach."""
        if tree["left_children"][node] < 0:
            return self._add(-1, tree["split_conditions"][node])
        column, blank = tree["split_indices"][node], not tree["default_left"][node]
        value, is_level = np.float32(tree["split_conditions"][node]), self._x.types[column] == "c"
        if is_level:
            value = tree["categories"][
                tree["categories_segments"][tree["categories_nodes"].index(node)]
            ]
        elif not self._low[column] <= value <= self._high[column]:
            # Such a split parts blanks from numbers, at a place that gives an extreme away.
            value = np.float32(np.inf if value > self._high[column] else -np.inf)
        right = _goes_right(self._x.values[rows, column], value, is_level, blank)
        children = tree["left_children"][node], tree["right_children"][node]
        sides = zip(children, (rows[~right], rows[right]), strict=True)
        kept = [self.copy(tree, child, own) for child, own in sides if self._are_many(own)]
        if len(kept) == 2:
            return self._add(column, value, blank, *kept)
        self.removed += 1
        return kept[0] if kept else self._add(-1, _mean_leaf(tree, node))

    def _are_many(self, rows: Ints) -> bool:
        first = set(self._subjects[rows[: 4 * FEWEST_SUBJECTS]].tolist())
        return len(first) >= FEWEST_SUBJECTS or len(set(self._subjects[rows])) >= FEWEST_SUBJECTS

    def _add(
        self, column: int, value: Any, blank: bool = False, left: int = -1, right: int = -1
    ) -> int:
        self.nodes.append((column, value, blank, left, right))
        return len(self.nodes) - 1


def inner_range(x: TreeInputs, subjects: Ints | None = None) -> NDArray[np.float32]:
    """(2, columns): each number's fifth least and fifth greatest value, by subject if given."""
    ends = []
    for sign in (1, -1):
        values = sign * x.values
        if subjects is not None:
            values = pd.DataFrame(values).groupby(subjects).min().to_numpy()
        at = min(FEWEST_SUBJECTS, len(values)) - 1
        ends.append(sign * np.partition(values, at, axis=0)[at])
    everything = np.array([[-np.inf], [np.inf]], dtype=np.float32)
    return np.where(np.array(x.types) == "c", everything, np.sort(np.nan_to_num(ends), axis=0))


def _goes_right(values: Floats, value: Any, is_level: bool, blank: bool) -> Mask:
    return np.where(np.isnan(values), blank, values == value if is_level else values >= value)


def _mean_leaf(tree: dict[str, Any], node: int) -> float:
    """Of the leaves under this node, by the weight of the rows in each."""
    if tree["left_children"][node] < 0:
        return float(tree["split_conditions"][node])
    children = tree["left_children"][node], tree["right_children"][node]
    means = [_mean_leaf(tree, child) for child in children]
    return float(np.average(means, weights=[tree["sum_hessian"][child] for child in children]))
