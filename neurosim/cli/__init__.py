"""The `neurosim` command."""

import atexit
import gc
import os
import sys

from neurosim.cli.commands import app
from neurosim.errors import InputError


def main() -> None:
    """Exit with 0, with 1 when a check is violated, with 2 for bad input, and with 130 after Ctrl-C."""
    # Searching the libraries' objects for garbage, as they load and again at the exit, is a sixth of a small run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        app(prog_name="neurosim")
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except SystemExit as ending:
        if ending.code == 130:
            print("Stopped.", file=sys.stderr, flush=True)
            os._exit(130)  # at once: a worker may be in the middle of compiling
        raise
