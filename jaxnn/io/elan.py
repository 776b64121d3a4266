"""ELAN's annotation files.

pympi writes them. It does not read them here, because its parser expands XML entities and has no
limits.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, NoReturn
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from xml.parsers import expat

from jaxnn.errors import InputError
from jaxnn.io.files import blaming, check_size, naming
from jaxnn.io.textgrids import Interval, Tier, in_ticks
from jaxnn.io.transcripts import DEEPEST, MOST_MEGABYTES

_MOST_ELEMENTS = 1_000_000
_MOST_ATTRIBUTES = 4 * _MOST_ELEMENTS
# XML 1.0 cannot hold these characters, even escaped.
_NOT_XML = dict.fromkeys([*range(9), 11, 12, *range(14, 32), 0xFFFE, 0xFFFF], "\ufffd")


class Media(NamedTuple):
    """The recording that ELAN opens with a file."""

    url: str
    relative_url: str


def read_elan(path: Path) -> tuple[list[Tier], list[str]]:
    """The tiers with their times in the recording, and the participant of each, if it has one."""
    check_size(path, MOST_MEGABYTES)
    with blaming(path):
        content = path.read_bytes()
    with naming(path):
        root = _parsed(content)
        if root.tag != "ANNOTATION_DOCUMENT":
            raise InputError("not an ELAN file: it holds no ANNOTATION_DOCUMENT")
        tiers = root.findall("TIER")
        try:
            places = _places(root)
            found = [Tier(one.attrib["TIER_ID"], list(_intervals(one, places))) for one in tiers]
        except KeyError as error:
            raise InputError(f"not a whole ELAN file: {error} is missing") from error
    return found, [tier.get("PARTICIPANT", "").strip() for tier in tiers]


def _parsed(content: bytes) -> Element:
    if content.count(b"<") - content.count(b"</") > _MOST_ELEMENTS:
        raise InputError(f"over the limit of {_MOST_ELEMENTS:,} XML elements")
    if content.count(b"=") > _MOST_ATTRIBUTES:
        raise InputError(f"over the limit of {_MOST_ATTRIBUTES:,} XML attributes")
    if re.search(rb"<[^<]{1000000}", content):
        raise InputError("over the limit of 1 MB for an XML tag or a label")
    parser, tree, depth = expat.ParserCreate(), ElementTree.TreeBuilder(), 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal depth
        if (depth := depth + 1) > DEEPEST:
            raise InputError(f"nested deeper than the limit of {DEEPEST} levels")
        tree.start(tag, attributes)

    def end(tag: str) -> None:
        nonlocal depth
        depth -= 1
        tree.end(tag)

    def refuse(*_: object) -> NoReturn:
        raise InputError("declares XML entities, which are not expanded; save it again in ELAN")

    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler = tree.data
    parser.EntityDeclHandler = parser.SkippedEntityHandler = parser.AttlistDeclHandler = refuse
    try:
        parser.Parse(content, True)
    except InputError:
        raise
    except (expat.ExpatError, LookupError, ValueError) as error:
        raise InputError(f"not well-formed XML in the encoding it declares: {error}") from error
    return tree.close()


Place = tuple[float | None, float | None]


def _places(root: Element) -> dict[str, Place]:
    """The start and the end of each annotation. One that refers to another has that one's."""
    # A recording may have been linked with an offset: its own times are later by so much.
    media = root.findall("HEADER/MEDIA_DESCRIPTOR")
    media.sort(key=lambda one: not one.get("MIME_TYPE", "").startswith("audio"))
    origin = _milliseconds(media[0].get("TIME_ORIGIN", "0")) if media else 0
    slots: dict[str, float | None] = {}
    for slot in root.iterfind("TIME_ORDER/TIME_SLOT"):
        value = slot.get("TIME_VALUE")
        time = None if value is None else (_milliseconds(value) + origin) / 1000
        slots[slot.attrib["TIME_SLOT_ID"]] = time
    places = {}
    for one in root.iter("ALIGNABLE_ANNOTATION"):
        start, end = (slots[one.attrib[f"TIME_SLOT_REF{number}"]] for number in (1, 2))
        places[one.attrib["ANNOTATION_ID"]] = start, end
    parents = {
        one.attrib["ANNOTATION_ID"]: one.attrib["ANNOTATION_REF"]
        for one in root.iter("REF_ANNOTATION")
    }
    for name, parent in parents.items():
        for _ in range(DEEPEST):
            parent = parents.get(parent, parent)
        if parent in parents:
            raise InputError(f"annotations refer to others in a circle, or over {DEEPEST} deep")
        places[name] = places[parent]
    return places


def _milliseconds(value: str) -> int:
    if not (value.strip().removeprefix("-").isdecimal() and len(value) < 15):
        raise InputError(f"the time {value[:40]!r} is not a whole number of milliseconds")
    return int(value)


def _intervals(tier: Element, places: Mapping[str, Place]) -> Iterator[Interval]:
    """Annotations that subdivide a stretch, with no times of their own, are joined into one."""
    groups: dict[Place | int, list[tuple[Place, str]]] = {}
    key: Place | int = 0
    is_open = False
    for number, one in enumerate(tier.iterfind("ANNOTATION/*")):
        place = places[one.attrib["ANNOTATION_ID"]]
        if not is_open:
            key = place if one.tag == "REF_ANNOTATION" and None not in place else number
        groups.setdefault(key, []).append((place, one.findtext("ANNOTATION_VALUE") or ""))
        is_open = place[1] is None
    intervals = []
    for group in groups.values():
        start, end = group[0][0][0], group[-1][0][1]
        if start is None or end is None:
            raise InputError(f"the tier {tier.get('TIER_ID')!r} has annotations with no times")
        intervals.append(Interval(start, end, " ".join(text for _, text in group)))
    yield from sorted(intervals)


def as_elan(
    tiers: Sequence[Tier], participants: Sequence[str], duration: float, media: Media | None = None
) -> str:
    """Each tier's intervals must be in order. Times are whole milliseconds."""
    from pympi import Elan

    document = Elan.Eaf(author="jaxnn")
    document.remove_tier("default")
    document.adocument["DATE"] = "1970-01-01T00:00:00Z"  # So that a second run writes the same.
    document.header["TIME_UNITS"] = "milliseconds"
    if media:
        kind = "audio/x-wav" if media.url.lower().endswith(".wav") else "audio/*"
        document.add_linked_file(media.url, media.relative_url, kind)
    for (name, intervals), participant in zip(tiers, participants, strict=True):
        document.add_tier(name, part=participant or None)
        for start, end, text in in_ticks(intervals, 1000, duration):
            document.add_annotation(name, start, end, text)
    document.properties = [("lastUsedAnnotationId", document.maxaid)]
    xml = ElementTree.tostring(Elan.to_adocument(document), "unicode")
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{xml.translate(_NOT_XML)}'
