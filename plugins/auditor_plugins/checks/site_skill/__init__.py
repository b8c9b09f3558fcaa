"""The check `site_skill`: whether a model's skill lies in telling the environments apart."""

from auditor.api import (
    WITH_SURVIVAL,
    Check,
    CheckContext,
    Concern,
    Dataset,
    Needs,
    Section,
    hookimpl,
)


class SiteSkill(Check):
    """Whether a model's skill lies in telling the environments apart, and is gone within each."""

    id = "site_skill"
    title = "Skill within environments"
    order = 32
    needs = Needs(WITH_SURVIVAL, environments=2, weights=True)
    uses_predictions = True
    # It is one test, of a gross fault. The share of a whole question would be wasted on it.
    question = "transfer"
    alpha_weight = 0.2
    concerns = (
        Concern(
            code="confounded-skill",
            headline="A model's skill lies in telling the environments apart",
            gravity=21,
            question="confounding",
            remedy="Judge the model by its score within environments, and collect cases with "
            "different outcomes in each. Tag the environment as a confounder to control for it.",
            decides=False,
        ),
    )
    how = (
        "Each model's AUC, or squared correlation with the target, is measured over all scored "
        "rows and again among rows of one environment. It is a concern if most of the skill is "
        "lost, unless the inputs' effects within environments account for the differences between "
        "them. If every fit was trained on one environment, a cross-fitted ridge on all of them "
        "stands in for the model that pooling would give."
    )
    assumes = (
        "It finds only a model whose skill is mostly the environment's. To bound a weaker bias, "
        "tag the environment as a confounder too."
    )

    def run(self, data: Dataset, context: CheckContext) -> Section:
        from auditor_plugins.checks.site_skill.section import site_skill_section

        return site_skill_section(data, context)


@hookimpl
def auditor_checks() -> list[type[Check]]:
    return [SiteSkill]
