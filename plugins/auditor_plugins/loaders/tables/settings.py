"""The options that settle what a file leaves open."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, ConfigDict, Field

from auditor.api import Settings

DELIMITERS = {"comma": ",", "semicolon": ";", "tab": "\t", "pipe": "|", "space": " "}
_NAMES = {sign: name for name, sign in DELIMITERS.items()} | {"\\t": "tab", ".": "point"}


def _by_name(value: object) -> object:
    return _NAMES.get(value, value) if isinstance(value, str) else value


def _as_list(value: object) -> object:
    return (value,) if isinstance(value, str | int | float) else value


Texts = Annotated[tuple[str, ...], BeforeValidator(_as_list)]


class TableSettings(Settings):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    delimiter: Annotated[
        Literal["auto", "comma", "semicolon", "tab", "pipe", "space"], BeforeValidator(_by_name)
    ] = Field("auto", description="What separates the cells of a text file.")
    decimal: Annotated[Literal["auto", "point", "comma"], BeforeValidator(_by_name)] = Field(
        "auto", description="The decimal mark. The other sign then separates thousands."
    )
    dates: Literal["auto", "day-first", "month-first"] = Field(
        "auto", description="How to read a date such as 01/02/2024."
    )
    last_year: int | None = Field(
        None, ge=1900, le=2200, description="The latest year that a two-digit year can stand for."
    )
    sheet: str | None = Field(None, description="A workbook's sheet, by name or counting from 1.")
    header_row: int | None = Field(
        None, ge=0, description="The row with the column names, counting from 1; 0 if none has."
    )
    footer_rows: int | None = Field(
        None, ge=0, description="How many rows at the end are not data, not counting empty ones."
    )
    summary_rows: Literal["auto", "drop", "keep"] = Field(
        "auto", description="What to do with rows that are labelled as totals, means and the like."
    )
    align: Literal["auto", "left", "right"] = Field(
        "auto",
        description="If the header is one name off, whether its first name belongs to the first "
        "cell of each row (left) or its last name to the last cell (right).",
    )
    row_names: Literal["drop", "keep"] = Field(
        "drop", description="What to do with row names, as R and pandas save them."
    )
    labels: bool = Field(
        True,
        description="Whether the value labels of SPSS and Stata take the place of their codes.",
    )
    names: Texts = Field((), description="A name for every column, for a file with no header.")
    missing: Texts = Field(
        (), description="More spellings of missing, such as -999, or chol=0 for one column."
    )
    keep: Texts = Field(
        (), description="Spellings to take as typed: never as missing, nor as another level."
    )
