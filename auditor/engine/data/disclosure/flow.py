"""The flow of exclusions as a report may show it."""

from auditor.api import Table


def filter_reason(text: str) -> str:
    """The key in `Table.dropped` of a filter that the report shows as `text`."""
    return f'fails "{text}"'


def shared_flow(dropped: dict[str, int], table: Table) -> dict[str, int]:
    """Rows left out, by reason and in order. Of the steps that left out none, filters stay.

    A filter's count describes its rows, as "age > 89" does. So one that left out too few subjects
    is counted together with the next step, or else the one before.
    """
    filters = list(map(filter_reason, table.filters.values()))
    steps = [([reason], rows) for reason, rows in dropped.items() if rows or reason in filters]
    while True:
        used = [at for at, (_, rows) in enumerate(steps) if rows]
        small = [at for at in used if set(steps[at][0]) <= set(table.few_dropped)]
        if not small or len(used) == 1:
            return {", or ".join(reasons): rows for reasons, rows in steps}
        place = min(used.index(small[0]), len(used) - 2)
        first, second = used[place : place + 2]
        reasons, rows = steps.pop(second)
        steps[first] = steps[first][0] + reasons, steps[first][1] + rows
