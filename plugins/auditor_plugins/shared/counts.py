"""Whether a count or a rate may be shown."""

from auditor.api import FEWEST_SUBJECTS, Ints, Mask, count_distinct


def can_be_told(marked: Mask, subject: Ints) -> bool:
    """False if the rows that are `marked`, or the others, are of only a few subjects."""
    counts = (count_distinct(subject[side]) for side in (marked, ~marked))
    return not any(0 < count < FEWEST_SUBJECTS for count in counts)
