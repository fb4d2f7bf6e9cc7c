"""All that the audit can ask about a data set's forgotten subjects, whether its rows are questions, notes or chats."""

from vestige.data.rows import Dataset
from vestige.facts.documents.finder import Finder
from vestige.facts.own_words import OwnWords
from vestige.facts.questions import question_facts
from vestige.facts.strangers import FOR_AUDIT, Strangers


class Facts:
    def __init__(self, data: Dataset, seed: int, strangers_file: str | None = None, first: int = FOR_AUDIT) -> None:
        """`seed` draws the rivals, and `first` says where the strangers begin."""
        self.are_found = not all(row.question for row in data.rows("forget", "forgotten", "retain"))
        """In documents or chats, which do not say what their facts are."""
        self.note = data.derived(Finder).note if self.are_found else ""
        self.strangers = Strangers(data.derived(Finder).facts if self.are_found else data, strangers_file, first)
        self.data = (
            data.derived(Finder).with_seed(seed) if self.are_found else question_facts(data, self.strangers, seed)
        )
        """Each of its rows is a `Fact`."""
        self.own_words = OwnWords(data, self.strangers)
