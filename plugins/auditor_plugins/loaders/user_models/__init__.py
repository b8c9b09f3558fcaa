"""Models that the user already has, in the formats that run no code when they are opened."""

from pathlib import Path
from typing import Literal

from pydantic import ConfigDict, Field

from auditor.api import (
    BASIC_TASKS,
    WITH_SURVIVAL,
    Backbone,
    Context,
    Dataset,
    FeatureMap,
    HiddenLayer,
    InputError,
    ModelInputs,
    ModelOutput,
    ModelReader,
    ModelState,
    Needs,
    Option,
    ScanPreparation,
    Settings,
    format_names,
    hookimpl,
)
from auditor_plugins.loaders.user_models.onnx_features import (
    FrozenFeatures,
    NetworkFeatures,
    predict_with_layer,
)
from auditor_plugins.loaders.user_models.onnx_graph import Graph
from auditor_plugins.loaders.user_models.onnx_network import Network


class XgboostSettings(Settings):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    missing: str | None = Field(
        default=None,
        pattern=r"^(?i:nan|[-+]?\d+\.?\d*(e[-+]?\d+)?)$",
        description="The value that training took for missing: nan, 0 for a sparse matrix, or a "
        "code such as -999.",
        examples=["nan", "0"],
    )
    categories: Literal["sorted", "codes"] | None = Field(
        default=None,
        description="For a file that keeps no levels: whether they are the table's, sorted, or "
        "the table holds their codes.",
    )
    exposure: str | None = Field(
        default=None,
        description="The column whose logarithm was the base_margin, or none.",
        examples=["none"],
        json_schema_extra={"names": "column"},
    )
    offset: str | None = Field(
        default=None,
        description="The column that was the base_margin as it stands, or none.",
        examples=["none"],
        json_schema_extra={"names": "column"},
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

    @classmethod
    def layers(cls, path: Path) -> tuple[str, ...]:
        return Graph(path).layers().choices()

    def predict(self, path: Path, inputs: ModelInputs, context: Context) -> ModelOutput:
        return predict_with_layer(Network(path, self.settings.output, context), inputs, context)


class NetworkSettings(ScanPreparation, Settings):
    model: str | None = Field(
        default=None,
        description="Which to refit, of several networks.",
        json_schema_extra={"names": "model"},
    )


class OwnNetwork(Backbone):
    """The last hidden layer of the network that is audited, or the layer that you choose. The
    network is not trained further. These settings also say how it is to be given scans."""

    id = "network"
    title = "Your own network"
    needs = Needs(WITH_SURVIVAL, weights=True)
    learns_from_target = False
    settings: NetworkSettings

    def fit(self, train: Dataset, context: Context) -> FeatureMap:
        layer = self._chosen(train)
        if layer.obstacle:
            raise _refusal(layer)
        if absent := [name for name in layer.covariates if name not in train.x]:
            raise ValueError(f'"{layer.model}" takes {format_names(absent)}, which this fit lacks.')
        context.note(
            f'The refit keeps "{layer.model}" as it is up to "{layer.name}", and learns a new last '
            "layer."
        )
        if unread := [str(name) for name in train.x if name not in (*layer.columns, *train.z)]:
            context.note(f'As "{layer.model}" does, its refit leaves out {format_names(unread)}.')
        if train.roles.trained_on is None:
            context.note(
                f'If "{layer.model}" was trained on these rows, its features already carry their '
                "outcomes: a refit then removes little of its bias, and scores too well."
            )
        how = ScanPreparation(**self.settings.model_dump(exclude={"model"}))
        return NetworkFeatures.fit(layer, how, train, context)

    def restore(self, state: ModelState, context: Context) -> FeatureMap:
        return NetworkFeatures.restore(state, context)

    def _chosen(self, train: Dataset) -> HiddenLayer:
        layers, name = {layer.model: layer for layer in train.networks}, self.settings.model
        if not layers:
            raise InputError(
                'The backbone "network" needs your own network, as an ONNX file or a torch module '
                "with hidden layers.",
                Option("model"),
            )
        if name in layers:
            return layers[name]
        usable = [layer for layer in train.networks if not layer.obstacle] or train.networks[:1]
        if name is None and len(usable) == 1:
            return usable[0]
        problem = f'No network is named "{name}"' if name else "Only one network can be refitted"
        raise InputError(
            f"{problem}. This audit has {format_names(layers)}.",
            Option("network.model", tuple(layers)),
        )


def _refusal(layer: HiddenLayer) -> InputError:
    problem = f'"{layer.model}" cannot be refitted, because {layer.obstacle}.'
    if layer.name:
        return InputError(
            f"{problem} Its features carry those rows' outcomes, bias and all. Audit rows that it "
            "never saw: leave its training rows out (--where) and say so (--trained-on none)."
        )
    if layer.choices:
        return InputError(f"{problem} Choose a layer.", Option("layer", layer.choices[:8]))
    return InputError(
        f"{problem} To train a new model in its place, name a backbone.", Option("refit.backbone")
    )


class FrozenSettings(Settings):
    network_file: Path | None = Field(default=None, description="The ONNX network.")
    features: str | None = Field(
        default=None,
        description="The output or the inner layer that holds the features. By default, the "
        "widest output.",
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
        stated = context.backbone(OwnNetwork.id).settings.model_dump(exclude={"model"})
        frozen = FrozenFeatures(path, self.settings.features, ScanPreparation(**stated), context)
        context.note(
            f'The features are "{frozen.output}" of "{path.name}". If it was trained on these '
            "rows, the refit cannot undo what it memorised, and its scores are too good."
        )
        return frozen

    def restore(self, state: ModelState, context: Context) -> FeatureMap:
        network, saved = state.tensors["network"].tobytes(), state.description
        how = ScanPreparation(**saved.get("preparation", {}))
        return FrozenFeatures(network, saved["output"], how, context)


@hookimpl
def auditor_loaders() -> list[type[ModelReader]]:
    return [XgboostFile, OnnxFile]


@hookimpl
def auditor_backbones() -> list[type[Backbone]]:
    return [OwnNetwork, OnnxBackbone]
