"""Subtitles and Whisper's JSON, as transcripts."""

import json
from contextlib import suppress

import pytest

from jaxnn.errors import InputError
from jaxnn.io.transcripts import read_turns
from jaxnn.io.turns import Turn

SRT = """1
00:00:01,000 --> 00:00:02,500 X1:40 X2:600
{\\an8}<i>It was</i> <font color="#fff">in</font>
1984

3
00:00:05,000 --> 00:00:06,000
-5 &amp; <laughs> falling

2
00:00:03,000 --> 00:00:04,000
- Note: no
- 7
"""
VTT = """WEBVTT - a title
Kind: captions

STYLE
::cue { color: red }

opening
00:01.000 --> 00:02.500 align:start
<v.loud Ann Lee>It <00:00:01.500><c.big>was</c> <00:00:02.000>in</v> <v Bo>Rome

NOTE checked at
00:02.000

6f1c-22/1-0
01:00:03.000 --> 01:00:04.000
<v Ann Lee><ruby>京<rt>kyo</rt></ruby> &lt;i&gt;
"""
SAID = [Turn("It was", None, 1, 2.5), Turn("in Rome", None, 3, 4)]
WHISPER = {
    "text": " It was in Rome",
    "segments": [{"id": 0, "start": a, "end": b, "text": f" {text}"} for text, _, a, b in SAID],
}


@pytest.fixture
def read(tmp_path):
    def read(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_turns(tmp_path / name)

    return read


@pytest.mark.parametrize("name", ["x.srt", "x.SRT", "x.txt"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", " \n", "\n\n"])
def test_srt_as_it_is_saved(read, name, newline):
    text = SRT.replace("\n3\n", "\n2\n", 1).replace("\n2\n00:00:03", "\n3\n00:00:03")
    assert read(name, "\ufeff" + text.replace("\n", newline)) == [
        Turn("It was in\n1984", None, 1, 2.5),
        Turn("Note: no\n7", None, 3, 4),
        Turn("-5 & <laughs> falling", None, 5, 6),
    ]


def test_cues_need_no_blank_lines_or_right_numbers(read):
    assert read("x.srt", SRT.replace("\n\n", "\n")) == read("x.srt", SRT)


def test_webvtt_has_voices_comments_and_names_of_cues(read):
    assert read("x.vtt", VTT) == [
        Turn("It was in", "Ann Lee", 1, 2.5),
        Turn("Rome", "Bo", 1, 2.5),
        Turn("京 <i>", "Ann Lee", 3603, 3604),
    ]


def cues(*texts):
    return "".join(f"00:0{n}.000 --> 00:0{n + 1}.000\n{text}\n\n" for n, text in enumerate(texts))


def test_names_in_cues_last_until_the_next(read):
    turns = read("x.vtt", cues("Ann Lee: so", "it is", "Bo: no\nAnn Lee: yes"))
    assert [turn[:2] for turn in turns] == [
        ("so", "Ann Lee"),
        ("it is", "Ann Lee"),
        ("no", "Bo"),
        ("yes", "Ann Lee"),
    ]


def test_captions_that_roll_up_say_each_line_once(read):
    rolling = cues(" \nso it", "so it\n ", "so it\nis here", "is here", "is here\nand now")
    assert [turn.text for turn in read("x.vtt", rolling)] == ["so it", "is here", "and now"]
    assert [turn.text for turn in read("x.vtt", cues("no", "no", "no"))] == ["no"] * 3


@pytest.mark.parametrize(
    "content",
    [
        WHISPER,
        WHISPER["segments"],
        {"chunks": [{"timestamp": [a, b], "text": f"<|0.00|>{text}"} for text, _, a, b in SAID]},
        {
            "transcription": [
                {"offsets": {"from": 1000 * a, "to": 1000 * b}, "text": text}
                for text, _, a, b in SAID
            ]
        },
    ],
)
def test_each_whispers_json(read, content):
    assert read("x.json", json.dumps(content)) == SAID


def test_json_with_speakers_or_without_times(read):
    segments = [{"text": "ah", "speaker": "SPEAKER_00", "start": float("nan"), "end": None}]
    assert read("x.json", json.dumps({"segments": segments})) == [Turn("ah", "SPEAKER_00")]
    assert read("x.json", '{"text": "[[[ \\" ah"}') == [Turn('[[[ " ah')]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("x.srt", lambda: "just words", "not SRT or WebVTT"),
        ("x.srt", lambda: SRT.replace("05,000 -->", "05,000 —>"), "line 7: a cue's times"),
        ("x.srt", lambda: SRT.encode("utf-16"), "not UTF-8"),
        ("x.srt", lambda: "\n" * 500_001, "limit of 500,000 lines"),
        ("x.vtt", lambda: "a " * 2_000_001, "limit of 2,000,000 words"),
        ("x.json", lambda: '{"text": "a",}', "not valid JSON.*line 1"),
        ("x.json", lambda: '{"text": "\\ud800"}', "no character"),
        ("x.json", lambda: '[{"text": "a"}, {"txt": "b"}]', "segment 2"),
        ("x.json", lambda: "[" * 33 + "]" * 33, "limit of 32 levels"),
        ("x.json", lambda: "[" + "[]," * 1_000_000 + "0]", "limit of 2,000,000 values"),
    ],
)
def test_a_refusal_names_the_cause(read, name, content, cause):
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        read(name, content())


@pytest.mark.parametrize("name", ["x.srt", "x.vtt", "x.json"])
def test_a_huge_file_is_refused_unread(tmp_path, name):
    with (tmp_path / name).open("wb") as file:
        file.truncate(65 << 20)
    with pytest.raises(InputError, match=r"limit of (16|64) MB"):
        read_turns(tmp_path / name)


@pytest.mark.filterwarnings("ignore:.*read as speech")
@pytest.mark.parametrize(
    ("name", "text"), [("x.srt", SRT), ("x.vtt", VTT), ("x.json", json.dumps(WHISPER))]
)
def test_damage_gives_our_own_error(read, damaged, name, text):
    survived = 0
    for content in damaged(text.encode()):
        with suppress(InputError):
            survived += bool(read(name, content))
    assert 0 < survived < 150
