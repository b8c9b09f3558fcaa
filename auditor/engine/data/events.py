"""Reads a time to an event: the target as the time, and the column that says how it ended."""

import numpy as np

from auditor.api import Roles, Table
from auditor.api.follow_up import CENSORED, COMPETING, EVENT, FollowUp
from auditor.engine.data.columns import table_column
from auditor.engine.data.target import Target


def read_follow_up(table: Table, roles: Roles) -> tuple[Target, FollowUp]:
    time = table_column(table, str(roles.target), "numeric").values.to_numpy()
    code = table_column(table, str(roles.event), "numeric").values.to_numpy()
    status = np.select([code == 0, code == 1], [CENSORED, EVENT], COMPETING)
    follow_up = FollowUp(time, status, float(roles.horizon or 0))
    values = np.where(np.isnan(time + code), np.nan, follow_up.had_event)
    classes = f"no event by {roles.horizon:g}", f"event by {roles.horizon:g}"
    return Target(str(roles.target), "survival", values, classes, ()), follow_up
