"""The exception that means "the user can fix this"."""

import shlex
from dataclasses import dataclass

from auditor.api.formats import format_names

# The options whose value is the name of a column.
_OF_COLUMNS = {
    "target",
    "environment",
    "time",
    "event",
    "weight",
    "subject",
    "covariate",
    "prediction",
    "image_column",
}


@dataclass(frozen=True)
class Option:
    """The choice that would mend an error. The terminal and the window each word it their way."""

    key: str
    """A key of the study, such as "classes", or a plugin's setting, such as "table.decimal"."""
    choices: tuple[str, ...] = ()
    """The values to choose from, where they are known. A single one is the value to give."""
    about: str | None = None
    """The column or model that the choice is for, where the option is written NAME=VALUE."""
    ordered: bool = False
    """Whether the answer is all of `choices` in some order, and not one of them."""

    def as_sentence(self) -> str:
        """For the terminal, and for Python, whose keywords have the options' names."""
        free = "COLUMN" if self.key in _OF_COLUMNS else "LEVEL" if self.ordered else "VALUE"
        if self.ordered:
            each = format_names(self.choices, most=50)
            return f"Give the order with {self._as_typed(free)}, once for each of {each}."
        if len(self.choices) > 1:
            return f"Say which with {' or '.join(map(self._as_typed, self.choices))}."
        return (
            f"The option for that is {self._as_typed(self.choices[0] if self.choices else free)}."
        )

    def _as_typed(self, value: str) -> str:
        value = f"{self.about}={value}" if self.about else value
        if "." in self.key:
            return f"--set {shlex.quote(f'{self.key}={value}')}"
        return f"--{self.key.replace('_', '-')} {shlex.quote(value)}"


class InputError(ValueError):
    """Bad input. The message says what is wrong, where, and what to do.

    It stops the audit and is shown without a traceback. Any other exception from a plugin costs
    only that plugin's section. Where one choice would mend it, pass that as `option` and leave it
    out of the message: the terminal then names the option, and the window asks for its value.
    """

    def __init__(self, message: str = "", option: Option | None = None) -> None:
        super().__init__(message, option)
        self.message, self.option = message, option

    def __str__(self) -> str:
        return f"{self.message} {self.option.as_sentence()}" if self.option else str(self.message)
