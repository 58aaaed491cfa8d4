"""The forward pass of a PyTorch module whose layers have gates, for many replicates at a time."""

import copy
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import torch
from threadpoolctl import ThreadpoolController
from torch import nn

from neurosim.compiled.vectors import Array
from neurosim.engine.pytorch.layers import Gates, ModuleInput, Tensor, alike, watching
from neurosim.engine.pytorch.tape import Tape, Unrecordable
from neurosim.engine.pytorch.trial import Trial
from neurosim.errors import InputError, require_memory
from neurosim.network.conversion import evaluation_copy
from neurosim.scenario.tables.task import Examples
from neurosim.scenario.tables.torch_module import TorchModule

_VALUES_AT_ONCE = {"cpu": 2**20}  # in one tensor: a processor wants them in its cache
_VALUES_ON_AN_ACCELERATOR = 2**26
_TRIAL_EXAMPLES = 3
_WITH_BIASES = (nn.Linear, nn.LayerNorm, nn.modules.conv._ConvNd, nn.modules.batchnorm._NormBase, nn.GroupNorm)

# PyTorch asks for a report of each call that it cannot batch, such as one in adaptive pooling. No user can act on it.
warnings.filterwarnings("ignore", "There is a performance drop because we have not yet implemented the batching rule")


@cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")


@contextmanager
def _evaluating() -> Iterator[None]:
    """Without gradients, and on one core: blocks have the others, and OpenMP's threads hang a forked worker.

    Both settings are this thread's alone.
    """
    torch.get_num_threads()  # a thread's first call sets its number, which would undo the limit
    with _openmp().limit(limits=1), torch.no_grad():
        yield


