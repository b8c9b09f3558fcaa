"""Boosted trees as plain arrays, which hold less than XGBoost's own file and need no parser."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from auditor.api import FEWEST_SUBJECTS, Floats, Ints, Mask
from auditor_plugins.shared.trees import TreeInputs

_NODE = np.dtype(
    [("column", "i4"), ("value", "f4"), ("blank_goes_right", "?"), ("left", "i4"), ("right", "i4")]
)
_ROWS_AT_ONCE = 2**14


@dataclass(frozen=True)
class SavedTrees:
    """All but the last two have an entry for each node.

    A tree's nodes stand together, and a node comes after its children.
    """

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

    def without_small_groups(
        self, x: TreeInputs, subjects: Ints, means: Floats
    ) -> tuple[Self, int]:
        """Without the splits that single out too few of these training rows' subjects.

        Their number is returned too. A node that loses both children takes its value from `means`.
        """
        copier = _Copier(self, means, x, subjects)
        roots = [copier.copy(root, np.arange(len(subjects))) for root in self.root]
        nodes = np.array(copier.nodes, dtype=_NODE)
        fields = (nodes[name] for name in _NODE.names or ())
        ends = np.array([roots, self.output], dtype=np.int32)
        return type(self)(*fields, *ends), copier.removed

    def sums(self, x: TreeInputs, width: int, *values: NDArray[Any]) -> list[NDArray[Any]]:
        """Each of `values` (nodes, ...), summed over the leaves that a row reaches.

        The sums are (margin's width, rows, ...).
        """
        sums = [np.zeros((width, len(x.values), *v.shape[1:]), v.dtype) for v in values]
        for start in range(0, len(x.values), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            columns = list(np.asfortranarray(x.values[rows]).T)
            for tree, output in enumerate(self.output):
                first = int(self.root[tree - 1]) + 1 if tree else 0
                leaves = self._leaves_reached(first, int(self.root[tree]), columns, x.types)
                for into, each in zip(sums, values, strict=True):
                    into[output, rows] += each[first:].take(leaves, axis=0)
        return sums

    def _leaves_reached(
        self, first: int, root: int, columns: list[Floats], types: tuple[str, ...]
    ) -> Ints:
        """Each row's, counted from the `first` node of a tree.

        Every split is tried on all rows, from the leaves up. Arithmetic on whole arrays of bytes is
        several times as fast as following each row down.
        """
        small = np.min_scalar_type(root - first)
        fields = (getattr(self, name)[first : root + 1].tolist() for name in _NODE.names or ())
        reached: dict[int, Any] = {}
        for node, (at, value, blank, left, right) in enumerate(zip(*fields, strict=True), first):
            if at < 0:
                reached[node] = np.array(node - first, small)
                continue
            if left == right or left not in reached or right not in reached:
                raise ValueError("The saved trees are damaged.")
            goes = _goes_right(columns[at], value, types[at] == "c", blank).view(np.uint8)
            on_left = reached.pop(left)
            reached[node] = on_left ^ (goes * (on_left ^ reached.pop(right)))
        return np.asarray(reached[root], dtype=np.intp)


class _Copier:
    """Copies trees into `nodes`, following the training rows down them."""

    def __init__(self, trees: SavedTrees, means: Floats, x: TreeInputs, subjects: Ints) -> None:
        self.nodes: list[tuple[int, float, bool, int, int]] = []
        self.removed = 0
        self._trees, self._means, self._subjects = trees, means, subjects
        self._columns, self._types = np.ascontiguousarray(x.values.T), x.types
        self._low, self._high = inner_range(x, subjects)

    def copy(self, node: int, rows: Ints) -> int:
        """The position in `nodes` of what stands for this node, which these rows reach."""
        trees = self._trees
        column, value, blank = trees.column[node], trees.value[node], trees.blank_goes_right[node]
        if column < 0:
            return self._add(-1, value)
        if not self._low[column] <= value <= self._high[column]:
            # Such a split parts blanks from numbers, at a place that gives an extreme away.
            value = np.float32(np.inf if value > self._high[column] else -np.inf)
        values = self._columns[column].take(rows)
        right = _goes_right(values, value, self._types[column] == "c", blank)
        sides = (trees.left[node], rows.compress(~right)), (trees.right[node], rows.compress(right))
        kept = [self.copy(child, own) for child, own in sides if self._are_many(own)]
        if len(kept) == 2:
            return self._add(column, value, blank, *kept)
        self.removed += 1
        return kept[0] if kept else self._add(-1, self._means[node])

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
    ends, is_number = [], np.array([kind != "c" for kind in x.types], dtype=bool)
    numbers = x.values[:, is_number]
    for sign in (1, -1):
        values = sign * numbers
        if subjects is not None:
            values = pd.DataFrame(values).groupby(subjects).min().to_numpy()
        at = min(FEWEST_SUBJECTS, len(values)) - 1
        ends.append(sign * np.partition(values, at, axis=0)[at])
    limits = np.full((2, len(is_number)), [[-np.inf], [np.inf]], dtype=np.float32)
    limits[:, is_number] = np.sort(np.nan_to_num(ends), axis=0)
    return limits


def _goes_right(values: Floats, value: Any, is_level: bool, blank: bool) -> Mask:
    # Every comparison with a blank is false.
    if is_level:
        return np.asarray((values == value) | np.isnan(values) if blank else values == value)
    return np.asarray(~(values < value) if blank else values >= value)
