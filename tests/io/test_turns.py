import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxnn.io.turns import Turn, turns_in

WORDS = st.lists(st.sampled_from(["so", "it", "is:", "10:30", "2", "Rome,", "é"]), max_size=5)
HEADINGS = [
    "{name} ({time}):\n",
    "{name} ({time}): ",
    "{name} [{time}]: ",
    "{name} [{time}] ",
    "{name}: [{time}] ",
    "{name}: ({time})\n",
    "{name}  {time}\n",
    "{name} - {time}\n",
    "{name}\t{time}\t",
    "**{name}** ({time}): ",
    "[{name}] {time}\n",
    "[{time}] {name}: ",
    "[{time}]\n{name}: ",
    "{time} {name}: ",
    "{time} - {name}: ",
    "{time}\t{name}\n",
    "{time}.000 --> {time}.500 {name}: ",
    "[{time}] ",
    "({time}) ",
    "{time}\n",
    "{name}: ",
    "{name}:\n",
    "{name}:\t",
    "{name} : ",
    "{name}：",
    "[{name}]: ",
    "**{name}:** ",
    "*{name}:\t",
    "{name}\t",
    "{number} {name}: ",
    "{number}. {name}: ",
    "0{number}\t{name}:\t",
    "{number}\t{name}\t",
    "{number} [{time}] {name}: ",
    "{time}\t{name}\t",
    "{name}\t\t{time}.000\t{time}.500\t",
]
NAMES = [("Ann", "Bo"), ("Speaker 1", "Speaker 2"), ("Dr. Zoë van Dam", "O'Neil"), ("Q", "SPK_01")]


@pytest.mark.filterwarnings("ignore:read as the names")
@pytest.mark.parametrize("heading", HEADINGS)
@given(st.sampled_from(NAMES), st.lists(WORDS, min_size=2, max_size=4), st.sampled_from("\n "))
def test_names_and_times_are_not_words(heading, names, said, between):
    turns = [
        Turn(
            " ".join(["oh", "the", *words]),
            names[at % 2] if "name" in heading else None,
            65.0 * at if "time" in heading else None,
        )
        for at, words in enumerate(said)
    ]
    text = "".join(
        heading.format(name=turn.speaker, number=at + 1, time=f"00:0{at}:{5 * at:02}")
        + f"{turn.text}{between}\n"
        for at, turn in enumerate(turns)
    )
    assert [turn[:3] for turn in turns_in(text)] == [turn[:3] for turn in turns]


@pytest.mark.parametrize(
    "prose",
    [
        "He said: come here.\nShe said: no.",
        "Note: it is hot.\nWarning: do not touch.",
        "WARNING: do not touch",
        "HE TOLD THEM: COME HERE",
        "AND THE KING\nANSWERED: COME HERE",
        "Chapter One: The Storm\nIt was dark.",
        "We need these:\napples: two\npears: three",
        "There were three of them.\nAnn: the eldest, came first.",
        "10:30 is when we meet",
        "09:30 suits me.\n10:30 does not.",
        "10:30",
        "John 3:16\nFor God so loved the world",
        "We met (10:30) and left at 11:45:10.",
        "1999 2000 were good years",
        "0 1 2 3 4",
        "0 46797",
        "https://example.org is its name",
        "他说：你好",
        "The train leaves (10:30): be there",
        "It was a long day and we left at\n00:00 sharp",
        "Her time (2:03:59) was a record",
        "and then he\nsaid: come here\nand she\nasked: why and he\nsaid: because",
        "0.5 1.5 is the range",
        "the man said: go\nthe boy said: no\nthe man said: now",
        "We need:\n2 Eggs: large\n3 Pears: ripe",
        "1. Note: it is hot\n2. Then: wait",
        "so\tit\tis\nand\tso\twe\twent",
        "I\twent home",
        "Some people think: it is so.",
        "hello\tworld\ngood\tday",
        "\tIt was dark.\n\tWe left.",
    ],
)
def test_prose_loses_no_word(prose):
    assert turns_in(prose) == [Turn(prose)]


def test_a_lone_name_needs_capitals_or_a_time():
    assert turns_in("ANN: so it is") == [Turn("so it is", "ANN")]
    assert turns_in("Interviewer: so it is") == [Turn("so it is", "Interviewer")]
    assert turns_in("[0:03] Ann: so it is") == [Turn("so it is", "Ann", 3)]
    with pytest.warns(UserWarning, match="“Ann:” was read as speech"):
        assert turns_in("Ann: so it is") == [Turn("Ann: so it is")]


def test_a_colon_within_a_turn_is_speech():
    with pytest.warns(UserWarning, match="“A talk” as a title"):
        turns = turns_in("A talk\nAnn (0:00):\nWell\nRome: a city [00:00:02] so\nBo (0:04): Oh")
    assert turns == [Turn("Well\nRome: a city  so", "Ann", 0), Turn("Oh", "Bo", 4)]


