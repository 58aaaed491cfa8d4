"""What a pass can save when neurons are only ever whole or lost."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from neurosim.engine.pytorch.layers import Gates, Layer, Tensor

_KEEPING_ZEROS = {"relu", "relu6", "leaky_relu", "elu", "gelu", "silu", "mish", "hardswish", "tanh", "dropout"}
_POOLS = {"max_pool2d", "avg_pool2d", "adaptive_avg_pool2d", "adaptive_max_pool2d"}
_LEAST_PRODUCTS_TO_PRUNE = 10**6  # for one example


def _has_channels(layer: Layer) -> bool:
    return (layer.batch_axis, layer.axis, layer.dimensions, layer.group_size) == (0, 1, 4, 1)


def commutes(function: Any, layer: Layer) -> bool:
    """Whether a call keeps the layer's neurons apart, and a lost one at 0."""
    name = getattr(function, "__name__", "").rstrip("_")
    return name in _KEEPING_ZEROS or (name in _POOLS and _has_channels(layer))


class PrunedConvolution:
    """The convolution of a kept value, over the channels that each replicate has left."""

    def __init__(self, layer: int, value: Tensor, arguments: Sequence[Any]) -> None:
        self.layer, (self.weight, *self.arguments) = layer, arguments
        self.pixels = value.movedim(1, -1).contiguous()

    @staticmethod
    def pays(function: Any, layer: Layer, value: Tensor, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> bool:
        if function is not torch.conv2d or keywords or not _has_channels(layer):
            return False
        weight = arguments[0]
        large = weight.numel() * value[0, 0].numel() >= _LEAST_PRODUCTS_TO_PRUNE
        return bool(large and value.device.type == "cpu" and weight.shape[1] == layer.size)  # and so has no groups

    def __call__(self, gates: Gates) -> Tensor:
        found = [self._convolved(mask) for mask in gates[self.layer][0]]
        return torch.stack(found) if len(found) > 1 else found[0][None]

    def _convolved(self, mask: Tensor) -> Tensor:
        live = mask.nonzero()[:, 0] if mask.any() else torch.zeros(1, dtype=torch.long)  # PyTorch needs a channel
        chosen = self.pixels.flatten(0, 2).index_select(1, live)  # far faster on two axes than on four
        value = chosen.unflatten(0, self.pixels.shape[:3]).movedim(-1, 1)
        weight = self.weight.index_select(1, live) * bool(mask.any())
        return torch.conv2d(value, weight, *self.arguments)
