"""What a finished audit consists of."""

from dataclasses import dataclass

from auditor.api import FitRequest, Ints, Matching, Predictions, Report, ScanMap


@dataclass(frozen=True)
class Audit:
    """The report, and the row-level results that must stay out of it."""

    report: Report
    row: Ints
    """Each used row's position among the input's data rows."""
    classes: tuple[str, ...]
    predictions: dict[FitRequest, Predictions]
    matching: Matching | None
    maps: tuple[ScanMap, ...] = ()
