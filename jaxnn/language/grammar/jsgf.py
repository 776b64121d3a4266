"""The JSpeech Grammar Format (https://www.w3.org/TR/jsgf/).

The parser turns each expression into a function that adds it to a network: given the node that
follows the expression, it returns the node at which the expression begins.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from jaxnn.errors import InputError
from jaxnn.language.grammar.network import FINAL, Network
from jaxnn.language.model import LanguageModel
from jaxnn.language.text import fold, is_turkish, words_of

MAX_TOKENS = 1_000_000
MAX_DEPTH = 100  # Of groups and rules within each other.

_TOKEN = re.compile(
    r"""(?P<skip> \s+ | //[^\n]* | /\*.*?\*/ | \{(?:\\.|[^\\}])*+\} | \#JSGF[^;\n]*;? )
      | (?P<rule> <[^<>\s]+> )
      | (?P<weight> /[^/*\n]*/ )
      | (?P<quoted> "(?:\\.|[^\\"])*+" )
      | (?P<word> [^\s;=|*+<>()\[\]{}/"]+ )
      | (?P<mark> [;=|*+()\[\]] )
      | (?P<stray> . )""",
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)
_WORDS = "word", "quoted"
_CLOSING = {"(": ")", "[": "]"}

_Expression = Callable[[int], int]


class _Token(NamedTuple):
    kind: str  # The name of a group of _TOKEN, or the mark itself, or "end".
    text: str
    line: int

    def error(self, message: str) -> InputError:
        return InputError(f"line {self.line}: {message}")


def jsgf_grammar(text: str) -> LanguageModel:
    """The sentences of a JSGF grammar's public rules.

    Alternatives are equally likely unless they have weights, and an option or a repetition is
    taken half of the time. Tags are ignored. A rule may refer to itself only at its end.

    >>> grammar = jsgf_grammar("public <order> = [please] (stop | go <way>+); <way> = up | down;")
    >>> grammar.words
    ('down', 'go', 'please', 'stop', 'up')
    >>> (grammar.score(["go up up", "go"]) > -100).tolist()
    [True, False]
    """
    return _Parser(text).grammar()


def _tokenise(text: str) -> list[_Token]:
    tokens, line = [], 1
    for match in _TOKEN.finditer(text):
        kind = match[0] if match.lastgroup == "mark" else str(match.lastgroup)
        token = _Token(kind, match[0], line)
        if kind == "stray":
            raise token.error(f"{token.text!r} is unmatched or out of place")
        if kind != "skip":
            tokens.append(token)
            if len(tokens) > MAX_TOKENS:
                raise token.error(f"the grammar has more than {MAX_TOKENS:,} words and marks")
        line += token.text.count("\n")
    return [*tokens, _Token("end", "the end of the text", tokens[-1].line if tokens else line)]


class _Parser:
    def __init__(self, text: str) -> None:
        self.tokens = _tokenise(text)[::-1]
        self.turkish = is_turkish("".join(t.text for t in self.tokens if t.kind in _WORDS))
        self.network = Network()
        self.name = ""
        self.rules: dict[str, _Expression] = {
            "<NULL>": lambda then: then,
            "<VOID>": lambda then: self.network.node(),
        }
        self.references: list[_Token] = []
        self.entries: dict[tuple[str, int], int] = {}  # Where a rule begins, given what follows.
        self.open_rules: set[str] = set()
        self.depth = 0

    def grammar(self) -> LanguageModel:
        public = []
        while not self.accept("end"):
            keyword = self.accept("word")
            if keyword and keyword.text == "grammar":
                self.name = self.expect("word", "the grammar's name").text
            elif keyword and keyword.text == "import":
                raise keyword.error("imports are not supported: copy the rules into this grammar")
            elif keyword and keyword.text != "public":
                raise keyword.error(f"expected a rule such as <name> = ..., found {keyword.text}")
            else:
                name = self.expect("rule", "a rule's name such as <name>")
                if name.text in self.rules:
                    raise name.error(f"{name.text} is already defined")
                self.expect("=")
                self.rules[name.text] = self.alternatives()
                if keyword:
                    public.append((1.0, self.reference(name)))
            self.expect(";")
        for name in self.references:
            if name.text not in self.rules:
                raise name.error(f"{name.text} is not defined")
        if not public:
            raise InputError("the grammar has no public rule: write `public` before one")
        return self.network.compile(self.choice(public)(FINAL))

    def accept(self, *kinds: str) -> _Token | None:
        return self.tokens.pop() if self.tokens[-1].kind in kinds else None

    def expect(self, kind: str, wanted: str = "") -> _Token:
        if token := self.accept(kind):
            return token
        raise self.unexpected(wanted or repr(kind))

    def unexpected(self, wanted: str) -> InputError:
        found = self.tokens[-1]
        hint = " (does the rule before it lack its ';'?)" if found.kind == "=" else ""
        return found.error(f"expected {wanted}, found {found.text}{hint}")

    def descend(self, token: _Token) -> None:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise token.error(f"groups and rules are nested more than {MAX_DEPTH} deep")

    def alternatives(self) -> _Expression:
        first = self.tokens[-1]
        weighted = first.kind == "weight"
        options: list[tuple[float, _Expression]] = []
        while not options or self.accept("|"):
            if (self.tokens[-1].kind == "weight") != weighted:
                raise self.tokens[-1].error("give a weight to every alternative, or to none")
            options.append((_weight(self.tokens.pop()) if weighted else 1.0, self.sequence()))
        choice = self.choice(options)

        def add(then: int) -> int:
            self.descend(first)
            start = choice(then)
            self.depth -= 1
            return start

        return add

    def sequence(self) -> _Expression:
        items = []
        while token := self.accept(*_WORDS, "rule", *_CLOSING):
            item = self.item(token)
            marks = {mark.kind for mark in iter(lambda: self.accept("*", "+"), None)}
            items.append(self.repeat(item, "*" in marks) if marks else item)
        if not items:
            raise self.unexpected("a word, a rule or a group")

        def add(then: int) -> int:
            for item in reversed(items):
                then = item(then)
            return then

        return add

    def item(self, token: _Token) -> _Expression:
        if token.kind == "rule":
            return self.reference(token)
        if token.kind in _CLOSING:
            self.descend(token)
            group = self.alternatives()
            self.depth -= 1
            self.expect(_CLOSING[token.kind])
            optional = token.kind == "["
            return self.choice([(1, group), (1, self.rules["<NULL>"])]) if optional else group
        text = re.sub(r"\\(.)", r"\1", token.text[1:-1]) if token.kind == "quoted" else token.text
        words = words_of(fold(text, self.turkish))
        return lambda then: self.network.say(words, then)

    def choice(self, options: list[tuple[float, _Expression]]) -> _Expression:
        total = sum(weight for weight, _ in options)
        shares = [(weight / total, option) for weight, option in options if weight]

        def add(then: int) -> int:
            return self.network.node(*[(None, share, option(then)) for share, option in shares])

        return add

    def repeat(self, item: _Expression, optional: bool) -> _Expression:
        def add(then: int) -> int:
            again = self.network.reserve()
            start = item(again)
            self.network.connect(again, (None, 0.5, start), (None, 0.5, then))
            return again if optional else start

        return add

    def reference(self, token: _Token) -> _Expression:
        qualifier, _, short = token.text[1:-1].rpartition(".")
        is_own = qualifier and qualifier in (self.name, self.name.rpartition(".")[2])
        name = f"<{short}>" if is_own else token.text
        self.references.append(token._replace(text=name))

        def add(then: int) -> int:
            # A right-recursive rule comes back here with the same `then`, and so becomes a loop.
            if (name, then) not in self.entries:
                if name in self.open_rules:
                    raise token.error(f"{name} may refer to itself only at its end; use * or +")
                start = self.entries[name, then] = self.network.reserve()
                self.open_rules.add(name)
                self.network.connect(start, (None, 1, self.rules[name](then)))
                self.open_rules.remove(name)
            return self.entries[name, then]

        return add


def _weight(token: _Token) -> float:
    try:
        weight = float(token.text[1:-1].strip().rstrip("fF"))  # Java writes floats as 3.5f.
    except ValueError:
        weight = -1
    if not 0 <= weight < 1e30:
        raise token.error(f"the weight {token.text} is not a number from 0 to 1e30")
    return weight
