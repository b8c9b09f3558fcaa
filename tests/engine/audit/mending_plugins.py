"""An outside check with a concern, and outside remedies for it."""

from auditor.api import Check, Concern, FittedRemedy, Remedy, Section, Settings, hookimpl


class AlarmSettings(Settings):
    outcome: str = "concern"


class Alarm(Check):
    id, title = "alarm", "Alarm"
    concerns = (Concern(code="high", headline="High", question="transfer", remedy="Try a cure."),)
    settings: AlarmSettings

    def run(self, data, context):
        return Section.only("high", self.settings.outcome, "It reads high.")


class Squared(FittedRemedy):
    def predict(self, rows, prediction):
        return prediction**2


class Square(Remedy):
    id, title, order = "square", "Squaring", 1
    treats = advised_by = ("high",)

    def fit(self, training, context):
        return Squared()


class Broken(Remedy):
    id, title = "broken", "Breaking"
    treats = ("high",)

    def fit(self, training, context):
        raise ZeroDivisionError("oops")


@hookimpl
def auditor_checks():
    return [Alarm]


@hookimpl
def auditor_remedies():
    return [Square, Broken]
