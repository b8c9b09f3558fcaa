"""Confound Auditor: will this model hold up elsewhere, and does it lean on a confounder?"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from auditor.python_api import audit, compare, predict

__all__ = ["audit", "compare", "predict"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `auditor --help` does not wait for pandas.
    if name in __all__:
        from auditor import python_api

        return getattr(python_api, name)
    raise AttributeError(f"module 'auditor' has no attribute {name!r}")
