import pytest

from jaxnn import io
from jaxnn.errors import InputError


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff# Names\r\nNew  York \r\n\r\n1,000\r\n",
        '"New York",,\n,,\n"1,000";\t\n',
        "- New York\n• 1,000",
        "1. New York\n2. 1,000",
    ],
)
def test_lists_as_people_save_them(tmp_path, text):
    (tmp_path / "list").write_bytes(text.encode())
    assert io.read_keywords(tmp_path / "list") == ["New York", "1,000"]


@pytest.mark.parametrize("line", ["red, green", "red\t3", "a|b", "govern*", "go /1e-9/", "go # on"])
def test_a_line_that_is_not_one_phrase_is_refused(tmp_path, line):
    (tmp_path / "list").write_text(f"fine\n{line}\n")
    with pytest.raises(InputError, match=r"line 2: .* one word or phrase a line"):
        io.read_keywords(tmp_path / "list")
