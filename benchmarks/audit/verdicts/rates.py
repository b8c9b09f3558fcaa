"""The study's rates, as Markdown tables, from its lines of JSON."""

from collections.abc import Iterable, Sequence

import pandas as pd

from benchmarks.audit.verdicts.running import Line

_FACTORS = ("source", "task", "rate", "rows", "sites", "equal_sites", "held_out", "form")
_PLANTED = ("shift", "confounding", "fault")
_PLANTED_FOR = {"transfer": "shift", "confounding": "confounding", "groups": "confounding"}
_OUTCOMES = ("clear", "concern", "inconclusive")


def print_summary(lines: Sequence[Line]) -> None:
    lines = sorted({line["number"]: line for line in lines}.values(), key=lambda e: e["number"])
    audits = pd.DataFrame(map(_audit_row, lines))
    answers = pd.DataFrame(row for line in lines for row in _answer_rows(line))
    answers = answers.merge(audits, on="number")
    harmed, null = answers[answers.truth == "harm"], audits[audits.nothing_planted]
    print(
        f"{len(audits):,} audits, at {audits.seconds.mean():.2f} CPU-seconds each. "
        f"{(audits.broken != '').sum()} were refused or had a failure."
    )

    deciding = pd.DataFrame(
        {"nothing_planted": line["nothing_planted"], "open": each["outcome"] == "inconclusive"}
        for line in lines
        for each in line["findings"]
        if each["decides"] and each["outcome"] in _OUTCOMES and each["question"] in line["truths"]
    )
    # No check settles the question on groups, so to count its answers would flatter the share.
    examined = answers[answers.question != "groups"]
    unsettled = examined.outcome == "inconclusive"
    # A false Clear on transfer can show only where a true one is within reach.
    large = answers.query("question == 'transfer' and rows == 20_000 and sites == 2")
    cleared = large.outcome == "clear"
    headline = {
        "Answers that are Clear, of those with a harm (at most 1%)": harmed.outcome == "clear",
        "The same, on transfer, with 20,000 rows at two sites": cleared[large.truth == "harm"],
        "For comparison, Clear there with no shift": cleared[large.truth == "nothing"],
        "Audits with a concern, of those with nothing planted (at most 5%)": null.concerns != "",
        "The same, less a trained method's `miscalibration`": null.surely_false,
        "Answers that are a Concern, of those with a harm": harmed.outcome == "concern",
        "Answers that are Inconclusive": unsettled,
        "The same, with nothing planted": unsettled[examined.nothing_planted],
        "Deciding findings that are Inconclusive": deciding.open,
        "The same, with nothing planted in the audit": deciding.open[deciding.nothing_planted],
    }
    _print_table(["Rate", "Value"], ([name, _share(each)] for name, each in headline.items()))

    columns = [outcome.capitalize() for outcome in _OUTCOMES]
    by_truth = [*answers.groupby(["question", "truth"])]
    by_truth += [((question, "any"), own) for question, own in answers.groupby("question")]
    _print_table(
        ["Question", "Truth", *columns],
        ([*key, *_outcome_shares(own)] for key, own in sorted(by_truth, key=lambda e: e[0])),
    )
    _print_table(
        ["Question", "Harm", *columns],
        ([*key, *_outcome_shares(own)] for key, own in harmed.groupby(["question", "harm"])),
    )
    _print_table(
        ["Factor", "Level", "Harm: Clear", "Harm: Concern", "Inconclusive"]
        + [f"Nothing planted: {each}" for each in ("a concern", "Clear", "Inconclusive")],
        (
            [factor, level, *_factor_shares(own, null[null[factor] == level])]
            for factor in _FACTORS + _PLANTED
            for level, own in answers.groupby(factor)
        ),
    )

    print("\nWrongly Clear, by audit number:")
    for (question, harm), own in harmed[harmed.outcome == "clear"].groupby(["question", "harm"]):
        print(f"- {question}, {harm}: {_numbers(own)}")
    print("\nA concern with nothing planted:")
    for codes, own in null[null.concerns != ""].groupby("concerns"):
        print(f"- {codes}: {_numbers(own)}")
    print("\nA Concern on a question that had nothing, beside something planted for another:")
    beside = answers.query("truth == 'nothing' and outcome == 'concern' and not nothing_planted")
    for (question, codes), own in beside.groupby(["question", "codes"]):
        print(f"- {question}, {codes}: {_numbers(own)}")
    for cause, own in audits[audits.broken != ""].groupby("broken"):
        print(f"\nNot finished ({_numbers(own)}): {cause}")


def _audit_row(line: Line) -> Line:
    concerns = {each["code"] for each in line["findings"] if each["outcome"] == "concern"}
    failures = [each["message"] for each in line["findings"] if each["outcome"] == "failed"]
    # A method that is fitted to few rows can really be miscalibrated.
    may_be_true = {"miscalibration"} if line["design"]["form"] == "trained" else set()
    return line["design"] | {
        "number": line["number"],
        "nothing_planted": line["nothing_planted"],
        "seconds": line["seconds"],
        "concerns": ", ".join(sorted(concerns)),
        "surely_false": bool(concerns - may_be_true),
        "broken": line.get("refusal", " ".join(failures)),
    }


def _answer_rows(line: Line) -> Iterable[Line]:
    """One for each question that has a truth, answered or not, so that runs share denominators."""
    outcomes = {answer["question"]: answer["outcome"] for answer in line["answers"]}
    concerns = [each for each in line["findings"] if each["outcome"] == "concern"]
    for question, truth in line["truths"].items():
        codes = {each["code"] for each in concerns if each["question"] == question}
        yield {
            "number": line["number"],
            "question": question,
            "truth": truth,
            "harm": line["design"][_PLANTED_FOR.get(question, "fault")],
            "outcome": outcomes.get(question),
            "codes": ", ".join(sorted(codes)),
        }


def _factor_shares(answers: pd.DataFrame, null_audits: pd.DataFrame) -> list[str]:
    harmed = answers.outcome[answers.truth == "harm"]
    null = answers.outcome[answers.nothing_planted]
    counted = [harmed == "clear", harmed == "concern", answers.outcome == "inconclusive"]
    counted += [null_audits.concerns != "", null == "clear", null == "inconclusive"]
    return list(map(_share, counted))


def _outcome_shares(answers: pd.DataFrame) -> list[str]:
    return [_share(answers.outcome == outcome) for outcome in _OUTCOMES]


def _share(counted: pd.Series) -> str:
    return f"{counted.mean():.1%} ({counted.sum():,} of {len(counted):,})" if len(counted) else ""


def _numbers(rows: pd.DataFrame) -> str:
    return " ".join(map(str, rows.number))


def _print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print()
    for row in (columns, ["---"] * len(columns), *rows):
        print(f"| {' | '.join(map(str, row))} |")
