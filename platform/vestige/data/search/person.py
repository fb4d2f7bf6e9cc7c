"""Weighs what the rows show of one person, beside everyone else in the data."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice

from vestige.data.search.answers import NAMESAKE, Answers, Find
from vestige.data.search.folding import folded
from vestige.data.search.identifiers import Identifier, identifiers_in, is_identifier
from vestige.data.search.name import Name, Sighting, Sign
from vestige.data.search.texts import Texts

Holders = Mapping[bytes, Sequence[int]]

_BIRTH = re.compile(r"(?i)(?<![a-z])(?:dob|d\.o\.b|born|birth(?:day|date)?)(?![a-z])[^\n]{0,30}?\b((?:19|20)\d\d)\b")
_STAFF = re.compile(r"(?i)\b(?:dr|doctor|prof|professor|nurse|agent)\.? $")
_MALE = re.compile(r"(?i)\b(?:he|his|him|mr|mister|herrn?|male|man)\b")
_FEMALE = re.compile(r"(?i)\b(?:she|her|mrs|ms|miss|frau|female|woman)\b")
_BESIDE = 300
_OPENING = 200
_MOST_READ = 100
"""Of the rows that share an identifier, to see whether they are other people's."""
_FEW = 10
_STRENGTH = {sign: place for place, sign in enumerate(Sign)}


