"""Errors whose message is all that a user needs."""

import errno
import os
from collections.abc import Iterable
from difflib import get_close_matches

DISK_FULL = "The disk is full. Free some space, with `vestige store prune` perhaps, and run the job again: it resumes."
_LIBRARIES_ON_A_FULL_DISK = ("] . unexpected pos ", "PytorchStreamWriter failed writing", "database or disk is full")


class InputError(ValueError):
    """The job, its data or a model cannot be used. The message says what is wrong, where, and what to do."""


class RunError(RuntimeError):
    """A valid job could not finish, for a known reason."""


class RowError(Exception):
    """One row cannot be answered. The other rows go on."""

    def __init__(self, status: str, detail: str) -> None:
        super().__init__(status, detail)
        self.status = status
        self.detail = detail


def suggest(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name."""
    names = sorted(known)
    if nearest := get_close_matches(name, names, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return f"Known: {some(names, 30)}." if names else "There are none."


def some(names: Iterable[str], most: int = 5) -> str:
    listed = list(names)
    return ", ".join(listed[:most]) + (f" and {len(listed) - most} more" if len(listed) > most else "")


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def is_disk_full(error: BaseException | None) -> bool:
    """By its words and those of its causes, since libraries wrap it in errors of their own."""
    signs = os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT), *_LIBRARIES_ON_A_FULL_DISK
    return error is not None and (
        any(sign in str(error) for sign in signs) or is_disk_full(error.__cause__ or error.__context__)
    )


def first_line(error: BaseException) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


def require(condition: bool, message: str) -> None:
    if not condition:
        raise InputError(message)
