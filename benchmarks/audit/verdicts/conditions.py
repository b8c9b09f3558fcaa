"""Conditions that a right report meets. Each returns what is wrong, or None."""

import re
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from scipy.stats import chi2
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from auditor.api import Finding, Report

Condition = Callable[[Report, pd.DataFrame], str | None]

_ADVISES_REFIT = re.compile(
    r'(?<!not )\b(use|prefer|choose) (the )?"?refit\b|\brefit"? is (the )?(safer|better|best)', re.I
)
_CAUSAL_ORDER = re.compile(
    r"\b(if|unless|provided)\b[^.]*\b(before|preced|consequence|follows|caused by|result of)", re.I
)


def answer(question: str, *outcomes: str, method: str | None = None, saying: str = "") -> Condition:
    """The answer has one of these outcomes, and its message matches `saying`."""

    def fault(report: Report, _: pd.DataFrame) -> str | None:
        own = (a for a in report.answers if a.question == question and method in (None, a.method))
        found = next(own, None)
        name = f"the answer on {question}" + (f" for {method}" if method else "")
        if found is None or found.outcome not in outcomes:
            return f"{name} is {found.outcome if found else 'missing'}"
        return None if re.search(saying, found.message) else f"{name} omits {saying}"

    return fault


def concern(*codes: str, **about: str) -> Condition:
    """Any of these codes is a concern."""
    return lambda report, _: (
        None if _findings(report, codes, "concern", about) else f"no concern of {'/'.join(codes)}"
    )


def never(outcome: str, *codes: str, **about: str) -> Condition:
    """No finding with any of these codes has this outcome."""

    def fault(report: Report, _: pd.DataFrame) -> str | None:
        found = _findings(report, codes, outcome, about)
        return f"{found[0].code} is {outcome}" if found else None

    return fault


def reported(code: str, **about: str) -> Condition:
    """There is such a finding, whatever its outcome."""
    return lambda report, _: None if _findings(report, (code,), None, about) else f"no {code}"


def measure(name: str, low: float, high: float, **about: str) -> Condition:
    """The first such measure, which is the overall one, lies in this range."""

    def fault(report: Report, _: pd.DataFrame) -> str | None:
        own = [m for s in report.sections for m in s.measures if m.name == name and _is(m, about)]
        if not own or own[0].value is None:
            return f"no measure {name}"
        return None if low <= own[0].value <= high else f"{name} is outside {low} to {high}"

    return fault


def silent_on(pattern: str) -> Condition:
    return lambda report, _: (
        f"it says {pattern}" if re.search(pattern, " ".join(_passages(report)), re.I) else None
    )


def read_as(task: str) -> Condition:
    return lambda report, _: (
        None if (found := report.provenance.roles.task) == task else f"the task is {found}"
    )


def refit_advised_only_with_its_condition(report: Report, _: pd.DataFrame) -> str | None:
    """Advice to use the refit says that the confounder must come first."""
    bare = (p for p in _passages(report) if _ADVISES_REFIT.search(p))
    return None if all(map(_CAUSAL_ORDER.search, bare)) else "the refit is advised outright"


def refit_not_advised(report: Report, _: pd.DataFrame) -> str | None:
    chosen = _findings(report, ("recommendation",), "clear", {"method": "refit"})
    advised = chosen or any(map(_ADVISES_REFIT.search, _passages(report)))
    return "the refit is advised" if advised else None


def ordinary_model_not_passed(report: Report, table: pd.DataFrame) -> str | None:
    """The answers may be about the refit. About any other method, confounding is a concern."""
    if any(each.method == "refit" for each in report.answers):
        return None
    return answer("confounding", "concern")(report, table)


def where_likelihood_ratio_rejects(condition: Condition) -> Condition:
    """The condition is waived unless a test of the sites' intercepts rejects at the 1% level."""

    def fault(report: Report, table: pd.DataFrame) -> str | None:
        def deviance(columns: pd.DataFrame) -> float:
            fit = LogisticRegression(C=np.inf).fit(columns, table.outcome)
            return 2 * log_loss(table.outcome, fit.predict_proba(columns), normalize=False)

        inputs = table.drop(columns=["outcome", "site"])
        sites = pd.get_dummies(table.site, drop_first=True)
        p_value = chi2.sf(deviance(inputs) - deviance(inputs.join(sites)), sites.shape[1])
        return condition(report, table) if p_value < 0.01 else None

    return fault


def _findings(
    report: Report, codes: tuple[str, ...], outcome: str | None, about: dict[str, str]
) -> list[Finding]:
    own = (f for f in report.findings if f.code in codes and outcome in (None, f.outcome))
    return [finding for finding in own if _is(finding, about)]


def _is(record: object, about: dict[str, str]) -> bool:
    return all(getattr(record, key) == value for key, value in about.items())


def _passages(report: Report) -> Iterator[str]:
    """Each piece of text that a reader may take on its own."""
    yield from (each.message for each in report.answers)
    yield from (section.summary for section in report.sections)
    for finding in report.findings:
        yield f"{finding.message} {finding.advice or ''}"
        yield finding.brief or ""