class Person:
    """Rows are known by their place in `texts`."""

    def __init__(self, subject: str, strings: Sequence[str], texts: Texts, answers: Answers) -> None:
        self.subject, self._texts, self._answers = subject, texts, answers
        self.strings = list(dict.fromkeys(strings))
        self._listed = {each: Identifier(folded(each)) for each in self.strings if is_identifier(each)}
        self._names = [Name(each) for each in self.strings if each not in self._listed]
        self.taken: dict[int, Find] = {}
        self.doubtful: dict[int, Find] = {}
        self.matched: Counter[str] = Counter()
        self.spellings: dict[str, None] = {}
        """Of the whole name."""
        self._accepted: set[str] = set()
        """Doubtful spellings that the user has said are theirs."""
        self._left: set[int] = set()
        self._unfollowed: list[int] = []
        self._beside: dict[bytes, set[str]] = {}
        """For each identifier in their rows, whose row it came from, if that is another's too."""
        self._rivals: dict[int, list[set[str]]] = {}
        """For a row with only a part of the name, the others who have that part."""

    @property
    def keys(self) -> set[bytes]:
        return {each.key for each in self._listed.values()}.union(*(name.keys for name in self._names))

    def find_strings(self, holders: Holders) -> None:
        """Finds the rows that have one of the request's strings, in any form."""
        finds: list[tuple[int, str, Find]] = []
        for name in self._names:
            places = sorted({place for key in name.keys for place in holders[key]})
            finds += [(place, name.text, find) for place, find in self._by_name(name, places)]
        for string, identifier in self._listed.items():
            for place in holders[identifier.key]:
                if spelling := identifier.find(self._texts.text(place)):
                    finds.append((place, string, self._find(place, "a listed identifier", spelling, True)))
                elif spelling := identifier.find_local(self._texts.text(place)):
                    finds.append((place, string, self._find(place, "nearly a listed number", spelling, False)))
        sure = {place for place, _, find in finds if find.is_sure}
        for place, string, find in sorted(finds, key=lambda each: each[0]):
            if (find.is_sure or place not in sure) and self.consider(place, find):
                self.matched[string] += 1

    def consider(self, place: int, find: Find) -> bool:
        """Takes the row, leaves it or keeps it for the user to decide. It returns whether the row is taken."""
        if place in self.taken:
            return True
        takes = self._answers.takes(find)
        if takes:
            self.taken[place] = find
            if not find.is_sure:
                self._accepted.add(folded(find.spelling).lower())
            self._unfollowed.append(place)
            self.doubtful.pop(place, None)
        elif takes is None and place not in self._left:
            self.doubtful.setdefault(place, find)
        else:
            self._left.add(place)
            self.doubtful.pop(place, None)
        return bool(takes)

    def new_identifiers(self) -> list[Identifier]:
        """Those of the rows that were taken since the last call."""
        new = []
        while self._unfollowed:
            place = self._unfollowed.pop()
            host = self._host(place)
            for identifier in map(Identifier, identifiers_in(self._texts.text(place))):
                if identifier.whole not in self._beside:
                    self._beside[identifier.whole] = set(host)
                    new.append(identifier)
                self._beside[identifier.whole] &= host
        return new

    def follow(self, identifier: Identifier, holders: Holders) -> None:
        """Takes the other rows that have an identifier, if no one else seems to have it."""
        places = [place for place in holders[identifier.key] if place not in self.taken]
        if len(places) > max(_FEW, len(self._texts.rows) / 2):
            return
        spellings, nameless = {}, []
        sure, possible = set(self._beside[identifier.whole]), set(self._beside[identifier.whole])
        for place in places:
            if spelling := identifier.find(self._texts.text(place)):
                spellings[place], others = spelling, self._others(place)
                sure.update(list(others)[:1])
                if owner := next(iter(others), self._opens_with(place)):
                    possible.add(owner)
                else:
                    nameless.append(place)
            if len(possible) > 2 and len(spellings) > max(_FEW, 2 * len(nameless)):
                return
        if not possible and not self._are_many(nameless):
            rule, is_sure, found = "an identifier of theirs", True, nameless
        elif not sure and len(possible) < 3:
            rule, is_sure, found = "an identifier that may be theirs", False, list(spellings)
        else:
            is_rare = len(possible) == 1 or 2 * len(nameless) > len(spellings)
            rule, is_sure, found = "an identifier that someone else has too", False, nameless if is_rare else []
        for place in found:
            self.consider(place, self._find(place, rule, spellings[place], is_sure))

    def follow_subjects(self, by_subject: Mapping[str, Sequence[int]]) -> None:
        """Where the data says whose each row is, and a subject with a row of theirs has others."""
        rows = self._texts.rows
        for subject in dict.fromkeys(rows[place].subject for place in list(self.taken)):
            own = [place for place in by_subject[subject] if place in self.taken]
            rest = [place for place in by_subject[subject] if place not in self.taken]
            anothers = [place for place in rest if self._others(place)] + [p for p in own if rest and self._host(p)]
            if len(anothers) < len(own):
                is_sure = not anothers and (len(own) >= len(rest) or len(own) == len(self.taken))
                for place in rest:
                    self.consider(place, Find(rows[place], self.subject, "the subject of their rows", subject, is_sure))

    def doubtful_identifiers(self) -> dict[int, list[Identifier]]:
        """Of the rows in doubt that could be tied to someone else who has that part of the name."""
        places = [place for place in self.doubtful if self._rivals.get(place)]
        return {place: list(map(Identifier, identifiers_in(self._texts.text(place)))) for place in places}

    def dismiss(self, place: int, identifiers: Iterable[Identifier], holders: Holders) -> None:
        """Ends the doubt about a row if one of its identifiers is that other person's alone."""
        for identifier in identifiers:
            places = holders[identifier.key]
            if identifier.whole in self._beside or len(places) > _MOST_READ:
                continue
            others = [self._others(each) for each in places if identifier.find(self._texts.text(each))]
            owners = {name for names in others for name in names[:1]}
            if len(owners) == 1 and any(owners <= rivals for rivals in self._rivals[place]):
                del self.doubtful[place]
                return

    def _by_name(self, name: Name, places: Sequence[int]) -> Iterator[tuple[int, Find]]:
        seen = self._sightings(name, places)
        whole = {place: [each for each in own if each.sign is Sign.WHOLE] for place, own in seen.items()}
        whole = {place: own for place, own in whole.items() if own}
        texts = self._texts
        if not name.is_staff and any(_STAFF.search(texts.text(p)[: own[0].start][-12:]) for p, own in whole.items()):
            name.is_staff = True
            seen = self._sightings(name, places)
        bearers = _bearers(seen.values())
        best = {place: found for place, own in seen.items() if (found := self._strongest(name, own))}
        own_rows = [place for place in whole if not self._host(place)]
        births = {year for place in own_rows for year in self._births(place, whole[place])}
        sex = _sex_in(" ".join(texts.text(place) for place in own_rows[:_FEW]))
        are_many = len(best) - len(whole) > _FEW + 3 * len(whole)

        def is_born_otherwise(place: int) -> bool:
            years = self._births(place, whole.get(place, [best[place]])) if births else set()
            return bool(years) and births.isdisjoint(years)

        # A similar name with a year of birth of its own is another person's, wherever it stands.
        anothers = {seen[p][each] for p, each in best.items() if each.sign is Sign.NEAR and is_born_otherwise(p)}
        for place, sighting in best.items():
            spelling, sign, rule = seen[place][sighting], sighting.sign, sighting.sign.value
            rivals = [own for part, own in bearers.items() if _is_within(sighting.part, part)]
            is_sure = self._weigh(place, sign, len(set().union(*(islice(own, 2) for own in rivals))))
            if is_sure is None or spelling in anothers:
                continue
            if is_born_otherwise(place):
                if self._host(place):
                    yield place, self._find(place, NAMESAKE, spelling, False)
                    continue
                is_sure, rule = False, f"{rule}, with another year of birth"
            elif rivals:
                rule += ", which someone else has too"
            if sign is Sign.ADDRESSED and are_many:
                is_sure = False
            if sign is Sign.TITLED and {sex, _sex_in(spelling)} == {"male", "female"}:
                is_sure = False
            self._rivals[place] = rivals
            yield place, self._find(place, rule, spelling, is_sure)
        for place, own in whole.items():
            self.spellings |= dict.fromkeys(texts.written(place, seen[place][each]) for each in own)

    def _sightings(self, name: Name, places: Sequence[int]) -> dict[int, dict[Sighting, str]]:
        """Each with its spelling, so that few rows have to be read again."""
        seen = {}
        for place in places:
            text = self._texts.text(place)
            seen[place] = {each: text[each.start : each.end] for each in name.sightings(text, self._texts.ordinary)}
        return seen

    def _strongest(self, name: Name, sightings: Collection[Sighting]) -> Sighting | None:
        """Where a row has someone else with a part of the name, that part alone stands for them."""
        anothers = [each.part for each in sightings if each.sign is Sign.ANOTHERS]
        is_alias = name.text != self.strings[0]
        own = []
        for each in sightings:
            is_explained = any(_is_within(each.part, [n for n in part if n >= 0]) for part in anothers)
            if each.sign in (Sign.BARE, Sign.FAINT) and is_alias:
                continue
            if each.sign is not Sign.ANOTHERS and not is_explained:
                own.append(each)
        return min(own, key=lambda each: _STRENGTH[each.sign], default=None)

    def _weigh(self, place: int, sign: Sign, rivals: int) -> bool | None:
        """Whether the row is theirs for sure. None if it is someone else's."""
        if sign in (Sign.WHOLE, Sign.REARRANGED):
            return True
        if sign is Sign.NEAR:
            return False
        if sign in (Sign.SHORTENED, Sign.TITLED):
            return not rivals
        if sign is Sign.ADDRESSED:
            return not (rivals or self._others(place))
        # In passing, a name that several others have points to no one.
        if sign is Sign.BARE:
            return None if rivals > 1 or (rivals and self._others(place)) else False
        return None if rivals or self._others(place) else False

    def _births(self, place: int, sightings: Sequence[Sighting]) -> set[str]:
        """The years of birth that follow the name, before any other name does."""
        text, years = self._texts.text(place), set()
        for each in sightings[:_FEW] if _BIRTH.search(text) else ():
            following = (named.start for named in self._texts.people(place) if named.start >= each.end)
            if found := _BIRTH.search(text, each.end, min(next(following, len(text)), each.end + _BESIDE)):
                years.add(found[1])
        return years

    def _others(self, place: int) -> list[str]:
        """The other people whom a row surely names."""
        return [each.name for each in self._texts.people(place) if each.is_sure and not self._is_theirs(each.name)]

    def _host(self, place: int) -> set[str]:
        """The one whose row it is, if it names someone else first."""
        first = next((each.name for each in self._texts.people(place) if each.is_sure), "")
        return {first} if first and not self._is_theirs(first) and self._is_named_late(place) else set()

    def _is_named_late(self, place: int) -> bool:
        text = self._texts.text(place)
        first = next(each.start for each in self._texts.people(place) if each.is_sure)
        earlier = (each for name in self._names for each in name.sightings(text[:first], self._texts.ordinary))
        return not any(_STRENGTH[each.sign] <= _STRENGTH[Sign.ADDRESSED] for each in earlier)

    def _opens_with(self, place: int) -> str:
        people = (each for each in self._texts.people(place) if each.start < _OPENING)
        return next((each.name for each in people if not self._is_theirs(each.name)), "")

    def _is_theirs(self, name: str) -> bool:
        return name in self._accepted or any(own.has_words_of(name) for own in self._names)

    def _are_many(self, places: Collection[int]) -> bool:
        """So many rows with no name may share a helpline, and not a person."""
        return len(places) > _FEW + 3 * len(self.taken)

    def _find(self, place: int, rule: str, spelling: str, is_sure: bool) -> Find:
        return Find(self._texts.rows[place], self.subject, rule, self._texts.written(place, spelling), is_sure)


def _bearers(seen: Iterable[Mapping[Sighting, str]]) -> dict[tuple[int, ...], set[str]]:
    """For each part of the name, the other names that have it."""
    found: dict[tuple[int, ...], set[str]] = {}
    for own in seen:
        for sighting, spelling in own.items():
            if sighting.sign is Sign.ANOTHERS:
                found.setdefault(sighting.part, set()).add(re.sub("[._]", " ", spelling.lower()))
    return found


def _sex_in(text: str) -> str:
    male, female = len(_MALE.findall(text)), len(_FEMALE.findall(text))
    return "male" if male > 2 * female else "female" if female > 2 * male else ""


def _is_within(part: Collection[int], others: Collection[int]) -> bool:
    return bool(part) and -1 not in others and all(number in others for number in part)
