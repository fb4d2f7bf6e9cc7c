"""Runs a command. A command's module is imported only when it runs, so that `--help` answers at once."""

import atexit
import gc
import io
import logging
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NoReturn

from vestige.cli.parser import parse_arguments
from vestige.core.console import say, set_verbose
from vestige.core.environment import silence_dependencies
from vestige.core.errors import DISK_FULL, InputError, RunError, is_disk_full
from vestige.core.secrets import without_password

_INTERRUPTED = "Interrupted. Finished work is stored, and running the command again resumes."
_log = logging.getLogger(__name__)


def main(argv: Sequence[str] | None = None) -> int:
    silence_dependencies()
    # Looking for garbage among the libraries' objects, while they load and at the exit, is a sixth of a small job.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A group's name must not crash a finished run on an ASCII terminal.
        sys.stdout.reconfigure(errors="backslashreplace")
    is_said = False

    def say_and_interrupt(*_: Any) -> NoReturn:
        """At once, since Ray can end the process while it shuts down under a thread that still uses it."""
        nonlocal is_said
        is_said = True
        os.write(2, f"{_INTERRUPTED}\n".encode())
        raise KeyboardInterrupt

    # `ray job stop`, Slurm and Kubernetes end a job this way; it must clean up as after Ctrl-C.
    before = signal.signal(signal.SIGTERM, _interrupt)
    try:
        arguments = parse_arguments(argv)
        set_verbose("verbose" in arguments)
        if arguments.command in ("run", "forget", "audit"):
            signal.signal(signal.SIGTERM, say_and_interrupt)
        status: int | None = import_module(f"vestige.cli.commands.{arguments.command}").main(arguments)
    except (InputError, RunError, OSError) as error:
        _log.debug("The command failed", exc_info=True)
        say(f"Error: {DISK_FULL if is_disk_full(error) else without_password(str(error))}")
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        if not is_said:
            say(_INTERRUPTED)
        return 1
    except Exception as error:
        # Python's own traceback would print the error's text raw, and that can quote data.
        say(f"Error: {DISK_FULL}" if is_disk_full(error) else without_password(traceback.format_exc().rstrip()))
        return 1
    finally:
        signal.signal(signal.SIGTERM, before)
    return status or 0


def _interrupt(*_: Any) -> NoReturn:
    raise KeyboardInterrupt
