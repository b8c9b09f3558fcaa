"""The methods `envstats`, `experts` and `search`."""

from pydantic import Field

from auditor.api import Context, Dataset, Method, Model, Needs, Settings
from auditor_plugins.shared.references import HIDDEN_CONFOUNDING


class WrapperSettings(Settings):
    method: str = Field(default="linear", description="The id of the method to wrap.")


class Wrapper(Method):
    settings: WrapperSettings

    def wraps(self) -> str:
        return self.settings.method


class StatisticsSettings(WrapperSettings):
    most: int = Field(
        default=50,
        ge=1,
        description="The most statistics to append. Those that differ most clearly are kept.",
    )


class EnvironmentStatistics(Wrapper):
    """Another method, also given each environment's means, SDs and quartiles of the covariates,
    which can stand in for a hidden confounder. A new one's come from its unlabelled rows."""

    id = "envstats"
    title = "With environment statistics"
    needs = Needs(environments=2, covariates=1)
    how = (
        "The wrapped method is also given each environment's means, standard deviations and "
        "quartiles of the covariates, where they clearly differ. A new environment's come from its "
        "own rows, without their targets."
    )
    assumes = (
        "A batch of unlabelled rows is at hand wherever the model is used, and those statistics "
        "track what changes the outcome."
    )
    references = (HIDDEN_CONFOUNDING,)
    settings: StatisticsSettings

    def fit(self, train: Dataset, context: Context) -> Model:
        from auditor_plugins.methods.remedies.profiles import ProfiledModel, Profiles

        profiles, method = Profiles.fit(train, self.settings.most), context.method(self.wraps())
        if not profiles.statistics:
            context.note(
                'In some fits "envstats" found no statistic that differs between training '
                f'environments, so there it is the same as "{method.id}".'
            )
            return method.fit(train, context)
        context.note(
            '"envstats" reads the covariates of all the rows of a new environment before it '
            "predicts any. It never reads their targets."
        )
        return ProfiledModel(profiles, method.fit(profiles.appended_to(train), context))


class ExpertSettings(WrapperSettings):
    most: int = Field(
        default=10,
        ge=2,
        description="The most experts. The smallest environments share the last.",
    )
    fewest_units: int = Field(
        default=50,
        ge=10,
        description="Environments with fewer independent rows or subjects share an expert.",
    )


class Experts(Wrapper):
    """Another method, fitted once in each training environment. A gate weights these experts by how
    much a row's inputs look like each environment, so it suits new ones that mix the old."""

    id = "experts"
    title = "Mixture of experts"
    needs = Needs(environments=2)
    how = (
        "The wrapped method is fitted in each of the larger training environments. A second model "
        "weights these experts by how much a row's inputs look like each environment."
    )
    assumes = (
        "A new environment is a mixture of the training ones, and the inputs tell which a row is "
        "from."
    )
    settings: ExpertSettings

    def fit(self, train: Dataset, context: Context) -> Model:
        from auditor_plugins.methods.remedies.mixture import Mixture, expert_groups

        method, own = context.method(self.wraps()), self.settings
        group = expert_groups(train, own.most, own.fewest_units)
        if group.any():
            return Mixture.fit(train, group, method, context)
        context.note(
            f'In some fits "experts" had under two training environments with {own.fewest_units} '
            f'independent rows, so there it is the same as "{method.id}".'
        )
        return method.fit(train, context)


class SearchSettings(WrapperSettings):
    method: str = Field(default="xgboost", description="The id of the method to tune.")
    trials: int = Field(
        default=8, ge=1, description="Random settings to try, besides the method's own."
    )


class Search(Wrapper):
    """Another method, with the best of some random settings, judged on held-back rows of the
    training environments. An invariance penalty is never searched."""

    id = "search"
    title = "With random search"
    how = (
        "The wrapped method is fitted with the best of its own settings and some random ones, "
        "judged on held-back rows of the training environments. An invariance penalty is never "
        "searched."
    )
    assumes = "Settings that suit the training environments also suit a new one."
    settings: SearchSettings

    def fit(self, train: Dataset, context: Context) -> Model:
        from auditor_plugins.methods.remedies.search import best_settings

        changes = best_settings(self.wraps(), self.settings.trials, train, context)
        chosen = ", ".join(f"{name}={value:g}" for name, value in changes.items())
        context.note(f'"search" fitted "{self.wraps()}" with {chosen or "its own settings"}.')
        return context.method(self.wraps(), **changes).fit(train, context)
