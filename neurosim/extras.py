"""The optional dependencies."""

from importlib import import_module
from typing import Any

from neurosim.errors import InputError

_PACKAGES = {"sklearn": "scikit-learn", "torch": "PyTorch"}


def extra(name: str, feature: str) -> Any:
    """Import a package that the extra of the same name installs."""
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        if error.name != name:
            raise
        raise InputError(
            f"{feature} needs {_PACKAGES[name]}. Install it from the checkout of neurosim: pip install '.[{name}]'"
        ) from None