class ModulePass:
    """A private copy of the module, with the examples on its device. Arrays go in and come out."""

    @_evaluating()
    def __init__(self, module: Any, source: TorchModule, examples: Examples) -> None:
        try:
            self.module = evaluation_copy(module)
        except Exception as error:
            raise InputError(f"network.module cannot be copied, and a run leaves it alone: {error}") from error
        tensors = [*self.module.parameters(), *self.module.buffers()]
        like = next((tensor for tensor in tensors if tensor.is_floating_point()), torch.zeros(0))
        self.device, self.dtype = like.device, np.dtype(np.float64 if like.dtype == torch.float64 else np.float32)
        embeds = any(isinstance(part, nn.Embedding | nn.EmbeddingBag) for part in self.module.modules())
        dtype, mask = torch.long if embeds and not (examples.x % 1).any() else like.dtype, examples.attention_mask
        x = torch.tensor(np.atleast_1d(examples.x), dtype=dtype, device=self.device)
        self.x = ModuleInput(x, None if mask is None else x.new_tensor(mask, dtype=torch.long), source.batch_first)
        for part in self.module.modules():
            if isinstance(part, nn.TransformerEncoder):
                part.use_nested_tensor = False  # which no gate could multiply
        with self._explaining():
            trial = Trial(self.module, source, self.x)
        self.layers, self.order = trial.layers, list(trial.values)
        self.x, self.knows_outputs = replace(self.x, output=trial.output), trial.knows_outputs
        self.at_once = _VALUES_AT_ONCE.get(self.device.type, _VALUES_ON_AN_ACCELERATOR)
        self.batch = max(1, self.at_once // trial.largest)
        """Examples in one call."""
        self.largest = trial.largest
        """The size of the largest value that is computed anew for one example and replicate."""
        self.changing: Collection[int] = ()
        self.tapes: list[Tape] = []
        self._spare: list[Any] = []  # copies of the module, so that no two threads hook the same

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"network.module raised {error!r:.300} on task.x, which has the shape {tuple(self.x.x.shape)}. "
                "Give a row for each example, and `batch_first=False` if the module takes [token, example]."
            ) from error

    def bias(self, index: int) -> Array | None:
        """The b of a layer that computes w·x + b, or None for any other."""
        part = self.module.get_submodule(self.layers[index].path)
        is_affine = isinstance(part, _WITH_BIASES) or type(part).__name__ == "Conv1D"  # GPT-2's linear layer
        if not is_affine or self.layers[index].side == "input":
            return None
        return np.zeros(1, self.dtype) if part.bias is None else self._array(part.bias.detach())

    @_evaluating()
    def intact(self) -> tuple[Array, Array]:
        """The outputs as [example, position, output], and who fires as [example, neuron]."""
        with self._explaining():
            size = 5 * self.dtype.itemsize * len(self.x) * self.x[:1].outputs_of(self.module).numel()
            require_memory(size, f"task.x has {len(self.x):,} examples, whose outputs are kept", "Use fewer examples.")
            found = [self._hooked(x, {}, firing=True) for x in self.x.split(self.batch)]
        fired = [torch.cat([own[index] for index in range(len(self.layers))], 1) for _, own in found]
        return self._array(torch.cat([outputs for outputs, _ in found])), torch.cat(fired).cpu().numpy()

    def _hooked(self, x: ModuleInput, gates: Gates, firing: bool) -> tuple[Tensor, dict[int, Tensor]]:
        """The module itself, for one replicate."""
        fired = {}

        def see(index: int, output: Tensor) -> Tensor:
            output = self.layers[index].gated(output, *gates[index]) if index in gates else output
            if firing:
                fired[index] = self.layers[index].fires(output, x)
            return output

        try:
            module = self._spare.pop()
        except IndexError:
            module = copy.deepcopy(self.module)
        with watching(module, [(layer.path, layer.side) for layer in self.layers], see):
            outputs = x.outputs_of(module)
        self._spare.append(module)
        return outputs, fired

    @_evaluating()
    def prepare(self, changing: Collection[int], order: Array, scored: Array, masks: bool) -> None:
        """Put the examples in `order`, and record the passes in which these layers have gates. `masks` is for `Tape`.

        `scored` flags the positions whose outputs count, as [example, position].

        Convolutions and pooling are faster with the channels last in memory, but not every module allows that. One
        that cannot be replayed at all gets no tapes, and runs whole for one replicate after another.
        """
        self.x, self.changing, self.tapes = self.x[torch.tensor(order, device=self.device)], changing, []
        self.scored = scored[order]
        for layout in [torch.channels_last] * (self.x.x.ndim == 4) + [torch.preserve_format] if changing else []:
            if (tape := self._tried(layout, masks)) is not None:
                sizes = f"task.x has {len(self.x):,} examples, whose values below the first loss are kept"
                needed = tape.kept_bytes * len(self.x) / min(len(self.x), _TRIAL_EXAMPLES)
                require_memory(needed if self.device.type == "cpu" else 0, sizes, "Use fewer examples.")
                self.largest = tape.largest // min(len(self.x), _TRIAL_EXAMPLES)
                module = copy.deepcopy(self.module).to(memory_format=layout)
                batches = (replace(x, x=x.x.clone(memory_format=layout)) for x in self.x.split(self.batch))
                with suppress(Unrecordable):
                    self.tapes = [Tape(module, self.layers, changing, x, masks) for x in batches]
                self._spare.clear()
                return

    def _tried(self, layout: Any, masks: bool) -> Tape | None:
        """A tape of a few examples, if its replay agrees with the module when neurons are lost."""
        x, generator = self.x[:_TRIAL_EXAMPLES], np.random.default_rng(0)
        alive = generator.random((2, sum(layer.size for layer in self.layers))) < [[0.8], [0.3]]
        gates = self._gates(alive.astype(self.dtype), None)
        with suppress(Exception), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            module = copy.deepcopy(self.module).to(memory_format=layout)
            tape = Tape(module, self.layers, self.changing, replace(x, x=x.x.clone(memory_format=layout)), masks)
            ours, theirs = tape(gates, False)[0], self._one_by_one(x, gates, False)[0]
            if alike(ours, theirs):
                return tape
        return None

    def _one_by_one(self, x: ModuleInput, gates: Gates, firing: bool) -> tuple[Tensor, dict[int, Tensor]]:
        found = [
            self._hooked(x, {index: tuple(part[row] for part in gate) for index, gate in gates.items()}, firing)
            for row in range(len(next(iter(gates.values()))[0]))
        ]
        fired = {index: torch.stack([own[index] for _, own in found]) for index in found[0][1]}
        return torch.stack([outputs for outputs, _ in found]), fired

    def _gates(self, factors: Array, shifts: Array | None) -> Gates:
        sizes = [layer.size for layer in self.layers]
        given = (torch.tensor(part, device=self.device) for part in (factors, shifts) if part is not None)
        parts = [part.split(sizes, 1) for part in given]
        return {index: tuple(part[index] for part in parts) for index in self.changing}

    def _passes(self, factors: Array, shifts: Array | None, firing: bool) -> Iterator[tuple[slice, slice, Any]]:
        """Some replicates, some examples, and what `_hooked` gives for each of the former."""
        gates, batch = self._gates(factors, shifts), min(self.batch, len(self.x))
        step = max(1, self.at_once // (self.largest * batch)) if self.tapes else 1
        for number, x in enumerate(self.x.split(batch)):
            for first in range(0, len(factors), step):
                rows = slice(first, first + step)
                some = {index: tuple(part[rows] for part in gate) for index, gate in gates.items()}
                found = self.tapes[number](some, firing) if self.tapes else self._one_by_one(x, some, firing)
                yield rows, slice(number * batch, (number + 1) * batch), found

    @_evaluating()
    def outputs(self, factors: Array, shifts: Array | None, out: Array) -> None:
        """Fill `out[replicate, output, scored position]`. A neuron's value is times its factor, plus its shift."""
        for rows, examples, (outputs, _) in self._passes(factors, shifts, firing=False):
            scored, first = self.scored[examples].ravel(), np.count_nonzero(self.scored[: examples.start])
            found = self._array(outputs.flatten(1, 2))
            out[rows, :, first : first + scored.sum()] = (found if scored.all() else found[:, scored]).mT

    @_evaluating()
    def firings(self, factors: Array, shifts: Array | None, shown: Array, out: Array) -> None:
        """In `out[replicate, neuron]`, count anew on how many `shown` examples those fire that losses can reach."""
        parts = np.split(out, np.cumsum([layer.size for layer in self.layers])[:-1], axis=1)
        for rows, examples, (_, fired) in self._passes(factors, shifts, firing=True):
            for index, flags in fired.items():
                counts = np.count_nonzero(flags.cpu().numpy() & shown[rows, examples, None], axis=1)
                parts[index][rows] = counts + (parts[index][rows] if examples.start else 0)

    def _array(self, tensor: Tensor) -> Array:
        return np.asarray(tensor.to("cpu", torch.float64 if self.dtype == np.float64 else torch.float32).numpy())
