"""The part of a module's forward pass that losses can change, recorded once and replayed for many replicates.

The module runs on some examples while every PyTorch call is watched. A call goes on the tape only if it takes a
value that stems from a forgetting layer. All else that it takes is kept as it was, so nothing below the first such
layer, or beside it, is computed again. A replay touches no module, so threads can share a tape.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_flatten, tree_unflatten
from torch.utils.weak import WeakIdKeyDictionary

from neurosim.engine.pytorch.layers import Gates, Layer, ModuleInput, Tensor, tensors_in, watching

_READ_VALUES = {"__bool__", "__int__", "__float__", "__index__", "__array__", "item", "tolist", "numpy", "equal"}
_KEEPING_ZEROS = {"relu", "relu6", "leaky_relu", "elu", "gelu", "silu", "mish", "hardswish", "tanh", "dropout"}
_POOLS = {"max_pool2d", "avg_pool2d", "adaptive_avg_pool2d", "adaptive_max_pool2d"}


class Unrecordable(Exception):
    """What the module does next depends on the values that it has computed."""


class Slot:
    """Stands for a value that differs from one replicate to the next."""


@dataclass
class Step:
    function: Any  # or the number of a layer, to gate
    arguments: list[Any]
    nesting: Any  # how those make up the call's `args` and `kwargs`
    results: list[Slot]
    fills: bool  # it writes into its first argument, which is a kept value
    spent: list[Slot] = field(default_factory=list)

    @property
    def inputs(self) -> list[Slot]:
        return [value for value in self.arguments if isinstance(value, Slot)]


class _Recorder(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, module: Any) -> None:
        super().__init__()
        self.steps: list[Step] = []
        self.slots, self.kept_bytes, self.paused = WeakIdKeyDictionary(), 0, False
        self.lasting = {id(tensor) for tensor in (*module.parameters(), *module.buffers())}

    def noted(self, value: Any) -> Any:
        """The slot of a value that varies. One that does not is copied, since a later call may change it in place."""
        if not isinstance(value, torch.Tensor) or id(value) in self.lasting:
            return value
        if value in self.slots:
            return self.slots[value]
        self.kept_bytes += value.nbytes
        return value.clone()

    def record(self, function: Any, arguments: list[Any], nesting: Any, results: Any, fills: bool = False) -> None:
        if tensors := tensors_in(results):
            slots = [Slot() for _ in tensors]
            self.slots.update(zip(tensors, slots, strict=True))
            self.steps.append(Step(function, arguments, nesting, slots, fills))

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        given, nesting = tree_flatten((args, kwargs := kwargs or {}))
        if self.paused or not any(tensor in self.slots for tensor in filter(torch.is_tensor, given)):
            return function(*args, **kwargs)
        if getattr(function, "__name__", "") in _READ_VALUES:
            raise Unrecordable
        arguments = list(map(self.noted, given))
        kept = bool(args) and isinstance(args[0], torch.Tensor) and args[0] not in self.slots
        version = args[0]._version if kept else None
        result = function(*args, **kwargs)
        results = args[0] if function is torch.Tensor.__setitem__ else result
        self.record(function, arguments, nesting, results, kept and args[0]._version != version)
        return result


class Tape:
    """One pass of `module` over `x`, in which the `changing` layers have gates."""

    def __init__(
        self, module: Any, layers: Sequence[Layer], changing: Collection[int], x: ModuleInput, masks: bool
    ) -> None:
        """With `masks`, every gate will be 0 or 1 with no shift, and nobody will ask who fires."""
        self.layers, self.batch, recorder = layers, x, _Recorder(module)

        def see(index: int, output: Tensor) -> Tensor:
            if index not in changing and output not in recorder.slots:
                return None
            recorder.paused = True
            recorder.record(index, [recorder.noted(output)], None, gated := output.clone())
            recorder.paused = False
            return gated

        with watching(module, [(layer.path, layer.side) for layer in layers], see), recorder:
            outputs = x.outputs_of(module)
        self.outputs, self.steps, self.kept_bytes = recorder.noted(outputs), recorder.steps, recorder.kept_bytes
        for gate in [step for step in self.steps if masks and isinstance(step.function, int)]:
            self._postpone(gate)
        # Let go of each value after its last use, as the module would.
        last = {slot: step for step in self.steps for slot in (*step.results, *step.inputs)}
        for slot, step in last.items():
            if slot is not self.outputs:
                step.spent.append(slot)
        self.largest = 0
        """The size of the largest value of a replay, once there has been one."""

    def _postpone(self, gate: Step) -> None:
        """Mask a kept value after the calls that keep neurons apart and a lost one at 0. Those then run only once."""
        layer, (value,) = self.layers[gate.function], gate.arguments
        has_channels = (layer.batch_axis, layer.axis, layer.dimensions, layer.group_size) == (0, 1, 4, 1)
        commuting = _KEEPING_ZEROS | _POOLS if has_channels else _KEEPING_ZEROS
        while not isinstance(value, Slot) and (slot := gate.results[0]) is not self.outputs:
            users = [step for step in self.steps if slot in step.inputs]
            if len(users) != 1 or (user := users[0]).inputs != [slot] or user.arguments[0] is not slot:
                return
            if len(user.results) != 1 or getattr(user.function, "__name__", "").rstrip("_") not in commuting:
                return
            args, kwargs = tree_unflatten([value, *user.arguments[1:]], user.nesting)
            value = user.function(*args, **kwargs)
            gate.arguments, gate.results = [value], user.results
            self.steps = [step for step in self.steps if step is not user]

    def __call__(self, gates: Gates, firing: bool) -> tuple[Tensor, dict[int, Tensor]]:
        """For gates as [replicate, neuron]: the outputs, and if asked who fires in each layer that losses reach."""
        return torch.vmap(self._replay, in_dims=(0, None))(gates, firing)  # type: ignore[no-any-return]

    def _replay(self, gates: Gates, firing: bool) -> tuple[Tensor, dict[int, Tensor]]:
        values: dict[Slot, Tensor] = {}
        fired = {}

        def filled(value: Any) -> Any:
            return values[value] if isinstance(value, Slot) else value

        for step in self.steps:
            given = list(map(filled, step.arguments))
            if step.fills:
                own = next(iter(gates.values()))[0].new_empty(given[0].shape, dtype=given[0].dtype)
                given[0] = own.copy_(given[0])
            if isinstance(step.function, int):
                layer = self.layers[step.function]
                result = layer.gated(given[0], *gates[step.function]) if step.function in gates else given[0]
                if firing:
                    fired[step.function] = layer.fires(result, self.batch)
            else:
                args, kwargs = tree_unflatten(given, step.nesting)
                result = step.function(*args, **kwargs)
            results = given[0] if step.function is torch.Tensor.__setitem__ else result
            for slot, tensor in zip(step.results, tensors_in(results), strict=True):
                values[slot], self.largest = tensor, max(self.largest, tensor.numel())
            for slot in step.spent:
                del values[slot]
        return filled(self.outputs), fired
