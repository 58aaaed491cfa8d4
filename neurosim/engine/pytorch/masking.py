"""What a pass can save when neurons are only ever whole or lost."""

from typing import Any

from neurosim.engine.pytorch.layers import Layer

_KEEPING_ZEROS = {"relu", "relu6", "leaky_relu", "elu", "gelu", "silu", "mish", "hardswish", "tanh", "dropout"}
_POOLS = {"max_pool2d", "avg_pool2d", "adaptive_avg_pool2d", "adaptive_max_pool2d"}


def commutes(function: Any, layer: Layer) -> bool:
    """Whether a call keeps the layer's neurons apart, and a lost one at 0."""
    name = getattr(function, "__name__", "").rstrip("_")
    has_channels = (layer.batch_axis, layer.axis, layer.dimensions, layer.group_size) == (0, 1, 4, 1)
    return name in _KEEPING_ZEROS or (name in _POOLS and has_channels)
