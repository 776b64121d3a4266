"""TextGrids and ELAN files, as transcripts."""

from contextlib import suppress

import pympi
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxnn.errors import InputError
from jaxnn.io.corpus import find_entries
from jaxnn.io.elan import as_elan, read_elan
from jaxnn.io.textgrids import Interval, Tier, as_textgrid

SAID = [Interval(0, 1, "so it"), Interval(2, 3, "is")]
REPLY = [Interval(0.5, 0.75, "mm"), Interval(1, 2, "no")]
ELAN = as_elan([Tier("tx", SAID)], ["Ann"], 3)


@pytest.fixture(params=[".TextGrid", ".eaf"])
def found(request, tmp_path):
    """The speaker and the text of each utterance, for a recording with some tiers."""

    def found(tiers, *chosen):
        tiers = [Tier(*item) for item in tiers.items()]
        eaf = request.param == ".eaf"
        content = as_elan(tiers, [""] * len(tiers), 3) if eaf else as_textgrid(tiers, 3)
        (tmp_path / "folder").mkdir(exist_ok=True)
        (tmp_path / "folder/x.wav").touch()
        (tmp_path / f"folder/x{request.param}").write_text(content, "utf-8")
        return [(entry.speaker, entry.text()) for entry in find_entries(tmp_path, tiers=chosen)]

    return found


def test_tiers_are_speakers_who_may_overlap(found):
    both = [("Ann", "so it"), ("Ann", "is"), ("Bo", "mm"), ("Bo", "no")]
    assert found({"Ann": SAID, "Bo": REPLY, "empty": []}) == both
    assert found({"Ann": SAID, "Bo": REPLY}, "Bo") == both[2:]
    assert found({"tx@Ann": SAID, "ft@Ann": SAID, "tx@Bo": REPLY}, "tx@*") == both


@pytest.mark.parametrize("name", ["utterance", "text", "Transcription", "default", "Tier 1"])
def test_a_tier_that_names_nobody_has_the_folders_speaker(found, name):
    assert found({name: SAID}) == [("folder", "so it"), ("folder", "is")]


@pytest.mark.parametrize(
    ("name", "intervals"),
    [
        ("French", SAID),
        ("French", [Interval(0.04, 0.97, "donc")]),
        ("tokens", [Interval(0, 0.5, "so"), Interval(0.5, 1, "it"), Interval(2, 3, "is")]),
        ("free translation", [Interval(0.3, 2.5, "donc")]),
    ],
)
def test_a_translation_needs_a_choice(found, name, intervals):
    tiers = {"Ann": SAID, name: intervals}
    with pytest.raises(InputError, match=f"--tier, from 'Ann', '{name}'"):
        found(tiers)
    assert found(tiers, "Ann") == [("Ann", "so it"), ("Ann", "is")]


def test_a_misspelt_tier_stops_the_run(found):
    with pytest.raises(InputError, match="no tier 'Anne'; its tiers are 'Ann', 'Bo'"):
        found({"Ann": SAID, "Bo": REPLY}, "Anne")
    with pytest.raises(InputError, match="tier 'Boo'"):
        found({"Ann": SAID, "Bo": REPLY}, "Ann", "Boo")


def test_praats_trigraphs_are_letters(tmp_path):
    label = r"caf\e' na\i" + '"' + r"ve \sh\sw\:f a\~^ \qq"
    (tmp_path / "x.TextGrid").write_text(as_textgrid([Tier(r"Ren\e'", [(0, 1, label)])], 1))
    (entry,) = find_entries(tmp_path / "x.TextGrid", tiers=["René"])
    assert (entry.speaker, entry.text()) == ("René", "café naïve ʃəː a\u0303 \\qq")


def test_elans_dependent_tiers_participants_and_offset(tmp_path):
    document = pympi.Eaf()
    document.add_linked_file("file:///x.wav", time_origin=500)
    document.add_linguistic_type("parts", "Symbolic_Subdivision", timealignable=False)
    document.add_tier("ref", part="Ann")
    document.add_tier("tx", "parts", parent="ref", part="Ann")
    document.add_tier("other", part="Bo")
    for tier, text in ("ref", "001"), ("other", "no"):
        document.add_annotation(tier, 1000, 2000, text)
    for word in "so", "it":
        document.add_ref_annotation("tx", "ref", 1500, word)
    for start, end, word in (3000, 3333, "not"), (3333, 4000, "now"):
        document.add_annotation("other", start, end, word)
    document.timeslots = {k: None if v == 3333 else v for k, v in document.timeslots.items()}
    document.to_file(tmp_path / "x.eaf")
    with pytest.raises(InputError, match="'ref' and 'tx' cover the same intervals"):
        find_entries(tmp_path / "x.eaf")[0].text()
    entries = find_entries(tmp_path / "x.eaf", tiers=["tx", "other"])
    assert [(one.speaker, one.text(), one.part.start, one.part.end) for one in entries] == [
        ("Bo", "no", 1.5, 2.5),
        ("Bo", "not now", 3.5, 4.5),
        ("Ann", "so it", 1.5, 2.5),
    ]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("elan") / "x.eaf"


LABELS = st.text(st.characters(categories=["L", "P", "S", "Zs"]) | st.sampled_from('<&">'))


@given(st.dictionaries(LABELS.filter(bool), st.lists(LABELS)))
def test_elan_reads_back_here_and_in_pympi(path, drawn):
    tiers = [
        Tier(name, [Interval(at / 8, (at + 1) / 8, text) for at, text in enumerate(texts)])
        for name, texts in drawn.items()
    ]
    path.write_text(as_elan(tiers, [""] * len(tiers), 99), "utf-8")
    assert read_elan(path)[0] == tiers
    for name, intervals in tiers:
        theirs = pympi.Eaf(path).get_annotation_data_for_tier(name)
        assert [(a / 1000, b / 1000, text) for a, b, text in theirs] == intervals


def test_entities_are_not_expanded(path):
    (secret := path.with_name("secret")).write_text("private")
    for entity in '"ha ha"', f'SYSTEM "{secret.as_uri()}"':
        declared = ELAN.replace("?>", f"?><!DOCTYPE a [<!ENTITY e {entity}>]>")
        path.write_text(declared.replace("so it", "&e;"))
        with pytest.raises(InputError, match="entities, which are not expanded"):
            read_elan(path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: "<a>" * 33, "limit of 32 levels"),
        (lambda: "<a>" + "<b/>" * 1_000_000, "limit of 1,000,000 XML elements"),
        (lambda: "<a" + " b" * 500_000, "limit of 1 MB"),
        (lambda: "<html/>", "not an ELAN file"),
        (lambda: ELAN[:900], "not well-formed"),
        (lambda: ELAN.replace('"2000"', '"2,0"'), "'2,0' is not a whole number"),
        (lambda: ELAN.replace('REF1="ts2"', 'REF1="ts99"'), "'ts99' is missing"),
    ],
)
def test_a_refusal_names_the_cause(path, content, cause):
    path.write_text(content())
    with pytest.raises(InputError, match=rf"x\.eaf: .*{cause}"):
        read_elan(path)


def test_damage_gives_our_own_error(path, damaged):
    survived = 0
    for content in damaged(ELAN.encode(), 300):
        path.write_bytes(content)
        with suppress(InputError):
            survived += bool(read_elan(path))
    assert 0 < survived < 300
