"""Where a model drifts: over its environments together, or only at some of them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from auditor_plugins.checks.trend.drifts import Drift, Limits, search
from auditor_plugins.checks.trend.histories import History


@dataclass(frozen=True)
class Extent:
    """One model's drifts. Each list of concerns or suspects has the largest first."""

    history: History
    drifts: list[Drift]
    limits: Limits

    def at(self, site: str | None) -> list[Drift]:
        """Those in one site's rows, or for None in all rows."""
        return self._by_site.get(site, [])

    def concerns_at(self, site: str | None) -> list[Drift]:
        return _largest_first(each for each in self.at(site) if each.outcome == "concern")

    @cached_property
    def site_concerns(self) -> dict[str, Drift]:
        """The largest at each site that has one."""
        return _one_for_each_site(each for each in self.drifts if each.outcome == "concern")

    @cached_property
    def site_suspects(self) -> dict[str, Drift]:
        """The same at the other sites whose own rows suggest a change that matters."""
        others = (each for each in self.drifts if each.site not in self.site_concerns)
        return _one_for_each_site(each for each in others if each.is_suspect)

    @cached_property
    def steady_sites(self) -> list[str]:
        """Those whose own rows rule out a drift in every signal."""
        needed = {each.signal.key for each in self.at(None)}
        return [
            site
            for site, own in self._by_site.items()
            if site and needed <= {each.signal.key for each in own if each.outcome == "clear"}
        ]

    @cached_property
    def elsewhere(self) -> list[Drift]:
        """In the rows of all the sites that have no concern. These raise none of their own."""
        rest = self.history.without(self.site_concerns)
        return search(rest, self.limits) if len(rest) else []

    @cached_property
    def lead(self) -> Drift | None:
        """The concern to quote, if there is one."""
        overall, local = self.concerns_at(None), list(self.site_concerns.values())
        if overall and local and self._stands_out(local[0]):
            return local[0]
        return next(iter(overall + local), None)

    def _stands_out(self, local: Drift) -> bool:
        """Whether the other sites are shown to drift less, and do not repeat what all rows show.

        A drift that every site shares may be shown only at the largest, or at the luckiest.
        """
        overall = {each.signal.key for each in self.concerns_at(None)}
        if any(each.is_suspect and each.signal.key in overall for each in self.elsewhere):
            return False
        alike = (each for each in self.elsewhere if each.signal.key == local.signal.key)
        return any(each.most_harm < local.sure_harm for each in alike)

    @cached_property
    def _by_site(self) -> dict[str | None, list[Drift]]:
        found: dict[str | None, list[Drift]] = {}
        for drift in self.drifts:
            found.setdefault(drift.site, []).append(drift)
        return found


def _largest_first(drifts: Iterable[Drift]) -> list[Drift]:
    return sorted(drifts, key=lambda drift: drift.weight, reverse=True)


def _one_for_each_site(drifts: Iterable[Drift]) -> dict[str, Drift]:
    found: dict[str, Drift] = {}
    for drift in _largest_first(drifts):
        if drift.site:
            found.setdefault(drift.site, drift)
    return found
