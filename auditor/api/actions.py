"""Changes to the study that a finding offers. The window makes each in one click."""

from typing import Self

from auditor.api.errors import Option
from auditor.api.record import Record


class Action(Record):
    """An `Option` with its value, which is the only one of its `choices`."""

    label: str
    """For a button, such as 'Ignore "x"'."""
    option: Option
    label_for_all: str | None = None
    """For a button that takes it together with the others of this wording, on findings alike."""

    @classmethod
    def ignore(cls, column: str, label_for_all: str | None = None) -> Self:
        option = Option("ignore", (column,))
        return cls(label=f'Ignore "{column}"', option=option, label_for_all=label_for_all)

    @classmethod
    def tag_as_subject(cls, column: str) -> Self:
        return cls(label=f'Tag "{column}" as the subject', option=Option("subject", (column,)))

    @classmethod
    def use_remedy(cls, id: str) -> Self:
        return cls(label=f'Use the remedy "{id}"', option=Option("remedy", (id,)))

    @classmethod
    def blank(cls, setting: str, column: str, code: str) -> Self:
        """`setting` is a loader's list of codes for a missing value, each as COLUMN=CODE."""
        option = Option(setting, (f"{column}={code}",))
        label = f'Blank {code} in "{column}"'
        return cls(label=label, option=option, label_for_all="Blank these codes")
