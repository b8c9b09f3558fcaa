"""Generated cases with known answers, for interval_coverage.py.

Each module whose name has no leading underscore is a family, named for its check. It has
`CASES: dict[str, Case]`, and its docstring says what the intervals claim and where the truth is
from.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple


class Reading(NamedTuple):
    """One interval beside its truth. Those with the same `measure` are counted together."""

    measure: str
    low: float | None
    high: float | None
    truth: float


Case = Callable[[int], Iterable[Reading]]
"""From a seed, the readings of one audit."""
