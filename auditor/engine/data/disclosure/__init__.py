from auditor.engine.data.disclosure.flow import shared_flow
from auditor.engine.data.disclosure.inputs import rows_for_checks, rows_for_saving, with_pooled_ends
from auditor.engine.data.disclosure.outputs import Gate, keeps_an_extreme

__all__ = [
    "Gate",
    "keeps_an_extreme",
    "rows_for_checks",
    "rows_for_saving",
    "shared_flow",
    "with_pooled_ends",
]
