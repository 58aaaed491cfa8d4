"""PyTorch modules for the tests."""

import pytest

torch = pytest.importorskip("torch")
nn = torch.nn


def trained(module):
    """In double precision, with batch statistics that are not the trivial ones."""
    torch.manual_seed(0)
    for name, tensor in module.double().state_dict().items():
        if tensor.is_floating_point():
            tensor.copy_(torch.rand_like(tensor) + 0.5 if "var" in name else torch.randn_like(tensor) / 2)
    return module


class Written(nn.Module):
    """A module of these parts, whose forward pass is `steps(self, x)`."""

    def __init__(self, steps, **parts):
        super().__init__()
        self.steps = steps
        for name, part in parts.items():
            self.add_module(name, part)

    def forward(self, x):
        return self.steps(self, x)
