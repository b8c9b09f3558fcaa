"""The check `maps`: where in the scans each trained model looks, and what control removed."""

from pydantic import Field

from auditor.api import (
    WITH_SURVIVAL,
    Check,
    CheckContext,
    Dataset,
    Needs,
    Section,
    Settings,
    hookimpl,
)


class MapSettings(Settings):
    threshold: float = Field(
        default=0.15,
        ge=0,
        lt=1,
        description="Voxels below this share of the largest value are drawn without colour. "
        "Exported maps keep them.",
    )
    false_discovery_rate: float = Field(
        default=0.05,
        gt=0,
        le=1,
        description="Of the voxels in the map of what control removed, the share that may show the "
        "confounders by chance. With 1, nothing is left out of that map.",
    )


class Maps(Check):
    """Where in the scans each trained model looks, and what controlling for confounders removed."""

    id = "maps"
    title = "Maps"
    order = 31
    needs = Needs(WITH_SURVIVAL, images=True, weights=True)
    makes_tests = False
    makes_maps = True
    uses_predictions = True
    how = (
        "A model's map is the gradient of its score in each voxel, averaged over scans and fits, "
        "times that voxel's standard deviation. For what control removed, the uncontrolled last "
        "layer is fitted with its own axes and penalty to the controlled model's predictions, once "
        "with and once without the confounders' effect, and the difference is mapped. That map is "
        "kept only if a confounder goes with the held-out errors of the controlled model, and only "
        "in voxels that go with that effect, by Benjamini and Hochberg's rule."
    )
    assumes = (
        "A voxel is the same anatomy in every scan. A model may weigh a voxel in order to cancel "
        "noise in others, so a map describes the model, and is no test of a region's role."
    )
    settings: MapSettings

    def run(self, data: Dataset, context: CheckContext) -> Section:
        from auditor_plugins.checks.maps.section import maps_section

        own = self.settings
        fitted = list(context.predictions.values())
        return maps_section(data, fitted, own.threshold, own.false_discovery_rate)


@hookimpl
def auditor_checks() -> list[type[Check]]:
    return [Maps]
