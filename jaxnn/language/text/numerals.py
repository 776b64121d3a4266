"""English numerals and symbols, with each of their usual readings."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import chain, product, zip_longest

from jaxnn.language.text.abbreviations import UNITS, expansions

Phrases = list[str]  # The readings of one thing, the likeliest first. "" leaves it unsaid.

DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_SMALL = [*DIGITS, "ten", "eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen"]
_SMALL += ["seventeen", "eighteen", "nineteen"]
_TENS = "twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"
_SCALES = {10**12: "trillion", 10**9: "billion", 10**6: "million", 1000: "thousand", 100: "hundred"}
_ORDINALS = {"one": "first", "two": "second", "three": "third", "five": "fifth"}
_ORDINALS |= {"eight": "eighth", "nine": "ninth", "twelve": "twelfth"}
_FRACTIONS = {2: ("half", "halves"), 4: ("quarter", "quarters")}
_MONEY = {
    "$": ("dollar", "dollars", "cent", "cents"),
    "£": ("pound", "pounds", "penny", "pence"),
    "€": ("euro", "euros", "cent", "cents"),
    "¥": ("yen", "yen", "sen", "sen"),
    "₹": ("rupee", "rupees", "paisa", "paise"),
}
_SYMBOLS = {
    "&": ["and"],
    "%": ["percent"],
    "@": ["at"],
    "+": ["plus"],
    "=": ["equals"],
    "×": ["times", "by"],
    "#": ["number", "hash", "pound"],
    "§": ["section"],
    "°": ["degrees", "degree"],
    "¢": ["cents", "cent"],
    ".": ["", "dot"],
    "/": ["", "slash", "per"],
    "~": ["about", "approximately", ""],
    "≈": ["about", "approximately"],
    "±": ["plus or minus"],
    "÷": ["divided by"],
    "≤": ["at most", "less than or equal to"],
    "≥": ["at least", "greater than or equal to"],
    **{sign: [names[1], names[0]] for sign, names in _MONEY.items()},
}
_OPERATORS = {  # These are read so only beside a number.
    "'": ["foot", "", "feet"],
    "′": ["foot", "", "feet"],
    "x": ["by", "times", "X"],
    "<": ["less than", "under"],
    ">": ["more than", "greater than", "over"],
}
_MULTIPLES = {"k": "thousand", "m": "million", "b": "billion", "bn": "billion"}
_MONTHS = ["january", "february", "march", "april", "may", "june", "july", "august", "september"]
_MONTHS += ["october", "november", "december"]
_ROMAN = re.compile(r"(X{0,3})(IX|IV|V?I{0,3})")
_ROMAN_ONES = "", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX"

_WHOLE = r"(?:[1-9]\d{0,2}(?:,\d{3})+(?!\d)|\d+)"
_NUMBER = rf"(?:{_WHOLE}(?:\.\d+)*|(?<![\w.])\.\d+)"
_END = r"(?![^\W\d_])"
_UNIT = "|".join(map(re.escape, sorted(UNITS, key=len, reverse=True)))
_DAY, _MONTH = r"(?:[12]\d|3[01]|0?[1-9])", r"(?:1[0-2]|0?[1-9])"
_DATE = (
    rf"[12]\d{{3}}(?P<iso>[-/.]){_MONTH}(?P=iso){_DAY}"
    rf"|(?:{_MONTH}[-/.]{_DAY}|{_DAY}[-/.]{_MONTH})[-/.](?:[12]\d)?\d\d"
)
_PIECE = re.compile(
    rf"(?<!\d[-/.])(?P<date>{_DATE})(?![-/.]?\d)"
    rf"|(?P<money>[{''.join(_MONEY)}])(?P<amount>{_NUMBER})(?:(?P<multiple>bn|[kmb]){_END})?"
    r"|(?P<hours>[01]?\d|2[0-4]):(?P<minutes>[0-5]\d)(?!\d)"
    r"|(?<![\d/])(?P<above>[1-9]\d?)/(?P<below>[2-9]|[1-9]\d)(?![\d/])"
    rf"|(?P<ordinal>{_WHOLE})(?:st|nd|rd|th){_END}"
    rf"|(?P<plural>\d+)'?s{_END}"
    rf"|(?P<number>{_NUMBER})(?:(?P<unit>{_UNIT})(?!\w))?"
    r"|(?P<operator>(?<=\d)['′x](?=\d)|[<>](?=[$£€]?\d))"
    rf"|(?<=\d)/(?P<per>[a-z]+)"
    r"|(?P<minus>(?<![\w%-])[-−–](?=[.$£€]?\d))"
    r"|(?P<range>(?<=[\d%])[-–—:](?=[$£€]?\d))"
    rf"|[^\d\s!-&(-/:-@\[-`{{-~‐-…−{''.join(_SYMBOLS)}]+"  # A word, with any marks and apostrophes.
    r"|\S",
    re.IGNORECASE,
)


def spoken(token: str) -> Iterator[Phrases]:
    """The readings of each piece of a token in NFC. Words and unknown signs stay as they are.

    >>> list(spoken("B12")), list(spoken("3rd"))
    ([['B'], ['twelve', 'one two']], [['third']])
    """
    for piece in _PIECE.finditer(re.sub(r"(\d?)([¼-¾⅐-⅞])", _plain_fraction, token)):
        if piece["date"]:
            yield _date(*re.split("[-/.]", piece["date"]))
        elif piece["money"]:
            yield _money(_MONEY[piece["money"]], piece["amount"], piece["multiple"])
        elif piece["hours"]:
            yield _time(int(piece["hours"]), int(piece["minutes"]))
        elif piece["above"]:
            yield _fraction(int(piece["above"]), int(piece["below"]))
        elif piece["ordinal"]:
            yield [_ordinal(phrase) for phrase in _amount(piece["ordinal"])]
        elif piece["plural"]:
            decades = [_plural(phrase) for phrase in _number(piece["plural"])[:3]]
            yield [*decades, f"{_amount(piece['plural'])[0]} seconds"]
        elif piece["number"]:
            yield _number(piece["number"])
            if unit := piece["unit"]:
                yield UNITS.get(unit.lower(), []) + [unit.upper()] * unit.isalpha()
        elif piece["operator"]:
            yield _OPERATORS[piece[0].lower()]
        elif per := piece["per"]:
            yield ["per", "a", "an", "slash", ""]
            yield [*sorted(UNITS.get(per.lower(), [])[:2], key=len), per]  # The singular first.
        elif piece["minus"]:
            yield ["minus", "negative", ""]
        elif piece["range"]:
            yield ["to", ""]
        else:
            word = piece[0] + "." * piece.string.startswith(".", piece.end())
            yield _roman(piece[0]) or _SYMBOLS.get(piece[0], [*expansions(word), piece[0]])


def cardinals(number: int) -> Phrases:
    """A number under 10**15: plainly, with "and", and with "a" for "one".

    >>> cardinals(105)
    ['one hundred five', 'one hundred and five', 'a hundred five', 'a hundred and five']
    """
    phrases = [_cardinal(number, " "), _cardinal(number, " and ")]
    phrases += [f"a {phrase[4:]}" for phrase in phrases if phrase.startswith("one ")]
    return list(dict.fromkeys(phrases))


def _cardinal(number: int, joint: str) -> str:
    for size, name in _SCALES.items():
        if number >= size:
            count, rest = divmod(number, size)
            tail = (joint if rest < 100 else " ") + _cardinal(rest, joint) if rest else ""
            return f"{_cardinal(count, joint)} {name}{tail}"
    if number < len(_SMALL):
        return _SMALL[number]
    return _TENS[number // 10 - 2] + (f" {DIGITS[number % 10]}" if number % 10 else "")


def _digits(text: str) -> Phrases:
    phrase = " ".join(DIGITS[int(digit)] for digit in text)
    return list(dict.fromkeys([phrase, phrase.replace("zero", "oh")]))


def _pair(number: int) -> str:
    """Two digits as they are said at the end of a year or a time, as in "oh five"."""
    return "oh " * (number < 10) + _cardinal(number, " ")


def _amount(text: str) -> Phrases:
    """A number that counts something, and so is never a year or a code."""
    whole, *fractions = text.replace(",", "").split(".")
    if len(whole) > 15:
        return _digits(text.replace(",", "").replace(".", ""))
    number = int(whole or 0)
    if fractions:
        heads = cardinals(number)[:2] if number else ["zero", "", "oh"] if whole else ["", "zero"]
        tails = [" point ".join(_digits(part)[at] for part in fractions) for at in (0, -1)]
        if len(last := fractions[-1]) == 2 and int(last) >= 10 and len(fractions) == 1:
            tails.append(_pair(int(last)))
        return list(dict.fromkeys(f"{a} point {b}".strip() for a, b in product(heads, tails)))
    hundreds, rest = divmod(number, 100)
    if 10 < hundreds < 100 and hundreds % 10:
        tail = f" and {_cardinal(rest, ' ')}" if rest else ""
        return [*cardinals(number), f"{_cardinal(hundreds, ' ')} hundred{tail}"]
    return cardinals(number)


def _number(text: str) -> Phrases:
    if not text.isdigit():
        return _amount(text)
    if len(text) > 15 or (len(text) > 1 and not int(text[0])):
        return _digits(text)
    phrases, (hundreds, rest) = _amount(text), divmod(int(text), 100)
    if 0 < hundreds < 100 and int(text) % 1000:
        year = f"{_cardinal(hundreds, ' ')} {_pair(rest) if rest else 'hundred'}"
        phrases.insert(0 if 1100 <= int(text) < 2000 or 2010 <= int(text) < 2100 else 1, year)
    return list(dict.fromkeys([*phrases, *_digits(text)]))


def _money(names: tuple[str, str, str, str], amount: str, multiple: str | None) -> Phrases:
    if multiple:
        scale = _MULTIPLES[multiple.casefold()]
        return [
            f"{said} {scale}{unit}" for said in _amount(amount) for unit in (f" {names[1]}", "")
        ]
    whole, _, cents = amount.partition(".")
    if len(cents) != 2 or cents == "00":
        counts = _amount(whole or "0" if cents == "00" else amount)
        # The bare number is for "$5 million", and the singular for "a $5 bill".
        units = [names[counts != ["one"]], "", names[0]]
        return list(dict.fromkeys(f"{said} {unit}".strip() for unit in units for said in counts))
    small = f"{_cardinal(int(cents), ' ')} {names[2 + (int(cents) != 1)]}"
    counts, pair = _amount(whole or "0")[:2], _pair(int(cents))
    if counts == ["zero"]:
        return [small]
    unit = names[counts != ["one"]]
    tails = f"{unit} and {small}", pair, f"{unit} {pair}", f"{unit} {small}"
    return [f"{said} {tail}" for said in counts for tail in tails]


def _time(hours: int, minutes: int) -> Phrases:
    names = dict.fromkeys(_cardinal(number, " ") for number in (hours, hours % 12 or 12))
    endings = [f" {_pair(minutes)}"] if minutes else [" o'clock", "", " hundred"]
    phrases = [name + ending for name in names for ending in endings]
    if minutes and minutes % 5 == 0:
        nearest = (hours + (minutes > 30)) % 12 or 12
        gap = min(minutes, 60 - minutes)
        amount = {15: "quarter", 30: "half"}.get(gap, _cardinal(gap, " "))
        phrases.append(f"{amount} {'to' if minutes > 30 else 'past'} {_cardinal(nearest, ' ')}")
    return phrases


def _date(first: str, second: str, third: str) -> Phrases:
    """Year, month and day; or else month and day in either order, and then the year."""
    if len(first) == 4:
        year, days = first, _days(int(second), int(third))
    else:
        year, days = third, _either_order(int(first), int(second))
    if len(year) == 4:
        years = [said for said in _number(year)[:3] if not said.startswith(("one ", "a "))]
    else:
        years = [_pair(int(year)), _number(f"20{year}")[0], _number(f"19{year}")[0]]
    as_written = [" ".join(_number(part)[0] for part in (first, second, third))]
    return [f"{day} {said}" for said in years for day in days] + as_written


def _either_order(first: int, second: int) -> Phrases:
    both = chain.from_iterable(zip_longest(_days(first, second), _days(second, first)))
    return list(dict.fromkeys(filter(None, both)))


def _days(month: int, day: int) -> Phrases:
    """A day of the year, or nothing if there is no such day."""
    if month > 12 or day > 31:
        return []
    name, number = _MONTHS[month - 1], _cardinal(day, " ")
    nth = _ordinal(number)
    return [
        f"{name} {nth}",
        f"the {nth} of {name}",
        f"{name} the {nth}",
        f"{nth} of {name}",
        f"{name} {number}",
    ]


def _fraction(above: int, below: int) -> Phrases:
    """A fraction, a ratio, or a date without its year."""
    top, bottom = _cardinal(above, " "), _cardinal(below, " ")
    part = _FRACTIONS.get(below, (_ordinal(bottom), _ordinal(bottom) + "s"))[above > 1]
    named = [f"{top} {part}", *[f"a {part}", part] * (above == 1)] if above < below else []
    ratios = [f"{top} {bottom}", f"{top} over {bottom}", f"{top} out of {bottom}"]
    return named + ratios + _either_order(above, below)[:4]


def _plain_fraction(match: re.Match[str]) -> str:
    fraction = unicodedata.normalize("NFKC", match[2]).replace("⁄", "/")
    return f"{match[1]} and {fraction} " if match[1] else f" {fraction} "


def _roman(word: str) -> Phrases:
    if len(word) < 2 or not (match := _ROMAN.fullmatch(word)):
        return []
    name = _cardinal(10 * len(match[1]) + _ROMAN_ONES.index(match[2]), " ")
    return [name, f"the {_ordinal(name)}", word]


def _ordinal(phrase: str) -> str:
    head, space, last = phrase.rpartition(" ")
    return head + space + _ORDINALS.get(last, re.sub("y$", "ie", last) + "th")


def _plural(phrase: str) -> str:
    return f"{phrase[:-1]}ies" if phrase.endswith("y") else f"{phrase}'s"
