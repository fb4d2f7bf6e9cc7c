"""A pattern that is tried only where it could begin, which in a long text is many times as fast."""

import re
from collections.abc import Iterable, Iterator

from ahocorasick_rs import AhoCorasick


class Scanner:
    def __init__(self, pattern: str, beginnings: Iterable[str]) -> None:
        """Every match of the pattern begins with one of `beginnings`. Case makes no difference to either."""
        self._pattern = re.compile(pattern, re.IGNORECASE)
        self._beginnings = AhoCorasick(sorted({each.lower() for each in beginnings}))

    def finditer(self, text: str) -> Iterator[re.Match[str]]:
        """In a folded text, whose length is the same in lower case."""
        hits = self._beginnings.find_matches_as_indexes(text.lower(), overlapping=True)
        done = 0
        for start in sorted({start for _, start, _ in hits}):
            if start >= done and (found := self._pattern.match(text, start)):
                done = found.end()
                yield found
