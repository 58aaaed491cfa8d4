"""Which axis of a tensor holds its units: followed call by call, from the layers that make them."""

from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

_UNITS_LAST = ("linear", "bilinear", "addmm", "embedding", "layer_norm", "rms_norm", "lstm", "gru", "rnn_", "multi_")
_CHANNELS_FIRST = ("conv1d", "conv2d", "conv3d", "conv_transp", "pixel_", "batch_norm", "group_norm", "instance_norm")


class UnitAxes(TorchFunctionMode):  # type: ignore[misc]
    """While it is on, `known` gets the axis of each tensor for which there is no doubt."""

    def __init__(self) -> None:
        super().__init__()
        self.known = WeakIdKeyDictionary()

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, name = function(*args, **kwargs or {}), getattr(function, "__name__", "")
        inputs, outputs = ([*filter(torch.is_tensor, tree_leaves(nest))] for nest in ((args, kwargs), result))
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
