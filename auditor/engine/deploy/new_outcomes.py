"""Reads the new rows' sampling weights and outcomes, for a saved model that learns from a site."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
import pandas as pd

from auditor.api import (
    Dataset,
    Floats,
    FollowUp,
    InputError,
    Ints,
    Option,
    Roles,
    Rows,
    Table,
    Task,
    format_count,
    format_names,
)
from auditor.api.stats import relative_weights, weights_at
from auditor.engine.data.censoring import with_censoring_weights
from auditor.engine.data.quantity_columns import filled_in, read_quantity, scaled
from auditor.engine.data.short_follow_up import have_too_little_follow_up
from auditor.engine.deploy.saved_models import ModelCard

# A row of no weight still needs a prediction, and plugins are promised positive weights.
_NEXT_TO_NOTHING = 1e-9


@dataclass(frozen=True)
class NewOutcomes:
    """As `Site.y` and `Site.weight`."""

    y: Floats
    weight: Floats | None

    def take(self, rows: Ints) -> Self:
        return replace(self, y=self.y[rows], weight=weights_at(self.weight, rows))


@dataclass(frozen=True)
class LocalData:
    """What `table` tells of its environments beyond their inputs. `roles` may rename columns."""

    card: ModelCard
    table: Table
    roles: Roles
    notes: list[str]
    warnings: list[str]

    def read(self, rows: Rows, score: Floats | None) -> tuple[Rows, NewOutcomes | None]:
        """The rows with their weights, and their outcomes if the model needs any and has a column.

        `score` is from the user's own model, and stands for any inputs that the rows lack.
        """
        target = self.card.target
        if target is None or (name := self.roles.target or target.column) not in self.table.cells:
            return self._weighted(rows, None), None
        if target.event is None:
            y = target.read(self.table, name)
            rows = self._weighted(rows, y)
            return rows, NewOutcomes(y, rows.weight)
        follow_up = target.read_follow_up(self.table, name, self.roles.event)
        rows = self._weighted(rows, follow_up.time)
        return rows, self._at_horizon(rows, follow_up, score)

    def _weighted(self, rows: Rows, outcome: Floats | None) -> Rows:
        name = self.roles.weight or self.card.weight
        if name is None or not self.card.learns_from_site:
            return rows
        if name not in self.table.cells:
            self.warnings.append(
                f'The model was audited with the sampling weights "{name}", and there is no such '
                "column. The rows were taken to be a simple random sample of their environment. If "
                f"they are not, their predictions are biased. {Option('weight').as_sentence()}"
            )
            return rows
        given = read_quantity(self.table, name, "weight")
        unusable = given.negative | (
            False if outcome is None else np.isnan(given.values) > np.isnan(outcome)
        )
        if unusable.any():
            raise InputError(
                f'The weight "{name}" is negative, or blank beside an outcome, in '
                f"{format_count(int(unusable.sum()), 'row')}. Correct it, or leave those rows out."
            )
        weight = filled_in(given.values, pd.Series(rows.environment))
        self.notes.append(f'What was learned of each environment heeds the weights "{name}".')
        return replace(
            rows, weight=scaled(weight * np.where(given.values == 0, _NEXT_TO_NOTHING, 1))
        )

    def _at_horizon(self, rows: Rows, follow_up: FollowUp, score: Floats | None) -> NewOutcomes:
        """Rows with a known outcome stand for those that were lost, as in an audit."""
        y, weight = np.full(len(rows), np.nan), relative_weights(rows.weight, len(rows))
        at = self._followed_long_enough(rows, follow_up)
        if not len(at):
            return NewOutcomes(y, rows.weight)
        own, times = rows.take(at), follow_up.take(at)
        data = Dataset(
            **{each.name: getattr(own, each.name) for each in fields(Rows)},
            y=times.had_event.astype(int),
            task=Task(self.card.task),
            classes=self.card.classes,
            held_out=(),
            roles=Roles(),
            subgroups=pd.DataFrame({} if score is None else {"the prediction": score[at]}),
            follow_up=times,
        )
        data, notes = with_censoring_weights(data, self.table)
        self.notes.extend(notes)
        y[at[times.is_known]] = data.y[times.is_known]
        known = data.known()
        weight[at[times.is_known]] = relative_weights(known.weight, len(known))
        return NewOutcomes(y, weight)

    def _followed_long_enough(self, rows: Rows, follow_up: FollowUp) -> Ints:
        """The rows with a time, less environments whose known outcomes are mostly early events."""
        at = np.flatnonzero(~np.isnan(follow_up.time))
        if not len(at):
            return at
        short = have_too_little_follow_up(follow_up.take(at), rows.environment[at], rows.unit[at])
        if short.any():
            names = format_names(
                rows.environments[c] for c in np.unique(rows.environment[at[short]])
            )
            self.warnings.append(
                f"Too few in {names} were followed as far as the horizon, {follow_up.horizon:g}, "
                "to tell the risk by then, so no outcome from there was used."
            )
        return np.asarray(at[~short])
