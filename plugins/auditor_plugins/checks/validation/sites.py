"""One model's rows at each site, its measures there, and their ranges over the sites."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from auditor.api import Dataset, Estimate, Predictions, SplitKind, Threshold, model_thresholds
from auditor.api.checks import Followed
from auditor.api.predicted_rows import PredictedRows, judged_split
from auditor.api.stats import gapless
from auditor_plugins.checks.validation.kinds import Key
from auditor_plugins.checks.validation.next_site import Range
from auditor_plugins.checks.validation.readings import Reading, Sample, keys_for, read
from auditor_plugins.checks.validation.stops import Stop, stops_for
from auditor_plugins.checks.validation.times import Times
from auditor_plugins.shared.counts import can_be_told
from auditor_plugins.shared.doubts import score_doubt, site_doubt


@dataclass(frozen=True, eq=False)
class Site:
    name: str | None
    """None for the rows of all the sites together, or of a study with no environment."""
    split: SplitKind | None
    sample: Sample
    readings: dict[Key, Reading]

    @property
    def code(self) -> int:
        return int(self.sample.site[0])

    @property
    def rows(self) -> int:
        """With any that were censored before the horizon."""
        return len(self.sample.times or self.sample.y)

    @cached_property
    def events(self) -> int | None:
        """The rows with the outcome, unless they or the others are of too few subjects."""
        is_case = self.sample.y == 1
        return int(is_case.sum()) if can_be_told(is_case, self.sample.subject) else None

    @property
    def censored(self) -> int | None:
        """Likewise, the rows that were censored before the horizon."""
        if (times := self.sample.times) is None:
            return None
        lost = ~times.follow_up.is_known
        return int(lost.sum()) if can_be_told(lost, times.subject) else None

    @cached_property
    def rate(self) -> Estimate:
        """Of the outcome, with the weights. Show it only beside `events`."""
        sample = self.sample
        return Estimate.share(sample.y == 1, sample.unit, sample.weights).unpaired()


@dataclass(frozen=True, eq=False)
class ModelAtSites:
    method: str
    keys: list[Key]
    thresholds: tuple[Threshold, ...]
    sites: list[Site]
    """Those that are judged: new to the model, unless none is."""
    seen: list[Site]
    """Those that it was trained on, if there are others. They are shown and not judged."""
    unscored: list[str]
    """Those that should be judged, and have no prediction."""
    together: Site
    """The rows of all of `sites`."""
    home: Site
    """The rows that show whether it works here. For a supplied model they are `together`."""
    sites_are_new: bool
    """Whether there are several environments, and `sites` were kept out of training."""
    doubt: tuple[str, str] | None
    """As from `score_doubt` or `site_doubt`."""
    is_negated: bool
    """Whether its scores have the opposite sign to the user's own."""

    @classmethod
    def of(cls, predictions: Predictions, data: Dataset, followed: Followed | None = None) -> Self:
        kinds = sorted({fit.split.kind for fit in predictions.fits})
        samples = {kind: _sample(data, predictions, kind, followed) for kind in kinds}
        thresholds = model_thresholds(data, predictions)
        keys = keys_for(samples[kinds[0]], thresholds)

        def measured(name: str | None, kind: SplitKind | None, sample: Sample) -> Site:
            return Site(name, kind, sample, read(sample, keys))

        found: dict[int, Site] = {}
        for kind in reversed(kinds):
            for code, sample in samples[kind].by_site(skipped=set(found)):
                name = data.environments[code] if data.roles.environment else None
                found[code] = measured(name, kind, sample)
        only_new = "ood" in kinds and (
            not predictions.supplied or data.roles.trained_on == "training"
        )
        every = [found[code] for code in sorted(found)]
        sites = [site for site in every if site.split == "ood" or not only_new]
        wanted = data.held_out if only_new and data.held_out else range(len(data.environments))

        together, judged = sites[0], {site.code for site in sites}
        if len(sites) > 1 and (only_new or len(kinds) == 1):
            together = measured(None, kinds[-1], samples[kinds[-1]])
        elif len(sites) > 1:
            together = measured(None, None, _sample(data, predictions, None, followed))
        home = together
        if only_new and judged_split(data, predictions) == "id":
            home = measured(None, "id", samples["id"])
        return cls(
            predictions.request.method,
            keys,
            thresholds,
            sites,
            [site for site in every if site.code not in judged],
            [data.environments[c] for c in wanted if c not in judged],
            together,
            home,
            len(data.environments) > 1 and (only_new or predictions.supplied),
            score_doubt(data, predictions) or site_doubt(data, predictions),
            predictions.negated,
        )

    @cached_property
    def ranges(self) -> dict[Key, Range]:
        """Of each measure that two or more new sites have."""
        sites = self.sites if self.sites_are_new else []
        found = (
            Range.of(key, [site.readings[key] for site in sites], self.together.sample)
            for key in self.keys
        )
        return {each.key: each for each in found if each}

    @cached_property
    def stops(self) -> list[Stop]:
        """Every exhibit over thresholds takes these, or two could differ by a few subjects."""
        return stops_for(self.together.sample, self.thresholds, self.is_negated)

    def named(self, *names: str) -> list[Key]:
        """Its keys with these names, in the order of the names."""
        return [key for name in names for key in self.keys if key.name == name]


def _sample(
    data: Dataset, predictions: Predictions, kind: SplitKind | None, followed: Followed | None
) -> Sample:
    scored = PredictedRows.of(data.without_inputs(), predictions, kind)
    rows = scored.rows
    return Sample(
        data.task,
        predictions.scale if data.classes else "mean",
        rows.y,
        scored.prediction,
        gapless(rows.unit),
        gapless(rows.subjects),
        np.ones(len(rows)) if rows.weight is None else rows.weight,
        rows.environment.astype(int),
        scored.fold,
        Times.of(followed, predictions, kind) if followed else None,
    )
