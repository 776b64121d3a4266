import gzip

import numpy as np
import pytest

from jaxnn.errors import InputError
from jaxnn.io.grammars import read_grammar


@pytest.mark.parametrize(
    "text",
    [
        "lights on\nlights off\n",
        "\ufeff# Commands\r\n\r\n  Lights ON!\r\n“lights off”",
        "#JSGF V1.0;\r\ngrammar lights;\r\npublic <order> = LIGHTS (on | off);",
        "// No header.\npublic <order>=lights(on|off);",
    ],
)
def test_the_kind_of_grammar_is_told_by_content(tmp_path, text):
    (tmp_path / "grammar").write_bytes(text.encode())
    model = read_grammar(tmp_path / "grammar")
    assert model.words == ("lights", "off", "on")
    np.testing.assert_allclose(np.exp(model.score([["lights", "on"], ["on"]])), [0.5, 0])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\n?\n", "no words"),
        (b"#JSGF V1.0;\n\npublic <a> = (b;", "line 3"),
        (b"caf\xe9", "not UTF-8"),
        (b"stop\nlights (on | off)", "line 2: .* JSGF"),
        (b"\\data\\\nngram 1=1\n\\1-grams:\n0 a\n\\end\\\n", "ARPA"),
    ],
)
def test_errors_name_the_file_and_the_cause(tmp_path, content, cause):
    (tmp_path / "orders").write_bytes(content)
    with pytest.raises(InputError, match=f"orders: .*{cause}"):
        read_grammar(tmp_path / "orders")


def test_a_small_file_cannot_unpack_past_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr("jaxnn.io.grammars.MAX_CHARACTERS", 1000)
    (tmp_path / "orders.gz").write_bytes(gzip.compress(b"stop\n" * 10_000))
    with pytest.raises(InputError, match="limit of 1,000"):
        read_grammar(tmp_path / "orders.gz")


def test_damage_gives_a_grammar_or_our_own_error(tmp_path, damaged):
    text = b'#JSGF V1.0;\npublic <a> = [please] (/2/ go <b>+ | /1/ "stop" {x}); <b> = up | down;'
    for content in damaged(text):
        (tmp_path / "orders").write_bytes(content)
        try:
            automaton = read_grammar(tmp_path / "orders").automaton
        except InputError as error:
            assert "orders: " in str(error)
        else:
            assert np.isfinite(automaton.weights).all() and np.isfinite(automaton.final).any()
