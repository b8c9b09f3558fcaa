"""The gate between plugins and anything that is shared."""

from auditor.api import Dataset


def rows_for_saving(train: Dataset) -> tuple[Dataset, list[str]]:
    """The rows that a model which will be saved may learn from, and what was changed in them."""
    return train, []
