"""Which rows are compared with which, and where there are too few to rule anything out."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from auditor.api import FEWEST_SUBJECTS, Dataset, Floats, Ints, Mask, count_units
from auditor.api.environments import environment_groups
from auditor.api.stats import FEWEST_UNITS, effective_units_by, relative_weights

_MOST_GROUPS = 60
_MOST_UNJUDGED_SHARE = 0.1
_TRAINING = "the training rows"


@dataclass(frozen=True)
class Groups:
    """Environments, each to be set against the training rows or else against all the others."""

    code: Ints
    """Each row's group, with no gaps."""
    names: tuple[str | None, ...]
    """Each group's environment. None for the training rows, and for the smallest ones together."""
    units: Ints
    effective: Floats
    """How many units of equal weight each group's are worth."""
    mass: Floats
    """Each group's total weight, on the scale of rows."""
    against_training: bool
    """Whether group 0 is the training rows."""
    unjudged: tuple[str, ...] = ()
    """The environments that are too small for a difference to be ruled out there."""
    can_be_clear: bool = True
    """Whether the others are enough to speak for the table."""

    @classmethod
    def of(cls, data: Dataset) -> Self:
        group, listed, whole = environment_groups(data, _MOST_GROUPS, FEWEST_SUBJECTS)
        names = [*listed[:-1], listed[-1] if whole else None]
        code, asked = group[data.environment], np.ones(len(data), dtype=bool)
        against_training = 0 < data.is_held_out.sum() < len(data)
        if against_training:
            asked = data.is_held_out
            code, names = np.where(asked, code + 1, 0), [None, *names]
        present, code = np.unique(code, return_inverse=True)
        names, units = [names[each] for each in present], count_units(data.unit, code)
        effective = effective_units_by(data.unit, code, data.weight)
        weights = relative_weights(data.weight, len(data))
        judged = (effective >= FEWEST_UNITS) & np.array([name is not None for name in names])
        left_out = asked & ~judged[code]
        unjudged = tuple(data.environments[each] for each in np.unique(data.environment[left_out]))
        if against_training:
            # Whoever holds an environment out is asking about that very one.
            enough = effective[0] >= FEWEST_UNITS and not unjudged
        else:
            enough = judged.sum() > 1 and weights @ left_out / len(data) <= _MOST_UNJUDGED_SHARE
        sizes = units, effective, np.bincount(code, weights).astype(float)
        return cls(code, tuple(names), *sizes, bool(against_training), unjudged, bool(enough))

    @classmethod
    def one_against_training(
        cls, there: Mask, name: str, unit: Ints, weights: Floats | None
    ) -> Self:
        """The rows `there` are those of the environment `name`, and the rest are training rows."""
        code = there.astype(int)
        effective = effective_units_by(unit, code, weights, 2)
        unjudged = (name,) if effective[1] < FEWEST_UNITS else ()
        mass = np.bincount(code, relative_weights(weights, len(code)), 2).astype(float)
        sizes = count_units(unit, code, 2), effective, mass
        return cls(
            code, (None, name), *sizes, True, unjudged, bool(effective.min() >= FEWEST_UNITS)
        )

    def __len__(self) -> int:
        return len(self.names)

    @property
    def compared(self) -> Ints:
        """The groups that get a size. Of two, the second says everything."""
        enough = (self.units >= FEWEST_SUBJECTS) & (self.reference_units >= FEWEST_SUBJECTS)
        enough[0] &= not self.against_training and len(self) > 2
        return np.flatnonzero(enough)

    @property
    def judged(self) -> Mask:
        """For each compared group, whether a Clear has to hold there."""
        named = np.array([name is not None for name in self.names])
        return np.asarray(named & (self.effective >= FEWEST_UNITS))[self.compared]

    @property
    def reference(self) -> Floats:
        """(groups, groups): in each group's row, 1 for the groups that it is set against."""
        if self.against_training:
            return np.tile(np.eye(len(self))[0], (len(self), 1))
        return 1 - np.eye(len(self))

    def stands_for(self, sampled: Ints) -> Floats:
        """For each group, the mean weight that a row stands for, in a sample of these codes."""
        return self.mass / np.bincount(sampled)

    @property
    def weight(self) -> Floats:
        """The mean weight of each group's rows."""
        return self.stands_for(self.code)

    @property
    def reference_units(self) -> Floats:
        return np.asarray(self.reference @ self.units)

    @property
    def fewest_effective(self) -> Floats:
        """For each compared group, the effective units of the smaller side. At least 2."""
        sides = self.effective, self.reference @ self.effective
        return np.asarray(np.minimum(*sides)[self.compared].clip(2))

    @property
    def between(self) -> str:
        """What is compared, to follow "between"."""
        if not self.against_training:
            return "environments"
        return f"{self.here(1)} and {_TRAINING}" if len(self) == 2 else "training and held-out rows"

    @property
    def anywhere(self) -> str:
        """What a bound covers, to follow the thing that is bounded."""
        if len(self) == 2:
            return f"between {self.here(1)} and {self.there}"
        if self.against_training:
            return f"between any held-out environment and {_TRAINING}"
        return f"between any {'sizeable ' if self.unjudged else ''}environment and the others"

    def here(self, group: int) -> str:
        name = self.names[group]
        return "the smallest environments together" if name is None else f'"{name}"'

    @property
    def there(self) -> str:
        """What each group is set against."""
        if self.against_training:
            return _TRAINING
        return self.here(0) if len(self) == 2 else "the other environments"
