"""The forgetting layers of a PyTorch module: where their neurons lie, when they fire, and how they are silenced."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import torch
from torch.utils._pytree import tree_leaves

from neurosim.errors import InputError

Tensor: TypeAlias = Any
Gates: TypeAlias = dict[int, tuple[Tensor, ...]]
"""For each layer that can change, a factor for each neuron, and perhaps a shift."""


@dataclass(frozen=True)
class TensorAxes:
    """Where a tensor has its examples and its units. Any other axes are positions: tokens, or pixels."""

    batch_axis: int
    axis: int
    dimensions: int

    def arranged(self, value: Tensor, examples: int) -> Tensor:
        """As [example, position, unit]."""
        return value.movedim((self.batch_axis, self.axis), (0, -1)).reshape(examples, -1, value.shape[self.axis])


@dataclass(frozen=True)
class ModuleInput:
    """Some examples, and how to put them to the module."""

    x: Tensor
    mask: Tensor
    batch_first: bool
    output: TensorAxes | None = None

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, rows: Any) -> "ModuleInput":
        return replace(self, x=self.x[rows], mask=None if self.mask is None else self.mask[rows])

    def split(self, size: int) -> list["ModuleInput"]:
        return [self[first : first + size] for first in range(0, len(self), size)]

    def outputs_of(self, module: Any) -> Tensor:
        """As [example, position, output], once their layout is known. The module may change its copy of `x`."""
        x = self.x.clone() if self.batch_first else self.x.transpose(0, 1).clone(memory_format=torch.contiguous_format)
        result = module(x) if self.mask is None else module(x, attention_mask=self.mask.clone())
        result = getattr(result, "logits", result)
        if not torch.is_tensor(result) or not result.is_floating_point():
            found = result.dtype if torch.is_tensor(result) else type(result).__name__
            raise InputError(f"network.module gives {found}. Wrap it in a module that returns one tensor of reals.")
        result = result[:, None] if result.ndim == 1 else result
        return self.output.arranged(result, len(self)) if self.output else result


@dataclass(frozen=True)
class Layer(TensorAxes):
    name: str
    path: str  # of the submodule in the run's own copy
    side: str
    size: int
    group_size: int
    midpoint: float

    def gated(self, value: Tensor, factor: Tensor, shift: Tensor = None) -> Tensor:
        def spread(part: Tensor) -> Tensor:
            part = part if self.group_size == 1 else part.repeat_interleave(self.group_size)
            return part.to(value.dtype).view([-1] + [1] * (self.dimensions - 1 - self.axis))

        return value * spread(factor) if shift is None else value * spread(factor) + spread(shift)

    def fires(self, value: Tensor, batch: ModuleInput) -> Tensor:
        """As [example, neuron]. A neuron fires when one of its units passes the midpoint anywhere but at padding."""
        value = self.arranged(value, len(batch))
        if batch.mask is not None and batch.mask.shape == value.shape[:2]:
            value = value.masked_fill(batch.mask[..., None] == 0, -math.inf)
        return value.amax(1).reshape(len(batch), self.size, -1).amax(2) > self.midpoint


@contextmanager
def watching(module: Any, places: Sequence[tuple[str, str]], see: Callable[[int, Any], Any]) -> Iterator[None]:
    """`places` are submodules and sides. `see` gets the number and the value of each, and may return another value."""

    def after(position: int, part: Any, inputs: Any, output: Any) -> Any:
        return see(position, output)

    def before(position: int, part: Any, inputs: Any) -> Any:
        value = see(position, inputs[0] if inputs else None)
        return None if value is None else (value, *inputs[1:])

    with ExitStack() as hooks:
        for position, (path, side) in enumerate(places):
            part = module.get_submodule(path)
            if side == "input":
                hooks.enter_context(part.register_forward_pre_hook(partial(before, position)))
            else:
                hooks.enter_context(part.register_forward_hook(partial(after, position)))
        yield


def tensors_in(nest: Any) -> list[Tensor]:
    return [nest] if torch.is_tensor(nest) else list(filter(torch.is_tensor, tree_leaves(nest)))


def alike(ours: Tensor, theirs: Tensor) -> bool:
    """But for rounding, which on a GPU may be that of fewer digits than the type has."""
    allowed = torch.finfo(theirs.dtype).eps ** 0.3 * theirs.abs().max()
    return bool(ours.shape == theirs.shape and (ours - theirs).abs().max() <= allowed)
