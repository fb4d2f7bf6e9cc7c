"""A user's own chats, in any of the common trainers' formats."""

from dataclasses import dataclass
from typing import ClassVar

from vestige.data import UserFiles


@dataclass(frozen=True, kw_only=True)
class Chats(UserFiles):
    required: ClassVar[tuple[str, ...]] = ("messages",)
    optional: ClassVar[tuple[str, ...]] = ("name",)
