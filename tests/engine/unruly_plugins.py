"""Third-party plugins that go wrong in every way, installed for tests by an entry point."""

import contextlib
import os
import signal
import time

import numpy as np

from auditor.api import Check, Finding, Method, Model, Section, hookimpl


class Guess(Model):
    def __init__(self, value):
        self.value = value

    def predict(self, rows):
        assert not hasattr(rows, "y")
        return {"prediction": np.full(len(rows), self.value)}


class Raises(Method):
    id = title = "raises"

    def fit(self, train, context):
        raise RuntimeError("no luck")


class GivesNan(Method):
    id = title = "nan"

    def fit(self, train, context):
        return Guess(np.nan)


class Vandal(Method):
    id = title = "vandal"

    def fit(self, train, context):
        train.y[:] = 0
        return Guess(0.5)


class Sleeps(Method):
    id = title = "sleeps"

    def fit(self, train, context):
        with contextlib.suppress(ValueError):  # A cluster runs jobs off the main thread.
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
        context.progress(0.5)
        time.sleep(120)


class Dies(Check):
    id = title = "dies"

    def run(self, data, context):
        os._exit(9)


class TellsAlpha(Check):
    id = title = "alpha"

    def run(self, data, context):
        return Section(findings=(Finding(code="a", outcome="clear", message=str(context.alpha)),))


@hookimpl
def auditor_methods():
    return [Raises, GivesNan, Vandal, Sleeps]


@hookimpl
def auditor_checks():
    return [Dies, TellsAlpha]
