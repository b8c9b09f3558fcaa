"""One way to write numbers, counts and names, for every renderer and every message."""

import datetime
import math
import re
from collections.abc import Iterable

# Where the list separator is a semicolon, a spreadsheet starts a new cell there despite the quotes.
_BEFORE_FORMULA = re.compile(r'(?:^|(?<=[;\t\r\n]))(?=[\s"]*[-=+@＝＋－＠])')


def inert(text: str) -> str:
    """With an apostrophe wherever a spreadsheet would otherwise start a formula."""
    return _BEFORE_FORMULA.sub("'", text)


def format_number(value: float | None) -> str:
    """Three decimals near 1, fewer for large values and two significant digits for tiny ones."""
    if value is None or not math.isfinite(value):
        return "undefined"
    size = abs(value)
    if size < 1e-12:
        return "0"
    if size < 0.001 or size >= 1e9:
        return f"{value:.2g}" if size >= 1e-4 else f"{value:.1e}"
    return f"{value:,.{3 if size < 10 else 1 if size < 1000 else 0}f}"


def format_interval(value: float | None, low: float | None, high: float | None) -> str:
    """Such as "0.054 (0.047 to 0.061)", or the value alone if an end is undefined."""
    if low is None or high is None or not math.isfinite(low + high):
        return format_number(value)
    return f"{format_number(value)} ({format_number(low)} to {format_number(high)})"


def format_count(number: int, noun: str) -> str:
    """Such as "1 row" or "2,000 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def format_p(p_value: float | None) -> str:
    if p_value is None or not math.isfinite(p_value):
        return "undefined"
    return "< 0.0001" if p_value < 1e-4 else f"{p_value:.2g}"


def format_time(time: float, is_date: bool) -> str:
    """A value of `Dataset.time`: a number, or a date with its time of day if it has one."""
    if not is_date:
        return f"{time:.12g}"
    instant = datetime.datetime(1970, 1, 1) + datetime.timedelta(seconds=round(time * 86400))
    return instant.isoformat(" ", "minutes").removesuffix(" 00:00")


def capitalised(text: str) -> str:
    """With a capital first letter. Unlike `str.capitalize`, it leaves the others as they are."""
    return text[0].upper() + text[1:]


def uncapitalised(text: str) -> str:
    """To stand within a sentence. An abbreviation keeps its capitals."""
    return text if text[1:2].isupper() else text[:1].lower() + text[1:]


def format_label(name: str) -> str:
    """A measure's name for a heading: "label_shift" gives "Label shift"."""
    return capitalised(name.replace("_", " "))


def format_group(subgroup: str, level: str) -> str:
    """Such as "sex: F, age: 60 to 70", from the keys of a measure, which join a pair with " × "."""
    columns, levels = subgroup.split(" × "), level.split(" × ")
    if len(columns) != len(levels):
        columns, levels = [subgroup], [level]
    return ", ".join(f"{column}: {each}" for column, each in zip(columns, levels, strict=True))


def format_names(names: Iterable[str], most: int = 8, last: str = "and") -> str:
    """Quoted names for a sentence, such as '"A", "B" and 3 more'."""
    quoted = [f'"{name}"' for name in names]
    if len(quoted) > most:
        quoted[most:] = [f"{len(quoted) - most:,} more"]
    return f" {last} ".join(filter(None, [", ".join(quoted[:-1]), *quoted[-1:]]))
