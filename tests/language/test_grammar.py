import re
from itertools import product

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from jaxnn.errors import InputError
from jaxnn.language import jsgf_grammar, phrase_grammar
from jaxnn.language.grammar import network as grammar

STRINGS = ["".join(letters) for length in range(6) for letters in product("abc", repeat=length)]


def accepted(model):
    scores = model.score(map(tuple, STRINGS))
    return {string for string, score in zip(STRINGS, scores, strict=True) if score > -np.inf}


def matching(pattern):
    return set(filter(re.compile(pattern).fullmatch, STRINGS))


def probabilities(model, *sentences):
    return pytest.approx(np.exp(model.score(map(str.split, sentences))).tolist(), abs=1e-6)


def compounds(parts):
    """Pairs of a JSGF expression and the regular expression that means the same."""
    forms = [
        ("{0} {1}", "{0}{1}"),
        ("({0} | {1})", "(?:{0}|{1})"),
        ("[{0}]", "(?:{0})?"),
        ("({0})*", "(?:{0})*"),
        ("({0})+", "(?:{0})+"),
    ]
    return st.builds(
        lambda form, left, right: tuple(map(str.format, form, left, right)),
        st.sampled_from(forms),
        parts,
        parts,
    )


ATOMS = [("a", "a"), ("b", "b"), ("<r>", "(?:c|ab*)"), ("<NULL>", ""), ("<VOID>", "(?!)")]


@settings(max_examples=150)
@given(st.recursive(st.sampled_from(ATOMS), compounds, max_leaves=8))
def test_jsgf_accepts_exactly_what_a_regular_expression_does(pair):
    expected = matching(pair[1])
    assume(expected - {""})
    model = jsgf_grammar(f"public <s> = {pair[0]}; <r> = c | a b*;")
    assert accepted(model) == expected
    for state in range(model.automaton.num_states):
        weights = [weight for _, weight in model.automaton.successors(state).values()]
        assert np.exp([*weights, model.automaton.final[state]]).sum() == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize(
    ("text", "pattern"),
    [
        ("public <s> = a | b+ | c;", "a|b+|c"),
        ("public <s> = a* b | c;", "a*b|c"),
        ("public <s> = a [<s>];", "a+"),
        ("public <s> = <t> c <t>; <t> = a <u> | b; <u> = b <t>;", "(ab)*bc(ab)*b"),
        ("public <s> = a; public <t> = b; <unused> = c;", "a|b"),
        ("public <s> = /1/ a | /0/ b | /2.5f/ c;", "a|c"),
        ('public <s> = "A b" {tag; \\} | x} C! /* b | */; // c', "abc"),
        ("#JSGF V1.0 UTF-8 en;\ngrammar x.y; public <s> = <y.t> <x.y.t>; <t> = a;", "aa"),
        ("public <s> = (/1/ a* | /9/ (a | a b)*) c;", "(a|ab)*c"),
    ],
)
def test_jsgf_examples(text, pattern):
    assert accepted(jsgf_grammar(text)) == matching(pattern)


def test_weights_options_and_repetitions_give_probabilities():
    model = jsgf_grammar("public <s> = /3/ a [b] | /1/ a b+;")
    assert probabilities(model, "a", "a b", "a b b") == [3 / 8, 3 / 8 + 1 / 8, 1 / 16]


def test_phrases_are_equally_likely_and_share_states():
    model = phrase_grammar(["Lights on.", ["lights", "OFF"], "fan on", "fan off", "", "FAN off"])
    assert probabilities(model, "lights on", "fan off", "fan", "") == [0.25, 0.25, 0, 0]
    assert model.automaton.num_states == 3


@given(st.sets(st.sampled_from(STRINGS[1:]), min_size=1))
def test_phrases_are_accepted_and_nothing_else(strings):
    assert accepted(phrase_grammar(map(list, strings))) == strings


def test_a_long_run_of_options_loses_no_sentence_to_underflow():
    model = jsgf_grammar("public <s> = " + "[<NULL>] (/1/ <NULL> | /1e9/ a) " * 60 + "b;")
    assert model.score([["b"]])[0] > -np.inf


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("<s> = a;", "no public rule"),
        ("public <s> = a;\n<t> = <u>;", "line 2: <u> is not defined"),
        ("public <s> = a;\n<s> = b;", "line 2: <s> is already defined"),
        ("public <s> = a\n<t> = b;", "line 2: .* lack its ';'"),
        ("public <s> = (a;", r"expected '\)'"),
        ("public <s> = a | ;", "expected a word"),
        ("public <s> = a /* b;", "unmatched"),
        ("public <s> = /1/ a | b;", "every alternative"),
        ("public <s> = /x/ a;", "not a number"),
        ("public <s> = <s> a | b;", "only at its end"),
        ("public <s> = a <s> b | c;", "only at its end"),
        ("public <s> = a <s>;", "no words"),
        ("import <other.*>; public <s> = a;", "imports"),
        ("public <s> = " + "(" * 5000 + "a" + ")" * 5000 + ";", "nested"),
        (
            "public " + "".join(f"<{i}> = [<{i + 1}>]+;" for i in range(500)) + "<500> = a;",
            "nested",
        ),
    ],
    ids=lambda value: value[:30],
)
def test_refusals(text, cause):
    with pytest.raises(InputError, match=cause):
        jsgf_grammar(text)


def test_explosive_grammars_meet_a_limit(monkeypatch):
    monkeypatch.setattr(grammar, "MAX_ARCS", 10_000)
    monkeypatch.setattr(grammar, "MAX_STEPS", 10_000)
    doubling = "".join(f"<{i}> = <{i + 1}> <{i + 1}>;" for i in range(60))
    with pytest.raises(InputError, match="expands to more than"):
        jsgf_grammar(f"public {doubling} <60> = a;")
    with pytest.raises(InputError, match="expands to more than"):
        jsgf_grammar("public <s> = " + "a <t> " * 200 + "; <t> = " + "? " * 200 + ";")
    with pytest.raises(InputError, match="more than 10,000 words"):
        phrase_grammar(["a b"] * 5001)
    with pytest.raises(InputError, match="too ambiguous"):
        jsgf_grammar("public <s> = (a | b)* a " + "(a | b) " * 40 + ";")


@given(st.lists(st.sampled_from([*';=|*+()[]{}/"<> a', "<s>", "public <s> = ", "/2/"])))
def test_any_text_is_a_grammar_or_our_own_error(pieces):
    try:
        model = jsgf_grammar("public <s> = a " + "".join(pieces) + ";")
    except InputError as error:
        assert str(error)
    else:
        assert model.words
