"""Models that the user already has, in the formats that run no code when they are opened."""

from pathlib import Path
from typing import Literal

from pydantic import ConfigDict, Field

from auditor.api import (
    BASIC_TASKS,
    Backbone,
    Context,
    Dataset,
    FeatureMap,
    InputError,
    ModelInputs,
    ModelOutput,
    ModelReader,
    ModelState,
    Needs,
    Option,
    Settings,
    hookimpl,
)
from auditor_plugins.loaders.user_models.onnx_graph import Graph
from auditor_plugins.loaders.user_models.onnx_network import FrozenFeatures, Network


class XgboostSettings(Settings):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    missing: str | None = Field(
        default=None,
        pattern=r"^(?i:nan|[-+]?\d+\.?\d*(e[-+]?\d+)?)$",
        description="The value that training took for missing: nan, 0 for a sparse matrix, or a "
        "code such as -999.",
    )
    categories: Literal["sorted", "codes"] | None = Field(
        default=None,
        description="For a file that keeps no levels: whether they are the table's, sorted, or "
        "the table holds their codes.",
    )
    exposure: str | None = Field(
        default=None, description="The column whose logarithm was the base_margin, or none."
    )
    offset: str | None = Field(
        default=None, description="The column that was the base_margin as it stands, or none."
    )


class XgboostFile(ModelReader):
    """An XGBoost model saved as JSON or UBJ."""

    id = "xgboost_file"
    title = "XGBoost model file"
    suffixes = (".json", ".ubj")
    settings: XgboostSettings

    def predict(self, path: Path, inputs: ModelInputs, context: Context) -> ModelOutput:
        from auditor_plugins.loaders.user_models.xgboost_file import SavedBooster

        return SavedBooster(path, inputs, self.settings, context).predict()


class OnnxSettings(Settings):
    output: str | None = Field(
        default=None,
        description="Which of the model's outputs to audit. By default, its probabilities or else "
        "its first output of numbers.",
    )


class OnnxFile(ModelReader):
    """An ONNX model of a table or of volumes."""

    id = "onnx"
    title = "ONNX model file"
    needs = Needs(BASIC_TASKS)
    suffixes = (".onnx",)
    settings: OnnxSettings

    @classmethod
    def parts(cls, path: Path) -> tuple[Path, ...]:
        if path.suffix.lower() not in cls.suffixes:
            return ()
        return Graph(path).weight_files

    def predict(self, path: Path, inputs: ModelInputs, context: Context) -> ModelOutput:
        return Network(path, self.settings.output, context).predict(inputs)


class FrozenSettings(Settings):
    network_file: Path | None = Field(default=None, description="The ONNX network.")
    features: str | None = Field(
        default=None, description="The output that holds the features. By default, the widest."
    )


class OnnxBackbone(Backbone):
    """Features from an ONNX network, which is not trained further. It should not have been trained
    on these rows."""

    id = "onnx"
    title = "Frozen ONNX network"
    needs = Needs(BASIC_TASKS)
    learns_from_target = False
    settings: FrozenSettings

    def fit(self, train: Dataset, context: Context) -> FeatureMap:
        path = self.settings.network_file
        if path is None or not path.is_file():
            absent = f', and "{path}" does not exist' if path else ""
            raise InputError(
                f'The backbone "onnx" needs an ONNX file{absent}.', Option("onnx.network_file")
            )
        context.note(
            f'The features come from "{path.name}". If it was trained on these rows, the refit '
            "cannot undo what it memorised, and its scores are too good."
        )
        return FrozenFeatures(path, self.settings.features, context)

    def restore(self, state: ModelState, context: Context) -> FeatureMap:
        network = state.tensors["network"].tobytes()
        return FrozenFeatures(network, state.description["output"], context)


@hookimpl
def auditor_loaders() -> list[type[ModelReader]]:
    return [XgboostFile, OnnxFile]


@hookimpl
def auditor_backbones() -> list[type[Backbone]]:
    return [OnnxBackbone]
