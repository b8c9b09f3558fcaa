"""Which backbone a method uses."""

from auditor.api import Backbone, Context, Dataset, InputError, Outline, format_names

AUTOMATIC = "auto"
_SCANS_FOR_A_NETWORK = 5000
_ROWS_FOR_A_NETWORK = 200
_COLUMNS_OF_AN_EMBEDDING = 128


def choose_backbone(id: str, train: Dataset, context: Context) -> Backbone:
    """The backbone `id`, or for "auto" one that suits the data and the device."""
    if id == AUTOMATIC:
        if any(set(layer.covariates) <= set(train.x.columns) for layer in train.networks):
            return context.backbone("network")
        id, reason = _default(train, context)
        context.note(f'The backbone "{id}" was chosen, as {reason}.')
        if train.networks:
            context.note(
                f'Your network needs all its inputs, so a fit on fewer is a new model, on "{id}".'
            )
        elif train.supplied and not train.roles.embedding:
            context.note(
                f'What is fitted on "{id}" is a new model, and no refit of '
                f"{format_names(train.supplied)}: that needs a network's hidden layer or embedding."
            )
        return context.backbone(id)
    backbone = context.backbone(id)
    if unmet := backbone.needs.unmet(Outline.of(train)):
        raise InputError(f'The backbone "{id}" cannot run on this study. {unmet}')
    return backbone


def _default(train: Dataset, context: Context) -> tuple[str, str]:
    if set(train.roles.embedding) & set(train.x.columns):
        return "identity", "the covariates hold an embedding"
    if train.arrays is not None:
        if len(train) < _SCANS_FOR_A_NETWORK:
            return "voxels", f"there are fewer than {_SCANS_FOR_A_NETWORK:,} training scans"
        from auditor.neural.devices import working_gpu

        if working_gpu(context):
            return "cnn", f"there is a GPU and at least {_SCANS_FOR_A_NETWORK:,} training scans"
        return "voxels", 'training "cnn" on this many scans is slow without a GPU'
    if train.x.columns.empty:
        return "identity", "there are no covariates to learn from"
    if len(train) < _ROWS_FOR_A_NETWORK:
        return "identity", f"there are fewer than {_ROWS_FOR_A_NETWORK} training rows"
    numbers = train.x.select_dtypes("number")
    if numbers.shape[1] == train.x.shape[1] >= _COLUMNS_OF_AN_EMBEDDING:
        return "identity", "the covariates are many and all numeric, like an embedding"
    return "mlp", f"the inputs are a table with at least {_ROWS_FOR_A_NETWORK} training rows"
