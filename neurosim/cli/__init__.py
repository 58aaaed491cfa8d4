"""The `neurosim` command."""

import atexit
import gc
import io
import os
import sys
import traceback
from contextlib import suppress

import typer

from neurosim.cli.commands import app
from neurosim.errors import InputError, printable

VIOLATED, REFUSED, CRASHED, INTERRUPTED, PIPE_CLOSED = 1, 2, 3, 130, 141


def main() -> None:
    """Run a command, and exit with 0 or with one of the statuses above."""
    # Garbage collection of the libraries' objects, as they load and again at exit, takes a sixth of a small run.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    sys.stdout = sys.stdout or io.StringIO()  # None if it was closed
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a character that the encoding lacks becomes "?"
    try:
        try:
            app(prog_name="neurosim")
        finally:
            sys.stdout.flush()
    except (Exception, SystemExit, KeyboardInterrupt) as ending:
        status, message = _outcome(ending)
    for stream, text in ((sys.stdout, ""), (sys.stderr, printable(message))):
        try:
            print(text, end="", file=stream, flush=True)
        except OSError:
            with suppress(OSError):
                stream.close()  # or Python would try again at exit, and change the status
    if status == INTERRUPTED:
        os._exit(status)  # at once: a worker may be in the middle of compiling
    sys.exit(status)


def _outcome(ending: BaseException) -> tuple[int, str]:
    """The exit status, and what to say on standard error."""
    match ending:
        # Typer and Rich turn a closed pipe and some other errors into status 1, which here means a violated check.
        case SystemExit(code=1) | typer.Abort() if ending.__context__:
            return (VIOLATED, "") if isinstance(ending.__context__, typer.Exit) else _outcome(ending.__context__)
        case KeyboardInterrupt() | SystemExit(code=130):
            return INTERRUPTED, "Stopped.\n"
        case SystemExit(code=int(code)) if code != VIOLATED:
            return code, ""
        case BrokenPipeError():
            return PIPE_CLOSED, ""
        case InputError():
            return REFUSED, f"error: {ending}\n"
        case OSError(strerror=str(reason)):
            return REFUSED, f"error: {ending.filename or 'the output cannot be written'}: {reason}.\n"
        case UnicodeEncodeError(reason="surrogates not allowed"):
            return REFUSED, "error: an argument holds bytes that are not text in this locale. Retype it.\n"
        case MemoryError():
            return REFUSED, "error: the memory ran out. Make the job smaller, or store a run with --out.\n"
    return CRASHED, "".join(traceback.format_exception(ending)) + "This is a fault in neurosim. Please report it.\n"
