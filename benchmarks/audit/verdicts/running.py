"""Runs many audits cheaply through the real engine, and keeps each as a line of JSON."""

import argparse
import json
import os
import pickle
import tempfile
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import Future
from functools import cache
from pathlib import Path
from typing import Any
from unittest.mock import patch

import pandas as pd

from auditor.api import Report
from auditor.engine.audit import plan
from auditor.engine.audit.run import run_audit
from auditor.engine.data.loading import from_frame
from auditor.engine.plugins.registry import Registry
from auditor.engine.running.jobs import Job, JobResult
from auditor.engine.running.workers import Workers
from auditor.engine.study import Study, revise

Line = dict[str, Any]

_FINDING_FIELDS = {"code", "outcome", "question", "method", "environment", "feature", "confounder"}


class InProcess(Workers):
    """Does each job at once in this process, on one thread."""

    def __init__(self) -> None:
        super().__init__(cores=1, keep_tables=False)

    def submit_job(self, job: Job) -> Future[JobResult]:
        future: Future[JobResult] = Future()
        # As for a worker, the job and its result are copies.
        future.set_result(pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(job))())))
        return future


def audit(
    table: pd.DataFrame,
    choices: dict[str, Any],
    seed: int,
    checks: Collection[str] = (),
    whole: bool = False,
) -> Report:
    """The default audit, less the checks that can raise no concern, or with only these `checks`.

    With `whole`, it has both. Each has the chance of a false alarm that it has by default.
    """
    choose_all = plan.choose_checks

    def is_wanted(check: plan.PlannedCheck) -> bool:
        can_alarm = check.plugin.makes_tests or bool(check.plugin.concerns)
        return check.plugin.id in checks or (can_alarm and (whole or not checks))

    def choose(*arguments: Any) -> list[plan.PlannedCheck]:
        return list(filter(is_wanted, choose_all(*arguments)))

    study = revise(Study(seed=seed, device="cpu"), choices)
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.dict(os.environ, AUDITOR_CACHE=folder),
        patch.object(plan, "choose_checks", choose),
    ):
        return run_audit(study, _registry(), InProcess(), table=from_frame(table)).report


@cache
def _registry() -> Registry:
    return Registry()


def verdicts_of(report: Report) -> Line:
    """Its answers and findings. Of the findings, a concern or a failure keeps its message."""
    findings = []
    for section in report.sections:
        signs = {concern.code for concern in section.concerns if not concern.decides}
        for finding in section.findings:
            kept = {"check": section.check, **finding.model_dump(include=_FINDING_FIELDS)}
            kept["decides"] = finding.question is not None and finding.code not in signs
            if finding.outcome in ("concern", "failed"):
                kept["message"] = finding.message
            findings.append(kept)
    return {"answers": [answer.model_dump() for answer in report.answers], "findings": findings}


def print_verdicts(report: Report) -> None:
    for answer in report.answers:
        print(f"{answer.question} ({answer.method}): {answer.outcome}\n    {answer.message}")
    for section in report.sections:
        print(f"\n[{section.check}] {section.summary}")
        for finding in section.findings:
            about = ", ".join(filter(None, (finding.method, finding.environment, finding.feature)))
            print(f"  {finding.code} ({about}): {finding.outcome}\n      {finding.message}")


def add_part_option(parser: argparse.ArgumentParser) -> None:
    def part(text: str) -> slice:
        index, count = map(int, text.split("/"))
        if not 1 <= index <= count:
            raise ValueError(text)
        return slice(index - 1, None, count)

    parser.add_argument(
        "--part", type=part, default="1/1", metavar="I/N", help="Do the Ith of N parts, from 1."
    )


def read_lines(files: Iterable[Path]) -> Iterator[Line]:
    for file in files:
        if file.exists():
            yield from map(json.loads, file.read_text(encoding="utf-8").splitlines())


def append_line(file: Path, line: Line) -> None:
    # One unbuffered write, so that several parts can share a file.
    with file.open("ab", buffering=0) as stream:
        stream.write(json.dumps(line).encode() + b"\n")
