"""All that Vestige prints: results on standard output, and the log and progress on standard error."""

import logging
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, SpinnerColumn, TextColumn

from vestige.core.secrets import without_password

_LOG_SECONDS = 15
_console = Console(stderr=True, markup=False, highlight=False, emoji=False)


# Control codes, and the marks that reverse the direction of what follows them.
_CONTROL = re.compile(r"\r(?!\n)|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """With control codes shown as text, so that no data can steer the terminal. All output passes through here."""
    return _CONTROL.sub(lambda code: ascii(code[0])[1:-1], text)


def show(result: str, end: str = "\n") -> None:
    sys.stdout.write(printable(result) + end)


class _ToStandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        text, style = self.format(record), None
        if record.levelno == logging.WARNING:
            text, style = f"Warning: {text}", "yellow"
        elif record.levelno == logging.DEBUG:
            text, style = f"{time.strftime('%X')} {record.name}: {without_password(text)}", "dim"
        _console.print(printable(text), style=style, soft_wrap=True)


_log = logging.getLogger("vestige")
_log.addHandler(_ToStandardError())
_log.setLevel(_log.level or logging.INFO)
_log.propagate = False


def say(message: str) -> None:
    _log.info(message)


def warn(message: str) -> None:
    _log.warning(message)


def set_verbose(verbose: bool) -> None:
    _log.setLevel(logging.DEBUG if verbose else logging.INFO)


def is_verbose() -> bool:
    return _log.isEnabledFor(logging.DEBUG)


@contextmanager
def progress(name: str, total: int, unit: str, may_end_early: bool = False) -> Iterator[Callable[[int], None]]:
    """Yields a function to tell how much is done. In a log, such as a Ray job's, the bar is a line now and then."""
    columns = (
        SpinnerColumn(),
        TextColumn(printable(name), markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        "{task.description}",
    )
    first: tuple[float, int] | None = None
    logged, logged_at = 0, 0.0

    def tell(done: int) -> None:
        nonlocal first, logged, logged_at
        now = time.monotonic()
        # Timed from the first report, since loading a model says nothing about the pace.
        first = first or (now, done)
        note = unit
        if first[1] < done < total:
            left = timedelta(seconds=round((now - first[0]) / (done - first[1]) * (total - done)))
            note += f", at most {left} left, as it may end early" if may_end_early else f", {left} left"
        bar.update(task, completed=done, description=note)
        if bar.disable and done != logged and (now - logged_at > _LOG_SECONDS or done == total):
            say(f"{name}: {done}/{total} {note}")
            logged, logged_at = done, now

    with Progress(*columns, console=_console, disable=not _console.is_terminal, redirect_stdout=False) as bar:
        task = bar.add_task(f"{unit}, starting", total=total)
        if bar.disable:
            say(f"{name}: starting")
        yield tell


@contextmanager
def output_to_stderr() -> Iterator[None]:
    """Keeps standard output for the result. Some libraries write to it from C, past `sys.stdout`."""
    sys.stdout.flush()
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(kept, 1)
        os.close(kept)
