"""One column's profile as charts."""

import numpy as np

from auditor.api import Block, Floats, Interval, IntervalChart, Series, XYChart
from auditor.engine.audit.profiles import FEWEST_ROWS, Profile, Profiles

_NO_TEST = "This describes the rows and is no test: small groups vary by chance."


def portrait_blocks(name: str, profiles: Profiles, which: slice) -> list[Block]:
    """Its distribution in `which` environments, then its relation to any target."""
    profile, sizes = profiles.columns[name], list(profiles.environments.items())[which]
    shares = profile.shares[which]
    names = [
        f"{environment} ({rows:,} rows" + (f", {blank:.0%} blank)" if blank >= 0.005 else ")")
        for (environment, rows), blank in zip(sizes, 1 - shares.sum(axis=1), strict=True)
    ]
    caption = "Shares of each environment's rows."
    if profiles.left_out:
        caption += f" The {profiles.left_out:,} smallest environments are left out."
    titles = "Distribution", caption, name, "Share of rows"
    blocks = [_chart(titles, profile, names, np.tile(profile.centres, (len(names), 1)), shares)]
    if profiles.target:
        groups = "level" if profile.levels else "value, or each fifth of the values,"
        caption = f"A point for each {groups} with {FEWEST_ROWS} rows or more. {_NO_TEST}"
        titles = "Relation to the target", caption, name, profiles.target
        plain = [environment for environment, _ in sizes]
        blocks.append(_chart(titles, profile, plain, profile.x[which], profile.y[which]))
    return blocks


def _chart(
    titles: tuple[str, str, str, str], profile: Profile, names: list[str], x: Floats, y: Floats
) -> Block:
    title, caption, x_axis, y_axis = titles
    if not profile.levels:
        lines = (
            Series(name=name, x=tuple(xs[~np.isnan(ys)]), y=tuple(ys[~np.isnan(ys)]))
            for name, xs, ys in zip(names, x, y, strict=True)
        )
        series = tuple(lines)
        return XYChart(title=title, caption=caption, x_axis=x_axis, y_axis=y_axis, series=series)
    intervals = tuple(
        Interval(label=level, series=name, value=values[at])
        for at, level in enumerate(profile.levels)
        for name, values in zip(names, y, strict=True)
    )
    return IntervalChart(title=title, caption=caption, axis=y_axis, intervals=intervals)
