"""A fact that was found in a document or a chat, as a row that the audit's channels can ask."""

from dataclasses import dataclass, field
from typing import Any

from vestige.data.rows import Row


@dataclass(frozen=True, slots=True, kw_only=True)
class FoundFact(Row):
    """Its `answer` and `key` are the fact, `perturbed_answer` its rivals, and `question` asks it as a gap to fill.

    Its `kind` is `identifier`, `field` (a place that many rows fill), `number` or `word`. The prompts are plain text
    or chat messages, and a model continues them.
    """

    source: str
    """The id of the row that holds it."""
    lead: Any = field(compare=False)
    """The row up to the fact. It may identify the subject without the name."""
    cue: Any = field(compare=False)
    """Only the name and the few words before the fact."""
    gap: str = ""
    """The space between either prompt and the fact."""
    rest: str = ""
    """The row from the fact on, as far as one passage goes."""
    place: str = ""
    """The words before it, which other subjects' facts of this kind share."""
    guess_rate: float = 0.1
    """The most that a model which never saw the row is taken to guess it."""
    further_rivals: tuple[str, ...] = ()
    """For an identifier, so that being the likeliest is no luck."""
    lenders: tuple[str, ...] = ()
    """The other subjects whose data its prompts and rivals hold."""

    def continuation(self, value: str) -> str:
        return self.gap + value
