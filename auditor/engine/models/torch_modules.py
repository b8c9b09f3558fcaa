"""Runs a torch module that the calling program holds, and reads its hidden layer.

Whoever holds one has imported torch already, so it is looked up among the loaded modules.
"""

import io
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stdout
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from auditor.api import (
    Dataset,
    Floats,
    HiddenLayer,
    InputError,
    InputMatcher,
    ModelInputs,
    ModelOutput,
    Option,
    Table,
)
from auditor.api.networks import NO_LAYER, absent_layer, as_features, too_wide
from auditor.engine.models.grades import grade_names
from auditor.engine.models.user_models import model_inputs, rows_used, run_file
from auditor.engine.running.context import JobContext

_BATCH_ROWS = 4096
_INPUT_OF = "input of "
# An exported graph takes batches of a fixed size, which asks the least of the exporter.
_EXPORTED_ROWS, _EXPORTED_SCANS = 256, 2
_ROWS_COMPARED = 20


def run_module(
    name: str, module: Any, inputs: ModelInputs, matcher: InputMatcher, data: Dataset
) -> ModelOutput:
    """A table goes in as (rows, covariates), and scans as (rows, channels, x, y, z)."""
    torch, runner = sys.modules["torch"], _Runner(name, module, data)
    values, features = list[Floats](), list[Floats]()
    with _evaluating(module):
        for batch in map(runner.tensor, _batches(inputs, matcher)):
            if not values:
                layer, taps = runner.find_layer(batch[:2], inputs)
            with torch.no_grad():
                prediction, read = runner.run(batch, taps)
            values.append(prediction.cpu().double().reshape(len(batch), -1).numpy())
            if taps:
                features.append(read.cpu().float().numpy())
    if layer is not None:
        layer = replace(layer, columns=matcher.used, reads_scans=inputs.arrays is not None)
        layer = replace(layer, values=np.concatenate(features)) if taps else layer
    return ModelOutput(np.concatenate(values), layer=layer)


def with_graph(
    name: str, module: Any, output: ModelOutput, table: Table, data: Dataset, context: JobContext
) -> ModelOutput:
    """With the module as ONNX, up to its layer: what a saved refit keeps, since it runs no code."""
    layer = output.layer
    if layer is None or layer.obstacle:
        return output
    some = data.take(np.arange(min(len(data), _ROWS_COMPARED)))
    rows = rows_used(table, some)
    rows = replace(rows, cells=rows.cells.assign(**layer.held))
    inputs = model_inputs(rows, some, context.study)
    runner = _Runner(name, module, data)
    try:
        with tempfile.TemporaryDirectory() as folder, _evaluating(module):
            path = Path(folder, "network.onnx")
            batch = next(_batches(inputs, InputMatcher(name, inputs, lambda _: None)))
            size = _EXPORTED_SCANS if layer.reads_scans else _EXPORTED_ROWS
            example = runner.tensor(batch[np.arange(size) % len(batch)])
            runner.export(example, runner.find_layer(example[:2], inputs)[1], path)
            _compare(run_file(path, some, context, rows).values, layer.of(some))
            graph = np.frombuffer(path.read_bytes(), dtype=np.uint8)
    except Exception as error:
        cause = (str(error).strip() or type(error).__name__).splitlines()[0][:200]
        note = f'"{name}" could not be exported to ONNX, so a refit of it cannot be saved: {cause}'
        return replace(output, notes=(*output.notes, note))
    return replace(output, layer=replace(layer, graph=graph))


def _compare(exported: Floats, own: Floats) -> None:
    """An exporter follows one path through the module's code, which other rows may not take."""
    if not np.allclose(exported, own, rtol=0, atol=1e-2 * np.nanmax(np.abs(own)), equal_nan=True):
        raise ValueError("the exported graph gives other features than the module.")


