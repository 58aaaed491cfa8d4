"""Trial passes over two examples and over three, which show where a module has its examples and its neurons."""

import math
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from neurosim.engine.pytorch.layers import Layer, ModuleInput, Tensor, TensorAxes, alike, tensors_in, watching
from neurosim.errors import InputError, refusal
from neurosim.network.conversion import uncompiled
from neurosim.scenario.tables.torch_module import TorchModule

_MIDPOINTS = {nn.Sigmoid: 0.5, nn.Hardsigmoid: 0.5, nn.Softplus: math.log(2)}
_UNITS_LAST = ("linear", "bilinear", "addmm", "embedding", "layer_norm", "rms_norm", "lstm", "gru", "rnn_", "multi_")
_CHANNELS_FIRST = ("conv1d", "conv2d", "conv3d", "conv_transp", "pixel_", "batch_norm", "group_norm", "instance_norm")


class _UnitAxes(TorchFunctionMode):  # type: ignore[misc]
    """While it is on, `known` gets the axis of each tensor for which there is no doubt."""

    def __init__(self) -> None:
        super().__init__()
        self.known = WeakIdKeyDictionary()

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = function(*args, **kwargs or {}), getattr(function, "__name__", "")
        inputs, outputs = tensors_in((args, kwargs)), tensors_in(result)
        weighted = name.strip("_") == "matmul" and isinstance(inputs[-1], torch.nn.Parameter)
        if weighted or name.startswith(_UNITS_LAST + _CHANNELS_FIRST):
            axis = 1 if name.startswith(_CHANNELS_FIRST) else -1
            self.known.setdefault(inputs[0], axis % max(inputs[0].ndim, 1))  # its input has units on that axis too
            self.known.update({tensor: axis % tensor.ndim for tensor in outputs[:1] if tensor.ndim})
        elif name not in ("einsum", "tensordot"):  # which may put units anywhere
            for tensor in outputs:
                sources = [source for source in inputs if source in self.known]
                if len(axes := {_followed(source, self.known[source], tensor) for source in sources} - {None}) == 1:
                    self.known[tensor] = axes.pop()
        return result


def _followed(source: Any, axis: int, result: Any) -> int | None:
    """Where the units of `source` are in a tensor that was made from it."""
    size, axes = source.shape[axis], range(result.ndim)
    if result._base is not None and (result.shape, result.stride()) != (source.shape, source.stride()):
        # However a view turns or slices its source, the units keep their stride.
        found = [own for own in axes if result.stride(own) == source.stride(axis) and result.shape[own] > 1]
        found = [own for own in found if result.shape[own] == size or result.ndim <= source.ndim]
    elif result.ndim == source.ndim:
        changed = {own for own in axes if result.shape[own] != source.shape[own]}
        found = [axis] if axis not in changed or len(changed) == 1 else []  # pooling keeps the units; a GLU halves them
    else:
        found = [own for own in axes if result.shape[own] == size and source.shape.count(size) == 1]
    return found[0] if len(found) == 1 else None


