"""Tables drawn from a `Scenario`, with repeated subjects or skewed noise if asked."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special, stats

from auditor.api import Dataset, Floats, Ints
from auditor.testing import Scenario, make_dataset, unequal_sample

# The correlation between two rows of one subject, in every input and in the noise.
_ALIKE = 0.7


def sites(count: int, binary: bool, response, **more) -> Scenario:
    """Environments whose hidden states run evenly from −1 to 1."""
    states, chances = tuple(np.linspace(-1, 1, count)), tuple(map(tuple, np.eye(count)))
    return Scenario(binary, response, states=states, chances=chances, **more)


def subjects(rows: int, visits: int, rng: np.random.Generator) -> Ints:
    """Each row's subject. A subject has from 1 to 2 × `visits` − 1 rows."""
    return np.repeat(np.arange(rows), rng.integers(1, 2 * visits, rows))[:rows]


def normals(subject: Ints, columns: int, rng: np.random.Generator) -> Floats:
    """(columns, rows), each standard normal, and alike within a subject."""
    own = rng.normal(size=(columns, len(subject)))
    if subject[-1] == len(subject) - 1:
        return own
    return (1 - _ALIKE) ** 0.5 * own + _ALIKE**0.5 * rng.normal(size=own.shape)[:, subject]


def thin(frame: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Even sites keep one in four of the low outcomes, and odd ones one in three of the low x1."""
    chance = np.where(frame.site % 2, 1 - 2 / 3 * (frame.x1 < 0), 1 - 3 / 4 * (frame.y < 0.5))
    return unequal_sample(frame, pd.Series(chance), seed + 10**6)


@dataclass(frozen=True)
class World:
    """One row has the same distribution whatever `visits` is, and so the truths are the same."""

    law: Scenario
    rows: int = 1200
    visits: int = 1
    columns: int = 3
    holdout: bool = False
    """Of the last site."""
    skewed: bool = False
    """Whether a numeric target's noise is exponential."""
    thinned: bool = False
    """Whether rows are then kept unequally, and weighted. See `thin`."""

    def draw(self, seed: int) -> pd.DataFrame:
        rng = np.random.default_rng(seed)
        subject = subjects(self.rows, self.visits, rng)
        site = rng.integers(len(self.law.chances), size=self.rows)[subject]
        frame = self.at(site, rng, subject)
        return thin(frame, seed) if self.thinned else frame

    def at(self, site: Ints, rng: np.random.Generator, subject: Ints | None = None) -> pd.DataFrame:
        """Rows of these sites. `mean` is E[y | x, state], and `z` goes with `x1`."""
        law, subject = self.law, np.arange(len(site)) if subject is None else subject
        *x, of_z, of_y = normals(subject, self.columns + 2, rng)
        edges = np.cumsum(law.chances, axis=1)[site, :-1]
        u = np.array(law.states)[(rng.random(len(site))[subject, None] > edges).sum(axis=1)]
        x[0] = law.x_mean * u + law.x_sd * x[0]
        mean = law.response(x[0], x[1], u)
        if law.binary:
            mean = special.expit(mean)
            y = (special.ndtr(of_y) < mean).astype(int)
        else:
            y = mean + law.noise(x[0], x[1], u) * (
                -special.log_ndtr(of_y) - 1 if self.skewed else of_y
            )
        columns = dict(zip(self.covariates, x, strict=True))
        return pd.DataFrame(
            columns | {"z": x[0] + of_z, "site": site, "subject": subject, "y": y, "mean": mean}
        )

    @property
    def covariates(self) -> tuple[str, ...]:
        return tuple(f"x{number + 1}" for number in range(self.columns))

    def tagged(self, frame: pd.DataFrame, **roles) -> Dataset:
        if len(self.law.chances) > 1:
            held = (str(len(self.law.chances) - 1),) * self.holdout
            roles |= {"environment": "site", "holdout": held}
        if self.thinned:
            roles["weight"] = "weight"
        if self.visits > 1:
            roles["subject"] = "subject"
        return make_dataset(frame, target="y", covariates=self.covariates, **roles)

    @cached_property
    def joint(self) -> Floats:
        """p(site, x1, x2, y) on a grid, for normal noise. Half of the x1 cells are above 0."""
        law = self.law
        reach = 5 * law.x_sd + law.x_mean * np.abs(law.states).max()
        x1, x2 = np.broadcast_arrays(
            np.linspace(-reach, reach, 160)[:, None, None], np.linspace(-5, 5, 60)[:, None]
        )
        given_state = []
        for state in law.states:
            u = np.full_like(x1, state)
            response = law.response(x1, x2, u)
            if law.binary:
                of_y = special.expit(response * [-1, 1])
            else:
                of_y = stats.norm.pdf(np.linspace(-25, 25, 300), response, law.noise(x1, x2, u))
            mass = stats.norm.pdf(x1, law.x_mean * u, law.x_sd) * stats.norm.pdf(x2) * of_y
            given_state.append(mass / mass.sum())
        return np.tensordot(law.chances, given_state, axes=1) / len(law.chances)


def entropy(mass: Floats, *summed: int) -> float:
    """In bits, of what is left when these axes are summed out."""
    return float(stats.entropy(mass.sum(axis=summed).ravel(), base=2))
