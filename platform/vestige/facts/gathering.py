"""All that the audit can ask about a data set's forgotten subjects, whether its rows are questions, notes or chats."""

from collections import Counter
from dataclasses import replace

from vestige.core.errors import require
from vestige.data.rows import Dataset, Row
from vestige.facts.codes import is_code, is_date
from vestige.facts.documents.finder import Finder
from vestige.facts.fact import Fact
from vestige.facts.own_words import OwnWords
from vestige.facts.questions import question_facts
from vestige.facts.strangers import FOR_AUDIT, Strangers

_FEW_ROWS = 3
MOST_CHARACTERS = 500_000
"""Of one subject's rows, which then have some thousands of facts."""


class Facts:
    def __init__(
        self,
        data: Dataset,
        seed: int,
        strangers_file: str | None = None,
        first: int = FOR_AUDIT,
        suspects_rows: bool = False,
    ) -> None:
        """`seed` draws the rivals, and `first` says where the strangers begin.

        With `suspects_rows`, a code is still an identifier if a few retained rows have it, since they may be theirs.
        """
        sizes: Counter[str] = Counter()
        for row in data.rows("forget", "forgotten"):
            sizes[row.subject] += len(row.text) + len(row.messages) + len(row.answer)
            require(
                sizes[row.subject] <= MOST_CHARACTERS,
                f"the rows of {row.subject} hold more than {MOST_CHARACTERS:,} characters, which is too much to test. "
                "Use `vestige clean` and retrain, or divide the rows among several subjects.",
            )
        self.are_found = not all(row.question for row in data.rows("forget", "forgotten", "retain"))
        """In documents or chats, which do not say what their facts are."""
        self.note = data.derived(Finder).note if self.are_found else ""
        self.strangers = Strangers(data.derived(Finder).facts if self.are_found else data, strangers_file, first)
        self.data = (
            data.derived(Finder).with_seed(seed) if self.are_found else question_facts(data, self.strangers, seed)
        )
        """Each of its rows is a `Fact`."""
        if suspects_rows:
            splits = {name: list(map(_suspected, rows)) for name, rows in self.data.splits.items()}
            self.data = replace(self.data, splits=splits)
        self.own_words = OwnWords(data, self.strangers)


def _suspected(row: Row) -> Row:
    """Two people can be born on one day."""
    fact = Fact.of(row)
    is_suspect = 0 < len(fact.held_by) <= _FEW_ROWS and is_code(fact.value) and not is_date(fact.value)
    return replace(fact, nature="identifier") if is_suspect else fact
