"""Which labels, such as `Ann:` at the start of a line, name a speaker and which are prose."""

import re
import warnings
from collections import Counter
from collections.abc import Sequence

from jaxnn.errors import some_of

_WORD = r"[^\s:：,;!?\[\]*]"
NAME = rf"[*\[]{{0,2}}(?P<name>[^\W\d_]{_WORD}{{0,30}}(?:,? {_WORD}{{1,30}}){{0,3}}?)[*\]]{{0,2}}"
COLON = r" ?(?::\**(?: |$)|：)"
_REMARK = r" \([a-z][^()]{0,30}\)"  # As in `Ann (laughing):` or `Ann (she/her):`.
LABEL = re.compile(rf"{NAME}(?:{_REMARK})?(?:{COLON}|:(?=[^\W\d_]))")

ROLE = re.compile(
    r"(?i)(?:speaker|spk|interviewe[re]|participant|respondent|moderator|unknown speaker)"
    r"(?:[ _#-]{0,2}(?:\d+|[a-z]))?|[a-z]\d\d?"
)
_PARTICLES = {"al", "bin", "da", "de", "del", "der", "di", "du", "la", "le", "van", "von"}
_OPENERS = re.compile(  # The words with which prose leads up to a colon.
    r"(?i)(?:note|nb|p\.?s\.?|warning|caution|danger|attention|important|notice|remember|reminder"
    r"|listen|look|example|tip|hint|update|error|first|second|third|finally|next|then|now|well|so"
    r"|yes|no|ok|okay|chapter|part|section|step|rule|lesson|figure|table|title|subject|date|time"
    r"|summary|conclusion|result|problem|solution|reason|source|breaking|dear|he|she|it|we|they)"
    r"(?: |$)"
)
_IN_NO_NAME = re.compile(
    r"(?i)(?<!\S)(?:the|an?|and|but|or|of|for|in|on|at|as|i|you|my|our|his|her|this|that|these|one"
    r"|is|are|was|were|would|say|said|says|asked|asks|replied|answered|told|wrote)(?!\S)"
)
_TITLE_LINES = 10  # The most that may come before the first turn.


def speakers_among(
    texts: Sequence[str], labels: Sequence[re.Match[str] | None], known: set[str], expected: bool
) -> set[str]:
    """The speakers' names among the `labels` of some lines, with any that are `known` already.

    If names are `expected`, one on the first line needs no other to confirm it.
    """
    found = {at: one for at, one in enumerate(labels) if one and is_name(one["name"], True)}
    small = {at: one for at, one in enumerate(labels) if one and _is_small_name(one["name"])}
    found = dict(sorted((found | _confirmed(small, found, len(texts), expected)).items()))
    counts = Counter(label["name"] for label in found.values())
    certain = {label["name"] for at, label in found.items() if _is_certain(label, at == 0)}
    if known:
        return known | certain
    if 0 in small and 0 not in found and small[0]["name"].islower():  # Else it opens a sentence.
        _note_speech(small[0]["name"])
    first = min(found, default=0)
    if any(texts[:first]):
        in_turns = first <= _TITLE_LINES and 1 < len(counts) < len(found)
    else:
        in_turns = len(found) > 1 or expected
    if in_turns:
        names = certain | {name for name in counts if is_name(name)}
        if not certain and not expected and len(names) == len(found):
            message = f"read as the names of speakers, and not as speech: {some_of(list(counts))}"
            warnings.warn(message, stacklevel=2)
        if len(found) == len(texts) - first:
            return set(counts)
        # A line of prose may well start with a small letter, a word and a colon, as in `said:`.
        opens_small = 0 in found and found[0]["name"].islower()
        capitalised = {name.lower() for name in names}
        return names | {
            name
            for name, count in counts.items()
            if name in capitalised
            or (opens_small and " " in name)
            or (count > 1 and (opens_small or " " in name or not name.islower()))
        }
    if 0 in found and not certain and is_name(name := found[0]["name"]):
        _note_speech(name)
    return certain


def is_name(name: str, any_case: bool = False) -> bool:
    """Whether it could be one. With `any_case`, a single word needs no capital."""
    if _OPENERS.match(name) or re.search(r"\w{5}\.|\w\.$|…", name):
        return False
    words = [word.lstrip("(#") for word in name.split() if word not in _PARTICLES] or [name]
    capitals = all(word != word.lower() or word[:1].isdigit() for word in words)
    return capitals or bool(ROLE.fullmatch(name)) or (any_case and " " not in name)


def _is_small_name(name: str) -> bool:
    """Whether it would be a name of two or three words, if each had its capital."""
    fits = name.count(" ") in (1, 2) and not _IN_NO_NAME.search(name)
    return fits and not is_name(name) and is_name(name.title())


def _confirmed(
    small: dict[int, re.Match[str]], others: dict[int, re.Match[str]], lines: int, expected: bool
) -> dict[int, re.Match[str]]:
    """`john smith:` looks just like `good news:`, so it counts only where speakers take turns."""
    counts = Counter(label["name"].lower() for label in (*small.values(), *others.values()))
    take_turns = 1 < len(counts) < counts.total() or (expected and counts.total() == lines)
    mostly_small = 2 * len(small) > counts.total() or counts.total() == lines
    return {
        at: label
        for at, label in small.items()
        if take_turns and (mostly_small or counts[label["name"].lower()] > 1)
    }


def _is_certain(label: re.Match[str], is_first: bool) -> bool:
    """Whether it is a speaker's name even if it is the only label in the file."""
    name, rest = label["name"], label.string[label.end() :]
    # Where all is in capitals, they mark only a single word that opens the file.
    in_capitals = name.isupper() and (not rest.isupper() or (is_first and " " not in name))
    return in_capitals or bool(ROLE.fullmatch(name)) or label[0].startswith(("[", "*"))


def _note_speech(name: str) -> None:
    message = f"“{name}:” was read as speech; if it names a speaker, write it in capitals"
    warnings.warn(message, stacklevel=3)
