"""After a request by anything but `mentions`: the retained rows that may be a forgotten subject's after all."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from vestige.core.spelling import as_seen, look_alikes
from vestige.data.mentions import texts_of
from vestige.data.rows import Row
from vestige.data.search.answers import Find
from vestige.data.search.bystanders import people_in
from vestige.data.search.folding import folded
from vestige.data.search.identifiers import Identifier, is_identifier
from vestige.data.search.name import Name, Sign
from vestige.data.search.texts import Texts

_END, _OPENING = 640, 300
_FEWEST_SHARING, _LEAST_SHARE = 4, 0.03
"""An inferred name that more of the other subjects have is a heading or a term."""


def alike(removed: Sequence[Row], retained: Sequence[Row], group: str | None) -> Iterator[Find]:
    """The rows whose subject, or whose group if one was asked for, is only spelt otherwise."""
    subjects = {row.subject for row in removed}
    twins = {other: own for own, other in look_alikes(subjects, {row.subject for row in retained} - subjects)}
    groups = {other for _, other in look_alikes([group], {row.group for row in retained} - {group})} if group else ()
    for row in retained:
        if row.subject in twins:
            yield Find(row, twins[row.subject], f"a subject like '{twins[row.subject]}'", row.subject)
        elif row.group in groups:
            yield Find(row, row.subject, f"a group like '{group}'", row.group)


def copies(removed: Sequence[Row], retained: Sequence[Row]) -> Iterator[Find]:
    taught = {_content(row): row for row in removed}
    ends = set(map(_end, removed))
    for row in retained:
        if _end(row) in ends and (own := taught.get(_content(row))):
            yield Find(row, own.subject, f"a copy of the row {own.id}", row.id)


def naming(removed: Sequence[Row], retained: Sequence[Row], subjects: Collection[str]) -> Iterator[Find]:
    """The rows that have the name or the id of one of these subjects."""
    own, others = Texts([row for row in removed if row.subject in subjects]), Texts(retained)
    given = {name: row.subject for row in own.rows for name in row.name}
    for subject in sorted(subjects):
        # An id such as 7 or "no" is in any text.
        if len(subject) > 2 and not subject.isdigit() and subject.lower() not in others.ordinary:
            given.setdefault(subject, subject)
    inferred = _inferred(own, others.ordinary)
    sought = {text: _sought(text) for text in inferred | given if any(map(str.isalnum, folded(text)))}
    keys = {text: {each.key} if isinstance(each, Identifier) else each.whole_keys for text, each in sought.items()}
    holders = others.holding(key for each in keys.values() for key in each)
    most = max(_FEWEST_SHARING, _LEAST_SHARE * len({row.subject for row in retained}))
    for text, each in sought.items():
        finds = []
        for place in sorted({place for key in keys[text] for place in holders[key]}):
            spelling = _spelling(each, others.text(place))
            if spelling and not (text in subjects and _is_a_reference(text, retained[place])):
                subject = given.get(text) or inferred[text]
                finds.append(Find(retained[place], subject, f"a name of {subject}", others.written(place, spelling)))
        if text in given or len({find.row.subject for find in finds}) <= most:
            yield from finds


def _inferred(own: Texts, ordinary: Collection[str]) -> dict[str, str]:
    """With its subject, each name that most of one subject's questions have, or that their documents give first."""
    uses: Counter[tuple[str, str]] = Counter()
    sizes = Counter(row.subject for row in own.rows)
    for place, row in enumerate(own.rows):
        if row.question:
            people = people_in(folded(row.question), ordinary)
            uses.update({(row.subject, each.name) for each in people if each.is_sure or sizes[row.subject] > 1})
        elif first := next((each for each in people_in(own.text(place)[:_OPENING], ordinary) if each.is_sure), None):
            uses[row.subject, first.name] += sizes[row.subject]
    usual = [(subject, name) for (subject, name), count in uses.items() if count > sizes[subject] / 2]
    owners = Counter(name for _, name in usual)
    return {name: subject for subject, name in usual if owners[name] == 1}


def _is_a_reference(subject: str, row: Row) -> bool:
    """Whether an id stands only in a column that no trainer shows, such as one of related cases."""
    lines = [line for line in row.aside.splitlines() if subject in line]
    is_shown = any(subject in text for text in texts_of(row)) or any(line.startswith("rejected") for line in lines)
    return bool(lines) and not is_shown and not subject.replace(" ", "").isalpha()


def _sought(text: str) -> Name | Identifier:
    return Identifier(folded(text)) if is_identifier(text) else Name(text)


def _spelling(sought: Name | Identifier, text: str) -> str | None:
    if isinstance(sought, Identifier):
        return sought.find(text)
    whole = (each for each in sought.sightings(text, ()) if each.sign in (Sign.WHOLE, Sign.REARRANGED))
    return next((text[each.start : each.end] for each in whole), None)


def _end(row: Row) -> str:
    """Copies share it, and it is quick to make."""
    return "".join(as_seen((row.text or row.messages or row.answer)[-_END:]).casefold().split())[-_END // 8 :]


def _content(row: Row) -> tuple[str, ...]:
    texts = (row.question, row.answer, row.text or row.messages)
    return tuple(" ".join(as_seen(text).casefold().split()) for text in texts)