def _batches(inputs: ModelInputs, matcher: InputMatcher) -> Iterator[Floats]:
    if inputs.arrays is None:
        table = np.column_stack([matcher.numbers(each) for each in matcher.unnamed(None)])
        return iter(np.array_split(table, -(-len(table) // _BATCH_ROWS)))
    if inputs.preparation.fit and not inputs.preparation.shape:
        raise InputError(
            "A torch module does not say which shape it takes, so the scans cannot be fitted to "
            "it. Give its three sides.",
            Option("network.shape"),
        )
    scans = map(inputs.arrays.channels_first, inputs.arrays.batches(megabytes=8))
    return map(inputs.preparation.apply, scans)


@contextmanager
def _evaluating(module: Any) -> Iterator[None]:
    modes = [(part, part.training) for part in module.modules()]
    module.eval()
    try:
        yield
    finally:
        for part, training in modes:
            part.training = training


@dataclass(frozen=True)
class _Runner:
    """A tap is the name of a submodule, for its output, or "input of" such a name."""

    name: str
    module: Any
    data: Dataset

    def tensor(self, batch: Floats) -> Any:
        torch = sys.modules["torch"]
        held = (*self.module.parameters(), *self.module.buffers(), torch.empty(0))
        # On the module's device, and in its precision.
        return torch.tensor(batch).to(next(each for each in held if each.is_floating_point()))

    def run(self, batch: Any, taps: tuple[str, ...] = ()) -> tuple[Any, Any]:
        """The prediction, and the features (rows, q) at these taps, if any."""
        read: list[Any] = []

        def keep(values: Any) -> None:
            # A copy, since the next layer may work in place.
            read.append(as_features(values, batch.shape[0]).clone())

        with ExitStack() as hooks:
            for tap in taps:
                part = self.module.get_submodule(tap.removeprefix(_INPUT_OF))
                if tap.startswith(_INPUT_OF):
                    hooks.enter_context(part.register_forward_pre_hook(lambda _, i: keep(i[0])))
                else:
                    hooks.enter_context(part.register_forward_hook(lambda _, i, out: keep(out)))
            prediction = self._prediction(self.module(batch), batch.shape[0])
        return prediction, sys.modules["torch"].cat(read, dim=1) if taps else None

    def find_layer(
        self, batch: Any, inputs: ModelInputs
    ) -> tuple[HiddenLayer | None, tuple[str, ...]]:
        """The layer without its values, and its taps. None for a linear model of a table."""
        choices: tuple[str, ...] = ()
        try:
            choices, taps = self._trace(batch)
            if not choices and inputs.arrays is None and not inputs.layer:
                return None, ()
            obstacle = None if taps else NO_LAYER
            if chosen := inputs.layer:
                parts = dict(self.module.named_modules(remove_duplicate=False))
                taps = (chosen,)
                obstacle = None if chosen.removeprefix(_INPUT_OF) in parts else absent_layer(chosen)
            if obstacle is None:
                with sys.modules["torch"].no_grad():
                    obstacle = too_wide(inputs.rows, self.run(batch, taps)[1].shape[1])
        except Exception as error:
            # If the module cannot take these rows at all, running it says so next.
            obstacle = f"its layer cannot be read ({str(error).partition(chr(10))[0]})"
        if obstacle:
            return HiddenLayer(choices=choices, obstacle=obstacle), ()
        return HiddenLayer(name=" + ".join(taps), choices=choices), taps

    def export(self, example: Any, taps: tuple[str, ...], path: Path) -> None:
        torch = sys.modules["torch"]
        features = torch.nn.Module()
        features.network, features.forward = self.module, lambda x: self.run(x, taps)[1]
        with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
            try:
                # The older exporter takes a fraction of a second, and needs no further package.
                torch.onnx.export(features.eval(), (example,), path, dynamo=False)
            except Exception:
                torch.onnx.export(features, (example,), path, dynamo=True, external_data=False)

    def _trace(self, batch: Any) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The taps before all hidden linear layers, the last first, and those before the heads.

        Each layer's output is cut from its past, so the prediction's gradient reaches only the
        layers that it is made of directly, whichever ran last.
        """
        torch = sys.modules["torch"]
        kinds = torch.nn.Linear, torch.nn.Conv1d, torch.nn.Conv2d, torch.nn.Conv3d
        calls: list[tuple[str, bool, Any]] = []

        def cutting(name: str) -> Callable[..., Any]:
            def cut(_: Any, given: tuple[Any, ...], output: Any) -> Any:
                fresh = output.detach().requires_grad_()
                calls.append((_INPUT_OF + name, given[0].requires_grad, fresh))
                return fresh.clone()

            return cut

        weights = [each for each in self.module.parameters() if each.ndim > 1]
        with ExitStack() as undo, torch.enable_grad():
            for each in self.module.parameters():
                undo.callback(each.requires_grad_, each.requires_grad)
                each.requires_grad_(each.ndim > 1)
            for name, part in self.module.named_modules():
                if isinstance(part, kinds):
                    undo.enter_context(part.register_forward_hook(cutting(name)))
            prediction, ends = self.run(batch)[0], [call[2] for call in calls]
            reached = [None] * len(ends)
            if prediction.requires_grad:
                reached = torch.autograd.grad(prediction.sum(), ends + weights, allow_unused=True)
        choices = tuple(dict.fromkeys(tap for tap, hidden, _ in reversed(calls) if hidden))
        heads = [call for call, slope in zip(calls, reached, strict=False) if slope is not None]
        # A matrix that acts after every such layer is a head of another kind, with no tap.
        if any(slope is not None for slope in reached[len(ends) :]):
            return choices, ()
        found = any(hidden for _, hidden, _ in heads)
        return choices, tuple(dict.fromkeys(tap for tap, _, _ in heads if found))

    def _prediction(self, output: Any, rows: int) -> Any:
        torch, data = sys.modules["torch"], self.data
        if torch.is_tensor(output):
            return output
        parts = output.values() if isinstance(output, Mapping) else output
        levels = grade_names(data) if data.task == "ordinal" else data.classes
        sizes = (rows, rows * len(levels))
        fitting = [part for part in parts if torch.is_tensor(part) and part.numel() in sizes]
        if len(fitting) != 1:
            raise InputError(
                f'The module "{self.name}" returns several things, of which {len(fitting)} have '
                "the shape of a prediction. Wrap it in a module that returns only the prediction."
            )
        return fitting[0]
