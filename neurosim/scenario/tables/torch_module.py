"""Any PyTorch module as the `[network]` of a scenario."""

import hashlib
from typing import Any, Literal, Self

from pydantic import model_validator

from neurosim.errors import InputError, refusal, suggest
from neurosim.extras import extra
from neurosim.network.conversion import uncompiled
from neurosim.scenario.settings import Count, Key, ListOf, Positive, Settings, Some


class TorchModule(Settings):
    """A PyTorch module, and the names of its submodules whose outputs forget. A neuron is a unit or a channel.

    A run works on a copy in evaluation mode, on the module's own device. `side`, `axis` and `group_size` each take one
    value for all the layers, or a list with one for each.

    >>> TorchModule(module=resnet, layers=["layer1.0.act1", "layer4"]).layers  # doctest: +SKIP
    ('layer1.0.act1', 'layer4')
    """

    kind: Literal["torch"] = "torch"
    module: Any = Key(..., "a torch.nn.Module that takes a batch of examples.")
    layers: Some[str] = Key(..., "a list of names from `module.named_modules()`.")
    side: ListOf[Literal["output", "input"]] = Key(
        ("output",), '"output" or "input": which of the submodule\'s values holds the neurons.'
    )
    axis: ListOf[Count | Literal["auto"]] = Key(
        ("auto",), 'the axis along which that value has its units, or "auto" to work it out.'
    )
    group_size: ListOf[Positive] = Key(
        (1,), "how many neighbouring units make one neuron, such as the 64 of an attention head."
    )
    batch_first: bool = Key(True, "false if the module takes its batch as [token, example].")

    def for_each_layer(self, key: str) -> tuple[Any, ...]:
        values: tuple[Any, ...] = getattr(self, key)
        if len(values) not in (1, count := len(self.layers)):
            raise refusal(f"network.{key}", list(values), f"should be one value, or one for each of {count} layers.")
        return values * (count // len(values))

    @model_validator(mode="after")
    def _has_these_layers(self) -> Self:
        for key in ("side", "axis", "group_size"):
            self.for_each_layer(key)
        if len(set(map(uncompiled, self.layers))) < len(self.layers):
            raise refusal("network.layers", list(self.layers), "lists a name twice. Give each once.")
        if isinstance(self.module, str):  # a stored scenario, which can be read but not run
            return self
        torch = extra("torch", "TorchModule")
        if not isinstance(self.module, torch.nn.Module):
            raise refusal("network.module", self.module, "should be a torch.nn.Module. Give the model itself.")
        if isinstance(self.module, torch.jit.ScriptModule):
            raise InputError("network.module is TorchScript, which hides its layers. Give the module it was made from.")
        names = [name for name, _ in self.module.named_modules(remove_duplicate=False) if name]
        for name in self.layers:
            if uncompiled(name) not in map(uncompiled, names):
                raise refusal("network.layers", name, f"the module has no such layer. {suggest(name, names)}")
        return self


def module_name(module: Any) -> str:
    """In a run folder a module goes by its class and a digest, so that no other resumes its run."""
    torch, digest = extra("torch", "TorchModule"), hashlib.sha256(repr(module).encode())
    for tensor in (*module.parameters(), *module.buffers()):
        digest.update(tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy())
    return f"{type(module).__qualname__} {digest.hexdigest()[:16]}"
