"""Words what the loader found wrong with the scans. It counts them, and names none."""

from auditor.api import (
    SCAN_FAULTS,
    Finding,
    Outcome,
    RowArrays,
    ScanFault,
    ScanReview,
    ScanVerdict,
    format_count,
)

_CODE = "bad-scan"
_WHICH = "The terminal and the window's Data page say which scans they are."
_LOOK = "Look at the flagged scans, and mend or replace those that are faulty."
_SHORT: dict[ScanFault, str] = {
    "modality": "of another kind",
    "intensity": "odd in intensity",
    "duplicate": "duplicated",
}
_WHY_KEPT: dict[ScanFault, str] = {
    "empty": "An empty mask may only mean that there is no lesion.",
    "flipped": "Left and right are told only from the cohort's slight asymmetry, so not for sure.",
    "modality": "Severe disease can look the same.",
    "duplicate": "Copies stay on one side of every split.",
    "repeat": "This audit keeps such scans on one side of every split. A validation that does not "
    "will look too good.",
}


def bad_scan_findings(arrays: RowArrays | None, subject: str | None) -> list[Finding]:
    if arrays is None:
        return []
    if (review := arrays.review) is None:
        return [_finding("not_applicable", "The scans were not checked for faults.")]
    flagged = [each for each in review.verdicts if each.fault]
    open_cases = [each for each in flagged if each.unusable or not each.overruled]
    total = len(review.verdicts)
    findings = [
        _concern(fault, own, total, arrays.registered, subject)
        for fault in SCAN_FAULTS
        if (own := [each for each in open_cases if each.fault == fault])
    ]
    if len(findings) > 1:
        findings.insert(0, _overall(open_cases, total))
    if accepted := len(flagged) - len(open_cases):
        brief = f"The user chose to keep {format_count(accepted, 'scan')} that the checks flagged."
        findings.append(_finding("inconclusive", brief))
    return (findings or [_clear(review)]) + _shifted(review)


def _finding(outcome: Outcome, brief: str, *more: str, advice: str | None = None) -> Finding:
    message = " ".join(filter(None, (brief, *more)))
    return Finding(code=_CODE, outcome=outcome, message=message, brief=brief, advice=advice)


def _among(verdicts: list[ScanVerdict], total: int) -> str:
    return f"{len(verdicts):,} of the {total:,} scans {'is' if len(verdicts) == 1 else 'are'}"


def _fate(verdicts: list[ScanVerdict]) -> str:
    lost = sum(each.unusable for each in verdicts)
    if 0 < lost < len(verdicts):
        return f"{lost:,} of them {'was' if lost == 1 else 'were'} left out"
    return f"{'it was' if len(verdicts) == 1 else 'they were'} {'left out' if lost else 'kept'}"


def _overall(verdicts: list[ScanVerdict], total: int) -> Finding:
    counts = {fault: sum(each.fault == fault for each in verdicts) for fault in SCAN_FAULTS}
    words = SCAN_FAULTS | _SHORT | {"repeat": "repeated"}
    kinds = ", ".join(f"{count:,} {words[fault]}" for fault, count in counts.items() if count)
    brief = f"{_among(verdicts, total)} flagged ({kinds}); {_fate(verdicts)}."
    return _finding("concern", brief, _WHICH, advice=_LOOK)


def _concern(
    fault: ScanFault, verdicts: list[ScanVerdict], total: int, registered: bool, subject: str | None
) -> Finding:
    fact, advice, why = SCAN_FAULTS[fault], _LOOK, _WHY_KEPT.get(fault, "")
    if fault == "repeat" and subject:
        fact += ", under another id"
        advice = f'Check whether ids in "{subject}" stand for one person, or for twins.'
    elif fault == "repeat":
        fact += ", and no subject is tagged"
        advice = "Tag the column that names each person as the subject (--subject)."
    elif fault == "misaligned" and registered:
        fact, why = "placed or turned unlike the others", "Registration brought them into line."
    if all(each.unusable for each in verdicts):
        why = ""
    brief = f"{_among(verdicts, total)} {fact}; {_fate(verdicts)}."
    return _finding("concern", brief, why, _WHICH, advice=advice)


def _clear(review: ScanReview) -> Finding:
    *faults, last = (_SHORT.get(f, SCAN_FAULTS[f]) for f in review.sought if f != "repeat")
    brief = (
        f"None of the {len(review.verdicts):,} scans was found to be {', '.join(faults)} or {last}."
    )
    repeats = "No person seems to recur untagged." if "repeat" in review.sought else ""
    return _finding("clear", brief, repeats, *review.limits)


def _shifted(review: ScanReview) -> list[Finding]:
    if not (shifted := [each for each in review.verdicts if each.shifted]):
        return []
    message = (
        f"{_among(shifted, len(review.verdicts))} unlike the rest in gain, contrast or noise, but "
        "like one another, as those of one site or scanner are. That is a shift and no fault."
    )
    return [Finding(code="scan-group", outcome="not_applicable", message=message)]
