"""The exception that means "the user can fix this"."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Option:
    """The choice that would mend an error. The terminal and the window each word it their way."""

    key: str
    """A key of the study, such as "classes", or a plugin's setting, such as "table.decimal"."""
    choices: tuple[str, ...] = ()
    """The values to choose from, where they are known."""
    about: str | None = None
    """The column or model that the choice is for, where the option is written NAME=VALUE."""
    ordered: bool = False
    """Whether the answer is all of `choices` in some order, and not one of them."""

    def as_sentence(self) -> str:
        """For the terminal, and for Python, whose keywords have the options' names."""
        start = f"--set {self.key}=" if "." in self.key else f"--{self.key.replace('_', '-')} "
        start += f"{self.about}=" if self.about else ""
        if self.ordered:
            return f"Give the order with {start}LEVEL, once for each of {', '.join(self.choices)}."
        return f"Say which with {' or '.join(start + c for c in self.choices or ('VALUE',))}."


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
