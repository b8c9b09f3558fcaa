"""The gate between plugins and anything that is shared: reports, and saved models.

Nothing shared describes fewer than `FEWEST_SUBJECTS` subjects, or gives a value of a column that
names people. `inputs` keeps such things from plugins in the first place, and `outputs` takes them
out of whatever a plugin returns.
"""

from auditor.engine.disclosure.inputs import rows_for_checks, rows_for_saving
from auditor.engine.disclosure.outputs import Gate

__all__ = ["Gate", "rows_for_checks", "rows_for_saving"]