class Trial:
    def __init__(self, module: Any, source: TorchModule, batch: ModuleInput) -> None:
        self.module, self.source, self.axes = module, source, _UnitAxes()
        paths = [_hookable(module, uncompiled(name)) for name in source.layers]
        self.places = list(zip(paths, source.for_each_layer("side"), strict=True))
        three = batch[torch.arange(3) % len(batch)]
        three.x[len(batch) :] = three.x[len(batch) :].roll(1, -1)  # mere copies would hide a module that mixes examples
        with self.axes:
            fewer, fewer_outputs = self._run(three[:2])
            self.values, outputs = self._run(three)
        if (batch_axis := _batch_axis(fewer_outputs, outputs)) is None:
            raise InputError(
                "network.module gives an example other outputs in another batch, or no row of its own. If it takes "
                "[token, example], set `batch_first=False`. If it uses chance or the batch's statistics in evaluation, "
                "give F.dropout `training=self.training`, and track running statistics."
            )
        axis = self._unit_axis(outputs, batch_axis)
        self.knows_outputs = axis is not None
        """Whether it is clear along which axis the outputs compete."""
        last = max({*range(outputs.ndim)} - {batch_axis})
        self.output = TensorAxes(batch_axis, last if axis is None else axis, outputs.ndim)
        self.layers = [self._layer(index, fewer.get(index)) for index in range(len(paths))]

    def _run(self, batch: ModuleInput) -> tuple[dict[int, Tensor], Tensor]:
        """The layers' values in the order in which they ran, and the outputs. Notes the largest value of an example."""
        values, self.largest = {}, batch.x[0].numel()

        def see(index: int, value: Any) -> None:
            self.largest = max(self.largest, value.numel() // len(batch) if torch.is_tensor(value) else 0)
            if index in values:
                problem = "runs more than once in a pass, so it is no one layer. Name a module before or around it."
                raise refusal("network.layers", self.source.layers[index], problem)
            if index < len(self.places):
                values[index] = value

        every = [(path, "output") for path, _ in self.module.named_modules()]
        with watching(self.module, self.places + every, see):
            outputs = batch.outputs_of(self.module)
        self.largest = max(self.largest, outputs.numel() // len(batch))
        return values, outputs

    def _unit_axis(self, value: Tensor, batch_axis: int) -> int | None:
        others = [axis for axis in range(value.ndim) if axis != batch_axis]
        if (known := self.axes.known.get(value)) in others:
            return int(known)
        long = [axis for axis in others if value.shape[axis] > 1] or others[-1:]
        return long[0] if len(long) == 1 else None

    def _layer(self, index: int, fewer: Tensor) -> Layer:
        name, (path, side) = self.source.layers[index], self.places[index]
        axis, group_size = (self.source.for_each_layer(key)[index] for key in ("axis", "group_size"))
        if index not in self.values:
            raise refusal("network.layers", name, "is never called in evaluation. Name a layer that is.")
        value = self.values[index]
        usable = torch.is_tensor(value) and torch.is_tensor(fewer) and value.ndim > 1 and value.is_floating_point()
        if not usable or (batch_axis := _batch_axis(fewer, value)) is None:
            problem = f"its {side} is not one tensor of reals with a row for each example. Name a layer in or after it."
            raise refusal("network.layers", name, problem)
        own, shape = self.module.get_submodule(path), f"for 3 examples its {side} has the shape {tuple(value.shape)}"
        if axis == "auto":
            linear = side == "input" and (isinstance(own, nn.Linear) or type(own).__name__ == "Conv1D")
            if (axis := -1 if linear else self._unit_axis(value, batch_axis)) is None:
                problem = f"{shape}, and it is unclear which axis has the units. Give `axis`."
                raise refusal("network.layers", name, problem)
        if not -value.ndim <= axis < value.ndim or axis % value.ndim == batch_axis:
            raise refusal("network.axis", axis, f"is no axis of units in {name!r}: {shape}. Give another.")
        size, left = divmod(value.shape[axis], group_size)
        if left:
            raise refusal("network.group_size", group_size, f"should divide the {value.shape[axis]} units of {name!r}.")
        last = own[-1] if isinstance(own, nn.Sequential) and len(own) else own
        midpoint = _MIDPOINTS.get(type(last), 0) if side == "output" else 0
        return Layer(batch_axis, axis % value.ndim, value.ndim, name, path, side, size, group_size, midpoint)


def _batch_axis(two: Tensor, three: Tensor) -> int | None:
    """The one axis that grows with the examples, if a third leaves the values of the first two as they were."""
    grown = [axis for axis, sizes in enumerate(zip(two.shape, three.shape, strict=False)) if len(set(sizes)) > 1]
    if len(grown) != 1 or 3 * two.shape[axis := grown[0]] != 2 * three.shape[axis]:
        return None
    return axis if not two.isfinite().all() or alike(three.narrow(axis, 0, two.shape[axis]), two) else None


def _hookable(module: Any, path: str) -> str:
    """`nn.MultiheadAttention` uses the weights of `out_proj` without calling it. Have it called, under another name."""
    parent, _, name = path.rpartition(".")
    if name != "out_proj" or not isinstance(attention := module.get_submodule(parent), nn.MultiheadAttention):
        return path
    attention.projection, weight = attention.out_proj, attention.out_proj.weight
    attention.out_proj = nn.Linear(*weight.shape, bias=False, device="meta")
    attention.out_proj.weight = nn.Parameter(torch.eye(len(weight)).to(weight), requires_grad=False)
    attention.out_proj.bias = nn.Parameter(weight.new_zeros(len(weight)), requires_grad=False)
    attention.register_forward_hook(lambda own, _, found: (own.projection(found[0]), *found[1:]), prepend=True)
    return f"{parent}.projection".lstrip(".")