@pytest.mark.parametrize(
    "line",
    ["Note: hot", "said: no\nsaid: yes", "10:30 tomorrow", "We left at (10:30): late", "Rome\tis"],
)
@pytest.mark.parametrize("heading", ["{}: ", "[00:05] {}: "])
def test_a_line_within_a_turn_loses_no_word(heading, line):
    ann, bo = heading.format("Ann"), heading.format("Bo")
    turns = turns_in(f"{ann}Well\n{line}\nso\n{bo}Oh\n{ann}Yes")
    assert [turn[:2] for turn in turns] == [
        (f"Well\n{line}\nso".replace("\t", " "), "Ann"),
        ("Oh", "Bo"),
        ("Yes", "Ann"),
    ]


def test_names_as_people_and_meeting_programs_write_them():
    text = "Ann (she/her): a\nb\nBo's iPhone: c\nANN (laughing): d\nBo's iPhone: e\nann: f"
    assert [turn.speaker for turn in turns_in(text)] == ["Ann", "Bo's iPhone"] * 2 + ["Ann"]


@pytest.mark.parametrize(
    "text",
    [
        "john smith: so it\nmary jones: is\njohn smith: here",
        "john smith: so\nit\nmary jones: is\njohn smith: here",
        "A talk\njohn smith: so it\nMary jones: is\njohn smith: here",
        "john smith:\nso it\nmary jones:\nis\njohn smith:\nhere",
        "[00:01] john smith: so it\n[00:02] mary jones: is\n[00:03] john smith: here",
        "john smith\tso it\nmary jones\tis\njohn smith\there",
        "Speaker\tText\nJohn Smith\tso\n\tit\nMary Jones\tis\nJohn Smith\there",
        "John Smith\t0.5\t1.0\tso it\nMary Jones\t1.0\t2.5\tis\nJohn Smith\t3.0\t4.0\there",
        "7 John Smith: so\n8 it\n9 Mary Jones: is\n10 John Smith: here",
    ],
)
def test_names_in_small_letters_in_columns_or_after_numbers(text):
    turns = [(one.speaker.lower(), one.text.split()) for one in turns_in(text) if one.speaker]
    assert turns == [("john smith", ["so", "it"]), ("mary jones", ["is"]), ("john smith", ["here"])]


def test_numbers_within_turns_are_speech():
    for text in (
        "1 Ann: I want\n2 eggs\n2 Bo: no\n3 Ann: oh",
        "Ann: I want\n2 eggs\nBo: no\nAnn: oh",
    ):
        assert [turn.text for turn in turns_in(text)] == ["I want\n2 eggs", "no", "oh"]


def test_small_words_that_may_be_a_name_stay_with_a_note():
    text = "good news: we won\nbad news: we lost"
    with pytest.warns(UserWarning, match="“good news:” was read as speech"):
        assert turns_in(text) == [Turn(text)]


def test_names_that_may_be_words_get_a_note():
    with pytest.warns(UserWarning, match="not as speech: Monday"):
        turns_in("Monday: rain.\nTuesday: sun.")


@pytest.mark.parametrize(
    "text",
    [
        "0 46797 She had your suit.\n",
        "0\t46797\tShe had your suit.",
        "3050 5723 She\n5723 10337 had\n10337 11517 your\n11517 16334 suit.\n",
        "0.500000\t1.250000\tShe had\n1.5\t2.0\tyour suit.\n",
        "[00:00.000 --> 00:01.000]  She had\n[00:01.000 --> 00:02.000]  your suit.",
        "[0.00s -> 1.00s] She had your suit.",
        "0:00:00.000,0:00:02.000\nShe had\n\n0:00:02.000,0:00:04.000\nyour suit.",
        "Ann\t00:00:01.200\t00:00:02.000\tShe had\nBo\t00:00:02.200\t00:00:03.000\tyour suit.",
        "00:00:01.200\t00:00:02.000\tShe had\n00:00:02.200\t00:00:03.000\tyour suit.",
        "00:00:01:12 - 00:00:02:03\nShe had\n00:00:02:03 - 00:00:04:00\nyour suit.",
        "I: She had #00:00:01-2#\nB: your suit. #00:00:02-0#",
    ],
)
def test_the_numbers_of_other_programs_go(text):
    assert " ".join(turn.text for turn in turns_in(text)).split() == ["She", "had", "your", "suit."]


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.text(st.sampled_from("0123:：.,-> \t\n[]()*Aa")))
def test_any_text_gives_turns_and_invents_nothing(text):
    rest = iter(text.replace("\t", "\t:"))  # A tab after a name stands for a colon.
    assert all(one in rest for turn in turns_in(text) for one in "".join(turn.text.split()))
