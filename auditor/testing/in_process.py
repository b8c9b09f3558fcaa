"""Runs plugins in the calling process, where a debugger can reach them."""

from dataclasses import replace
from functools import cache
from typing import Any

import pandas as pd

from auditor.api import Check, CheckContext, Dataset, Outline, Predictions, Roles, Section, Source
from auditor.engine.audit.jobs import analysis_by, requests_of, section_of
from auditor.engine.audit.plan import ALPHA
from auditor.engine.data.binding import bind
from auditor.engine.data.dependence import alpha_for
from auditor.engine.data.loading import from_frame
from auditor.engine.data.splits import make_splits
from auditor.engine.models.fitting import fit_split
from auditor.engine.models.known_rows import narrow
from auditor.engine.plugins.registry import Registry
from auditor.engine.running.context import USUAL_ALPHA, JobContext
from auditor.engine.study import Study

installed_plugins = cache(Registry)


def make_dataset(frame: pd.DataFrame, **roles: Any) -> Dataset:
    """`roles` are the fields of `Roles`. Survival keeps its censored rows: see `Dataset.known`."""
    return bind(from_frame(frame), Roles(**roles), Source()).data


def make_context(**study: Any) -> CheckContext:
    """`study` may give `seed`, `device`, `estimator`, `transforms` and `settings`."""
    return JobContext(Study(**study), installed_plugins(), alpha=ALPHA)


def run_check(check: Check, data: Dataset, methods: tuple[str, ...] = (), **study: Any) -> Section:
    """The check's section, after the fits that it asks for. It has all of the audit's 5%."""
    context = JobContext(Study(**study), installed_plugins(), alpha=alpha_for(data, ALPHA))
    fit_requests(check, data, methods, context)
    return section_after_steps(check, data, context)


def section_after_steps(check: Check, data: Dataset, context: JobContext) -> Section:
    """The context has the fits. A step's exception is raised."""
    data = narrow(data, context)
    context.steps = {step: step.run(data, context) for step in check.steps(data, context)}
    return section_of(check, data, context)


def fit_requests(
    check: Check, data: Dataset, methods: tuple[str, ...], context: JobContext
) -> None:
    """Gives the context its splits, and the analyses and predictions that the check asks for."""
    context.splits = make_splits(data, context.seed).splits
    # The check itself need not be installed, and may use its own analysis.
    planning = replace(context)
    rows = narrow(data, planning)
    known = {each.id: each for each in (*context.registry.all(Check), type(check))}
    for id in check.uses:
        if id in known and not known[id].needs.unmet(Outline.of(data)):
            used = check if id == check.id else context.create(Check, id)
            alpha = context.alpha if used is check else USUAL_ALPHA
            context.analyses[id] = analysis_by(used, rows, replace(planning, alpha=alpha))
    for request in requests_of(check, rows, methods, planning):
        fits = tuple(
            fit_split(data, request, split, context, first=at == 0)
            for at, split in enumerate(context.splits)
        )
        context.predictions[request] = Predictions(request, fits)
