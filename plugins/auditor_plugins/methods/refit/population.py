"""The population whose confounders a prediction is averaged over."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from auditor.api import FEWEST_SUBJECTS, Context, Floats, InputError, Source, format_names
from auditor.api.confounder_terms import ConfounderTerms, LevelTerm
from auditor.api.stats import Link, inverse_link

_BINS = 128


@dataclass(frozen=True)
class Population:
    """The distribution of f_Z, as a histogram: each bin's mean effect and its share of the rows."""

    effects: Floats
    shares: Floats

    @classmethod
    def of(cls, effects: Floats) -> Self:
        # Averaged a few at a time, so that no bin gives away one subject's confounders.
        group = np.arange(len(effects)) * max(1, len(effects) // FEWEST_SUBJECTS) // len(effects)
        effects = (np.bincount(group, np.sort(effects)) / np.bincount(group))[group]
        edges = np.linspace(effects.min(), effects.max(), _BINS + 1)[1:-1]
        _, bins, counts = np.unique(
            np.searchsorted(edges, effects), return_inverse=True, return_counts=True
        )
        return cls(np.bincount(bins, effects) / counts, counts / len(effects))

    def marginalise(self, eta: Floats, link: Link) -> Floats:
        """meanⱼ g⁻¹(η + f_Z(zⱼ)) for each η (n,)."""
        total = np.zeros(len(eta))
        for effect, share in zip(self.effects, self.shares, strict=True):
            total += share * inverse_link(eta + effect, link)
        # The shares may sum to a rounding error above 1.
        return total.clip(max=1) if link == "logit" else total


def read_population(path: Path, terms: ConfounderTerms, context: Context) -> pd.DataFrame:
    """A table's column for each of the confounders in `terms`."""
    cells = context.read_table(Source(files=(path,))).cells
    if absent := [name for name in terms.columns if name not in cells.columns]:
        raise InputError(
            f'The population table "{path.name}" has no column {format_names(absent)}. It needs '
            "one for each confounder, named as in the data."
        )
    columns = {}
    for term in terms.terms:
        name, known = term.column, term.levels if isinstance(term, LevelTerm) else None
        try:
            values = context.read_column(cells[name], known)
        except InputError as error:
            raise InputError(f'In the population table "{path.name}": {error}') from None
        unread = cells[name][values.isna()].astype("string")
        if known is not None:
            values = values.where(values.isin(known))
        elif len(stray := unread[unread.str.contains(r"\d", na=False)]):
            raise InputError(
                f'Column "{name}" of the population table "{path.name}" has '
                f'"{stray.iloc[0]}", which is not a plain number. Correct it, or '
                "leave the cell blank."
            )
        if values.isna().all():
            wanted = "numbers" if known is None else f"the levels {format_names(known)}"
            raise InputError(
                f'Column "{name}" of the population table "{path.name}" has no usable value. '
                f"It should hold {wanted}."
            )
        if blank := int(values.isna().sum()):
            context.note(
                f'In {blank:,} of the {len(values):,} rows of the population table, "{name}" is '
                "blank or a rare or unseen level. They were given the mean effect of the rest."
            )
        columns[name] = values
    return pd.DataFrame(columns, index=cells.index)
