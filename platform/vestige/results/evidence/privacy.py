"""Keeps the forgotten subjects' names and facts out of what is handed on."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any

import regex

from vestige.audit.planning import AuditPlan
from vestige.audit.result import AuditResult
from vestige.data.mentions import pattern_for, texts_of, words_of
from vestige.data.rows import Dataset
from vestige.data.turns import in_texts
from vestige.facts.codes import is_code
from vestige.store.pseudonyms import Pseudonyms

REMOVED = "[removed]"
_SHORTEST = 3
_DIGEST = regex.compile(r"[0-9a-f]{12,}(-\d+)?")
_CODE = regex.compile(r"([A-Za-z_-]*)\d[\d-]*")


class Privacy:
    def __init__(
        self, data: Dataset, audit: AuditPlan, pseudonyms: Pseudonyms, request_ids: Collection[str] = ()
    ) -> None:
        """In a queue, each subject goes by the id of their request, which is no secret."""
        self._request_ids = request_ids
        self._data, self._audit, self._pseudonyms = data, audit, pseudonyms
        self._schemes = Counter(code[1] for subject in data.subjects() if (code := _CODE.fullmatch(subject)))
        self._words: dict[str, set[str]] = {}
        for row in data.rows("forget", "forgotten"):
            self._words.setdefault(row.subject, set()).update(words_of(" ".join([*texts_of(row), *row.name])))
        self.ids = {s: s if self._is_only_a_code(s) else pseudonyms.of(s) for s in audit.subjects}
        """Each subject's, as the evidence shows it."""

    def without_names(self, value: Any) -> Any:
        """In every text of a JSON value. A path can hold a name too."""
        return in_texts(value, lambda text: _blotted(text, self._names))

    def of_request(self, request: dict[str, str]) -> Any:
        """Without its note, since free text can spell a fact in any way."""
        facts = [fact for row in self._audit.data.rows("forget", "forgotten") for fact in row.key or [row.answer]]
        # A date or a ticket's number can hold a common fact by chance.
        codes = list(filter(is_code, facts))
        return self.without_names({key: _blotted(text, codes) for key, text in request.items() if key != "note"})

    def keyed(self, job_digest: str) -> str:
        """The job holds the names, so trying names would lead back from its plain digest."""
        return self._pseudonyms.of(job_digest, "job")

    def masked(self, audit: AuditResult) -> AuditResult:
        """The audit of a summary, under the ids of the evidence."""

        def row_id(subject: str, id_: str) -> str:
            is_plain = self.ids[subject] == subject and self.without_names(id_) == id_
            return id_ if is_plain else self._pseudonyms.of(id_, "row")

        subjects = {}
        for subject, own in audit.subjects.items():
            facts = {channel: [row_id(subject, id_) for id_ in ids] for channel, ids in own.facts.items()}
            subjects[self.ids[subject]] = replace(own, facts=facts, reasons=self.without_names(list(own.reasons)))
        # Why a channel did not run can name a row.
        scope = replace(audit.scope, left_out=self.without_names(audit.scope.left_out))
        return replace(audit, subjects=subjects, scope=scope, reasons=self.without_names(audit.reasons))

    @cached_property
    def _names(self) -> list[str]:
        names = [name for subject in self.ids for name in self._audit.strangers.names.get(subject, ())]
        names += [s for s, shown in self.ids.items() if shown != s and s not in self._request_ids]
        parts = [part for name in names for part in regex.findall(r"\p{L}+", name) if not name.startswith("person-")]
        return [*names, *(each for own in self._data.mentions.values() for each in own["matched"]), *parts]

    def _is_only_a_code(self, subject: str) -> bool:
        """A number that follows the data's scheme. One that the rows hold too is a name or a fact."""
        code = _CODE.fullmatch(subject)
        is_schematic = code and (len(code[1]) < _SHORTEST or self._schemes[code[1]] > 1)
        # The digest of a mention has no key, so a guessed name would confirm it.
        is_guessable = subject.startswith("person-")
        is_in_rows = self._words.get(subject, set()).issuperset(words_of(subject))
        return bool(is_schematic or _DIGEST.fullmatch(subject)) and not (is_guessable or is_in_rows)


def _blotted(text: str, secrets: Iterable[str]) -> str:
    """Also where a file's name joins the words, or leaves their accents off."""
    present = "".join(words_of(text))
    for secret in sorted(set(secrets), key=lambda each: (-len(each), each)):
        words = words_of(secret)
        if len(joined := "".join(words)) >= (_SHORTEST - 1 if secret.isdigit() else _SHORTEST) and joined in present:
            spelt = r"[\W_]*".join(map(regex.escape, words))
            text = regex.sub(rf"(?i)(?<![^\W_]){spelt}(?![^\W_])", REMOVED, pattern_for(secret).sub(REMOVED, text))
    return text
