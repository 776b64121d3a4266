import shutil
import subprocess
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxnn.errors import InputError
from jaxnn.io.textgrids import Interval, Tier, as_textgrid, read_textgrid

SHORT = """File type = "ooTextFile"
Object class = "TextGrid"

-0 2 <exists> 3 ! A comment with "quotes" and 1 number
"IntervalTier" "z" -0 2 2
-0 1e-05 ""
1e-05 2 "say ""é""
item [2]: ! 3"
"TextTier" "pitch" 0 2 1 0.5 "120"
"IntervalTier" "a" 0 2 0
"""
LABELS = st.text(st.characters(codec="utf-8", exclude_characters="\r") | st.sampled_from('"\n![='))


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("grids") / "x.TextGrid"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_short_format_as_it_is_saved(path, encoding, newline):
    path.write_text(SHORT, encoding, newline=newline)
    intervals = [(0, 1e-5, ""), (1e-5, 2, 'say "é"\nitem [2]: ! 3')]
    assert read_textgrid(path) == [("z", intervals), ("a", [])]


@given(st.lists(st.tuples(LABELS, st.lists(st.tuples(st.integers(1, 10**7), LABELS), min_size=1))))
def test_what_is_written_reads_back(path, drawn):
    tiers = []
    for name, steps in drawn:
        ends = [sum(step for step, _ in steps[: at + 1]) / 1e6 for at in range(len(steps))]
        rows = zip([0, *ends], [*ends[:-1], 1e4], [label for _, label in steps], strict=False)
        tiers.append(Tier(name, [Interval(*row) for row in rows]))
    path.write_bytes(as_textgrid(tiers, 1e4).encode())
    assert read_textgrid(path) == tiers


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (SHORT.encode("latin-1"), "not UTF-8"),
        (b"ooBinaryFile\x08TextGrid", "binary"),
        (b"hello", "not a TextGrid"),
        (SHORT.replace("0.5", "0,5").encode(), "line 9: there is '0,5' where .* a number"),
        (SHORT.replace("<exists> 3", "<exists> 2").encode(), "more intervals or tiers"),
        (SHORT.replace("0 2 0", "0 2 9999999999999").encode(), "the file ends"),
    ],
)
def test_a_refusal_names_the_cause(path, content, cause):
    path.write_bytes(content)
    with pytest.raises(InputError, match=rf"x\.TextGrid: .*{cause}"):
        read_textgrid(path)


def test_damage_gives_our_own_error(path, damaged):
    survived = 0
    for content in damaged(SHORT.encode(), 300):
        path.write_bytes(content)
        with suppress(InputError):
            survived += bool(read_textgrid(path))
    assert 0 < survived < 300


def as_praat_reads(path, scratch):
    """The interval tiers, through Praat's own reader and writer."""
    if not shutil.which("praat"):
        pytest.skip("Praat is not installed")
    script, copy = scratch / "copy.praat", scratch / "copy.TextGrid"
    script.write_text(f'Read from file: "{path}"\nSave as short text file: "{copy}"\n')
    subprocess.run(["praat", "--no-pref-files", "--run", script], check=True)
    return read_textgrid(copy)


def test_praat_opens_quotes_and_loses_nothing_to_a_pause_of_no_length(path):
    words = [
        (0.1, 0.2, '"ah"'),
        (0.2, 0.2, ""),
        (0.2, 0.200002, "ɛ $x"),
        (0.3 - 1e-9, 1.0000004, "!"),
    ]
    path.write_bytes(as_textgrid([Tier('a "b"', words)], 1.0000005).encode())
    ((name, intervals),) = tiers = as_praat_reads(path, path.parent)
    assert tiers == read_textgrid(path) and name == 'a "b"'
    assert [text for _, _, text in intervals] == ["", '"ah"', "ɛ $x", "", "!"]


def test_other_projects_samples_agree_with_praat(corpora, tmp_path):
    paths = list(corpora.glob("formats/*/*.TextGrid"))
    assert len(paths) == 12
    for path in paths:
        assert read_textgrid(path) == as_praat_reads(path, tmp_path) != []
