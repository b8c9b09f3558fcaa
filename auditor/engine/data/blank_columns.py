"""Says which covariates are blank or constant, everywhere or throughout an environment."""

import numpy as np

from auditor.api import Dataset, format_names

_MOST_ENVIRONMENTS = 10


def describe_blank_columns(data: Dataset, fewest_rows: int) -> list[str]:
    """Environments with under `fewest_rows` are passed over, as they may be blank by chance."""
    blank, constant = [], []
    blank_in: dict[int, list[str]] = {}
    sizes = np.bincount(data.environment)
    for name, column in data.x.items():
        known = column.notna().to_numpy()
        if not known.any():
            blank.append(str(name))
        elif known.all():
            constant += [str(name)] * bool((column == column.iloc[0]).all())
        else:
            counts = np.bincount(data.environment[known], minlength=len(sizes))
            for code in np.flatnonzero((counts == 0) & (sizes >= fewest_rows)).tolist():
                blank_in.setdefault(code, []).append(str(name))
    notes = [
        f"{what} in every row, and so of no use to a model: {format_names(names)}."
        for what, names in (("Blank", blank), ("Constant", constant))
        if names
    ]
    return notes + [
        f'Blank throughout "{data.environments[code]}": {format_names(blank_in[code])}.'
        for code in sorted(blank_in)[:_MOST_ENVIRONMENTS]
    ]
