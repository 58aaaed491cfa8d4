"""The forgetting layers of a PyTorch module: where their neurons lie, when they fire, and how they are silenced."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import torch
from torch import nn

from neurosim.errors import InputError, refusal

Tensor: TypeAlias = Any
Gates: TypeAlias = dict[int, tuple[Tensor, ...]]
"""For each layer that can change, a factor for each neuron, and perhaps a shift."""

_UNITS_LAST = (nn.Linear, nn.LayerNorm, nn.Embedding)
_CHANNELS_FIRST = (nn.modules.conv._ConvNd, nn.modules.batchnorm._NormBase, nn.GroupNorm)
_MIDPOINTS = {nn.Sigmoid: 0.5, nn.Hardsigmoid: 0.5, nn.Softplus: math.log(2)}


@dataclass(frozen=True)
class Layer:
    name: str
    size: int
    axis: int
    dimensions: int
    midpoint: float

    def gated(self, value: Tensor, factor: Tensor, shift: Tensor = None) -> Tensor:
        shape = [self.size] + [1] * (self.dimensions - 1 - self.axis)
        value = value * factor.to(value.dtype).view(shape)
        return value if shift is None else value + shift.to(value.dtype).view(shape)

    def fires(self, value: Tensor) -> Tensor:
        """As [example, neuron]. A channel fires when it passes its midpoint anywhere."""
        others = [axis for axis in range(1, self.dimensions) if axis != self.axis]
        return (value.amax(others) if others else value) > self.midpoint


@contextmanager
def watching(modules: Sequence[Any], see: Callable[[int, Any], Any]) -> Iterator[None]:
    """Pass each module's position and output to `see`. What it returns, unless None, takes the output's place."""

    def hook(position: int, module: Any, inputs: Any, output: Any) -> Any:
        return see(position, output)

    with ExitStack() as hooks:
        for position, module in enumerate(modules):
            hooks.enter_context(module.register_forward_hook(partial(hook, position)))
        yield


def outputs_of(module: Any, x: Tensor) -> Tensor:
    """As [example, output]. The module gets a copy of `x`, which it may change in place."""
    result = module(x.clone())
    result = getattr(result, "logits", result)
    if (
        not torch.is_tensor(result)
        or not result.is_floating_point()
        or (len(x) > 1 and result.shape[:1] != x.shape[:1])
    ):
        found = f"{result.dtype} {list(result.shape)}" if torch.is_tensor(result) else type(result).__name__
        raise InputError(
            f"network.module gives {found} for {len(x)} examples. "
            "Wrap it in a module that returns one tensor of reals, with a row for each example."
        )
    return result.reshape(len(x), -1)


def find_layers(module: Any, names: Sequence[str], x: Tensor) -> tuple[list[Layer], list[int], int]:
    """Run a few examples. Gives the layers, the order in which they ran, and the largest value of one example."""
    every, named = list(module.modules()), [module.get_submodule(name) for name in names]
    found: dict[int, Layer] = {}
    latest, largest = (1, 0), x[0].numel()  # the axis and the number of the units that were last made

    def see(position: int, output: Any) -> None:
        nonlocal latest, largest
        own, is_tensor = every[position], isinstance(output, torch.Tensor)
        largest = max(largest, output.numel() // len(x) if is_tensor else 0)
        if is_tensor and output.ndim > 1 and isinstance(own, _UNITS_LAST + _CHANNELS_FIRST):
            latest = (axis := -1 if isinstance(own, _UNITS_LAST) else 1), output.shape[axis]
        for index in (index for index, layer in enumerate(named) if layer is own):
            if index in found:
                problem = "runs more than once in a pass, so it is no one layer. Name a module before or around it."
                raise refusal("network.layers", names[index], problem)
            if not is_tensor or output.ndim < 2 or len(output) != len(x) or not output.is_floating_point():
                problem = "does not give one tensor of reals with a row for each example. Name a layer inside it."
                raise refusal("network.layers", names[index], problem)
            # A block or an activation has the units that were made last, wherever it has put them.
            axis = next((axis for axis in (latest[0], 1, -1) if output.shape[axis] == latest[1]), 1) % output.ndim
            last = own[-1] if isinstance(own, nn.Sequential) and len(own) else own
            found[index] = Layer(names[index], output.shape[axis], axis, output.ndim, _MIDPOINTS.get(type(last), 0))

    with watching(every, see):
        outputs_of(module, x)
    for index in range(len(names)):
        if index not in found:
            raise refusal("network.layers", names[index], "is never called in evaluation. Name a layer that is.")
    return [found[index] for index in range(len(names))], list(found), largest


def bias_of(layer: Any) -> Tensor:
    """The b of a layer that computes w·x + b, or None for any other."""
    if not isinstance(layer, (nn.Linear, nn.LayerNorm, *_CHANNELS_FIRST)):
        return None
    return torch.zeros(1) if layer.bias is None else layer.bias.detach().cpu()
