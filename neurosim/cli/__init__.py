"""The `neurosim` command."""

import os
import sys

from neurosim.cli.commands import app
from neurosim.errors import InputError


def main() -> None:
    """Exit with 0, with 1 when a check is violated, with 2 for bad input, and with 130 after Ctrl-C."""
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
