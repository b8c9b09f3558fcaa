"""Whether a column's name says that it holds people's present age."""

import re

# What may stand beside "age" in such a name. "Age at onset" is something else.
_QUALIFIER = re.compile(
    r"\d*|at|in|of|y|yrs?|years?|m|mos?|months?|wks?|weeks?|days?|scan|mri?|imaging|visit|session|"
    r"baseline|interview|chronological|chron|true|actual|real|subject|participant|patient"
)


def names_age(column: str | None) -> bool:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z\d])", " ", column or "").casefold()
    words = [word for word in re.split(r"[\W_]+", spaced) if not _QUALIFIER.fullmatch(word)]
    return words == ["age"]
