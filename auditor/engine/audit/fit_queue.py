"""Makes each distinct fit that the checks ask for once, on every split."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

from auditor.api import Fit, FitRequest, Method, Predictions, Transform
from auditor.engine.audit import plan
from auditor.engine.audit.jobs import FitJob, Prepared
from auditor.engine.plugins.registry import Registry
from auditor.engine.running.context import JobContext
from auditor.engine.running.jobs import Failure
from auditor.engine.running.runner import Runner
from auditor.engine.study import Study


class FitQueue:
    """It adds each whole set of fits to `predictions`, and calls `progressed` after every fit."""

    def __init__(
        self,
        study: Study,
        registry: Registry,
        runner: Runner,
        store: Path,
        prepared: Prepared,
        predictions: dict[FitRequest, Predictions],
        progressed: Callable[[], None],
    ) -> None:
        self._study, self._registry, self._runner = study, registry, runner
        self._store, self._splits, self._outline = store, prepared.splits, prepared.outline
        self._predictions, self._progressed = predictions, progressed
        self.asked: dict[FitRequest, FitRequest] = {}
        """The fit for each request. Those that differ only in their alterations share one."""
        self.distinct: dict[FitRequest, dict[int, Fit | Failure]] = {}
        """The fits to be made, each with its results so far by the number of the split."""

    def plan(self, wanted: list[FitRequest]) -> None:
        for request in wanted:
            self.asked[request] = _with_alterations_of(request, wanted)
        self.distinct = {self.asked[r]: {} for r in wanted if r not in self._predictions}

    def start(self) -> None:
        baselines = {request: self._baselines(request) for request in self.distinct}
        contained = {other for own in baselines.values() for other in own}
        queued: set[FitRequest] = set()
        for request in sorted(self.distinct, key=contained.__contains__):
            if request not in queued:
                own = tuple(other for other in baselines[request] if other not in queued)
                queued |= {request, *own}
                for split in range(len(self._splits.splits)):
                    self._queue_fit(request, split, own)

    def failures(self) -> dict[str, Failure]:
        """For each method that failed, the failure on its earliest split."""
        return {
            request.method: fit
            for request, fits in self.distinct.items()
            for _, fit in sorted(fits.items(), reverse=True)
            if isinstance(fit, Failure)
        }

    def uses_torch(self, request: FitRequest) -> bool:
        chain = plan.method_chain(request.method, self._study, self._registry, **request.settings)
        context = JobContext(self._study, self._registry)
        loads = any(method.loads_torch(self._outline, context) for method in chain)
        return loads or self.transforms_use_torch(*request.transforms)

    def transforms_use_torch(self, *more: str) -> bool:
        """Whether any of the study's transforms does, or any of these `more`."""
        ids = self._study.transforms + more
        return any(self._registry.get(Transform, id).uses_torch for id in ids)

    def _baselines(self, request: FitRequest) -> tuple[FitRequest, ...]:
        """The other requests whose models are part of this one's."""
        contained = self._registry.get(Method, request.method).contains
        plain = replace(request, alterations=())
        return tuple(
            other
            for other in self.distinct
            if other.method in contained
            and not (other.settings or self._study.settings.get(other.method))
            and replace(other, method=request.method, alterations=()) == plain
        )

    def _queue_fit(
        self, request: FitRequest, split: int, baselines: tuple[FitRequest, ...]
    ) -> None:
        def done(value: Fit | tuple[Fit, ...] | Failure) -> None:
            first, *others = value if isinstance(value, tuple) else (value,)
            self._fit_done(request, split, first)
            for baseline, fit in zip_longest(baselines, others):
                if fit:
                    self._fit_done(baseline, split, fit)
                else:
                    # A baseline need not fail with the method that contains it.
                    self._queue_fit(baseline, split, ())

        job = FitJob(
            study=self._study,
            label=f"Fitting {request.method}",
            uses_torch=self.uses_torch(request),
            store=self._store,
            request=request,
            split=split,
            baselines=baselines,
        )
        self._runner.add(job, done)

    def _fit_done(self, request: FitRequest, split: int, value: Fit | Failure) -> None:
        fits = self.distinct[request]
        if isinstance(value, Fit):
            # Every method's fit then shares one copy of the rows' positions.
            value = replace(value, split=self._splits.splits[split])
        fits[split] = value
        good = tuple(fit for _, fit in sorted(fits.items()) if isinstance(fit, Fit))
        if len(good) == len(self._splits.splits):
            asked = [each for each, fitted in self.asked.items() if fitted == request]
            self._predictions |= {each: Predictions(each, good) for each in asked}
        self._progressed()

    def awaits(self, requests: Iterable[FitRequest]) -> bool:
        begun = (self.distinct[self.asked[r]] for r in requests if r not in self._predictions)
        return any(len(fits) < len(self._splits.splits) for fits in begun)


def _with_alterations_of(request: FitRequest, others: list[FitRequest]) -> FitRequest:
    """The request, with the alterations of all that ask for the same fit, unless names clash."""
    bare = replace(request, alterations=())
    alike = (other for other in others if replace(other, alterations=()) == bare)
    union = tuple(dict.fromkeys(each for other in alike for each in other.alterations))
    distinct = len({each.name for each in union}) == len(union)
    return replace(request, alterations=union) if distinct else request
