"""The quick test over a document never clears what a closer look would mask."""

import json
import random
import subprocess
import sys

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from convalesce_rules.detectors import Detectors, cues, escapes, masking, scanners
from convalesce_rules.detectors import prefilter as prefilters
from convalesce_rules.detectors.credentials import pairs, sql
from convalesce_rules.text.names import Secrecy, secrecy
from convalesce_rules.text.spans import PERSONAL_KINDS, Syntax, substitute
from tests.rules.detectors import test_credentials as credentials
from tests.rules.detectors import test_personal as personal
from tests.rules.detectors.cases import as_json, plain
from tests.rules.sql import test_sql_credentials as queries

OWN = 'Own "é\\ secret'
SYNTAXES = (Syntax.PROSE, Syntax.MESSAGE, Syntax.SQL)
ALWAYS_CUED = (Syntax.CELL, Syntax.PROSE, Syntax.SQL)
EVERY_CUE = {*cues.CREDENTIALS, *cues.PERSONAL.values()}
KNOWN = [
    *map(plain, credentials.CONNECTIONS + credentials.MESSAGES + queries.QUERIES),
    *map(plain, credentials.WRITTEN_BY_PEOPLE + credentials.CASE_SENSITIVE),
    *(plain(case) for cases in personal.CASES.values() for case in cases),
    OWN,
]
PIECES = credentials.FRAGMENTS | st.sampled_from(KNOWN) | st.text(max_size=2)
TEXTS = st.lists(PIECES, max_size=4).map("".join)
WRITERS = [
    as_json,
    lambda value: json.dumps(value, indent=1).encode(),
    lambda value: as_json(value).replace(b"/", b"\\/"),
    lambda value: as_json(value).replace(b"s", b"\\u0073"),
]


@pytest.fixture(params=["words", "set"], scope="module")
def detectors(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(prefilters, "_BYTES_BEFORE_SET", -1 if request.param == "set" else 1e99)
        masking._prefilter.cache_clear()
        yield lambda: Detectors(PERSONAL_KINDS, [OWN])


@settings(max_examples=200)
@given(texts=st.lists(TEXTS, max_size=4), write=st.sampled_from(WRITERS))
def test_every_string_that_would_change_is_a_suspect(detectors, texts, write):
    changed = {
        text
        for text in texts
        if secrecy(text) is not Secrecy.ORDINARY
        or any(detectors().mask(text, syntax)[1] for syntax in ALWAYS_CUED)
    }
    for document in ([1.5, True, *texts], dict.fromkeys(texts, 12)):
        assert detectors().suspects(write(document)).values >= changed


@settings(max_examples=30)
@given(texts=st.lists(TEXTS, min_size=2, max_size=4))
def test_earlier_documents_clear_no_suspect(detectors, texts):
    used = detectors()
    alone = {text for text in texts if detectors().suspects(as_json([text])).values}
    for document in (*([text] for text in texts), texts, texts):
        assert used.suspects(as_json(document)).values >= alone.intersection(document)


@settings(max_examples=300)
@given(text=TEXTS)
def test_a_gate_is_open_wherever_its_cues_match(text):
    flat = prefilters._flatten(as_json(text))
    for gate in {cue.gate for cue in EVERY_CUE if cue.gate.patterns != (cue.pattern,)}:
        assert gate.is_open(flat) or not gate.cues_in(flat)


def test_a_cue_hides_nothing_that_its_detector_would_find(detectors):
    detectors = detectors()
    for text in KNOWN:
        for framed in (text, f"a\n{text}\n", f'"{text}"', repr(f"a\n{text}")):
            for syntax in SYNTAXES:
                ungated = detectors._search(framed, syntax, EVERY_CUE).spans
                gated = detectors.find(framed, syntax)
                assert substitute(framed, gated) == substitute(framed, ungated), framed


@settings(max_examples=300)
@given(text=TEXTS, syntax=st.sampled_from(SYNTAXES))
def test_a_quick_test_hides_nothing_that_its_search_would_find(text, syntax):
    gated = Detectors()._search(text, syntax, frozenset(EVERY_CUE)).spans
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(escapes, "_MAY_HAVE_BASE64", bool)
        patch.setattr(pairs, "_MAY_HAVE_OPTIONS", bool)
        patch.setattr(pairs, "_STEMS_IN", lambda _: range(len(pairs._STEMS)))
        patch.setattr(sql, "_HAS_COMPARISON", bool)
        assert Detectors()._search(text, syntax, frozenset(EVERY_CUE)).spans == gated


def test_a_document_that_only_mentions_credentials_is_cleared(detectors):
    harmless = queries.HARMLESS_QUERIES[1:4] + personal.ORDINARY
    used = detectors()
    for text in harmless:  # A long text is cleared only when it comes again.
        used.mask(text)
    assert used.suspects(orjson.dumps({"values": harmless, "n": [1e15, 0.25]})).values == set()


@pytest.mark.parametrize(
    "text",
    [
        "login failed, password=*** for ann",
        "postgresql://ann:***@db.example.com/shop",
        "Authorization: Bearer ***",
        '{"user": "ann", "api_key": "***"}',
        '{"key": 1234, "token": "56", "size": 7}',
        '{"password": null, "has_secret": false, "api_key": "", "size": 7}',
        'FATAL: password authentication failed for user "ann"',
        "Ich habe mein Passwort vergessen",
        "{'password': None, 'api_key': ''}",
        '{"action": "password_reset", "password_changed_at": 7}',
        '{"auth": {"method": "oidc", "token": "expired"}}',
        "I cannot log in. It says password: expired. Why?",
        "[cache]\nkey = colour\nauth = none\nretries = 4\n",
        "level=warn token=revoked pass=3 auth=basic",
        "SELECT id FROM users WHERE token = ? LIMIT 1",
    ],
)
def test_what_a_host_has_masked_and_plain_fields_show_no_cue(detectors, text):
    assert detectors()._prefilter.cues_in(text) == frozenset()


@pytest.mark.parametrize(
    "text",
    [
        "password=***hunter22",
        "password=*** pwd=hunter22",
        "db:\n  password: ***\n    hunter22\n  port: 1",
        "UID=ann;PWD=*** hunter22;Server=db",
        "postgresql://ann:***@hunter22@db.example.com/shop",
        '{"api_key": "***", "password": "hunter22"}',
        '{"key": "password", "token": "subscription", "value": "hunter22"}',
        '{"host": "db", "token": "hunter22"}',
        '{"secret": null, "password": "hunter22"}',
        """{"password":"',hunter22"}""",
        "<user><name>ann</name><password>hunter22",
        "<config><password>hunter22",
    ],
)
def test_a_mask_or_a_harmless_field_hides_no_cue_beside_it(detectors, text):
    assert text in detectors().suspects(orjson.dumps([text])).values
    assert "hunter22" not in detectors().mask(text, Syntax.CELL)[0]


def fields_of(chance, depth=1):
    """Writes a few names and values, with any quotes, signs and separators."""
    names = ["key", "Key", "token", "auth", "pass", "password", "api_key", "account_key", "name"]
    names += ["value", "host", "cookie"]
    names += ["password_reset", "api_key_id", "api key", "session key", "bad password"]
    values = ["expired", "expired.", "basic", "?", "57", "zebras", "zebras-12", "no zebras", ""]
    values += ["zebras2Kq9ZpL", "password", "token", "invalid token", "password_zebras22"]

    def value():
        if depth and chance.random() < 0.15:
            return chance.choice(["{%s}", "[%s]", "(%s)", "\n  %s"]) % fields_of(chance, 0)
        return chance.choice(["%s", "%s", '"%s"', "'%s'"]) % chance.choice(values)

    name = chance.choice(["%s", "%s", '"%s"', "'%s'"]) + chance.choice([": ", ":", "=", " = "])
    fields = (name % chance.choice(names) + value() for _ in range(chance.randint(1, 3)))
    return chance.choice([" ", ", ", "&", "\n", ";", "; ", " and "]).join(fields)


def test_to_clear_plain_fields_and_remarks_hides_no_secret(monkeypatch):
    chance = random.Random(1)
    frames = ["%s", "{%s}", "https://example.com/?%s", "It says %s", "<a %s/>", "select a where %s"]
    texts = [chance.choice(frames) % fields_of(chance) for _ in range(3_000)]

    def secrets_left():
        detectors = Detectors()
        return {text: detectors.mask(text, Syntax.CELL)[0].count("zebras") for text in texts}

    cleared = secrets_left()
    monkeypatch.setattr(cues.NAMED_VALUE.gate, "_rewrites", ())
    assert cleared == secrets_left()


@pytest.mark.parametrize(
    "form",
    [
        '{"key": "VALUE", "title": "Bad Day at Black Rock"}',
        '{"token": "VALUE", "title": "Bad Day at Black Rock"}',
        'key: "VALUE"\ntitle: Katerina Izmailova\ndirector: McCarey',
        '<item key="VALUE"><title>Bad Day at Black Rock</title></item>',
        "https://example.com/films?title=lost&key=VALUE&page=2",
        "level=info message=evicted size=1024 key=VALUE shard=2",
    ],
)
def test_a_field_named_key_is_cleared_only_with_an_ordinary_value(detectors, form):
    ordinary, secret = form.replace("VALUE", "films-12"), form.replace("VALUE", "x7Kq9ZpL2mR4")
    assert detectors().suspects(orjson.dumps([ordinary, secret])).values == {secret}
    assert "x7Kq9ZpL2mR4" not in detectors().mask(secret, Syntax.CELL)[0]


@pytest.mark.parametrize(
    "text",
    [
        "the service role key=hunter at=noon was refused by the server",
        '{"title": "Bad Day at Black Rock", "api key": "hunter"}',
        "Driver=ODBC;Encrypt=yes;Timeout=30; key=hunter x=1;Port=2",
        '<add key="password" value="hunter" kind="application setting"/>',
        "https://example.com/films?title=lost&key=hunter22&page=2",
    ],
)
def test_a_longer_name_or_a_neighbour_keeps_a_key_suspect(detectors, text):
    assert text in detectors().suspects(orjson.dumps([text])).values


@pytest.mark.parametrize(
    ("ending", "needs"),
    [
        (". It is not accepted anywhere", "nothing"),
        ("? I've tried twice", "nothing"),
        (", and the link in the e-mail has expired", "a look as a name"),
        (".", "a look as a name"),
        (", value=hunter22}", "a search"),
        (", and so the password is now hunter22", "a search"),
    ],
)
def test_a_password_that_only_ends_a_clause_is_not_searched(detectors, ending, needs):
    text = f"Since Monday morning I cannot reset my password{ending}"
    values, mentions = detectors().suspects(orjson.dumps([text]))
    assert needs == ("a look as a name" if mentions else "a search" if values else "nothing")


@settings(max_examples=200)
@given(text=TEXTS)
def test_a_mention_has_nothing_to_mask(detectors, text):
    if detectors().suspects(as_json([text])).mentions:
        assert not detectors()._search(text, Syntax.CELL, frozenset(EVERY_CUE)).spans


@pytest.mark.parametrize("piece", [1, 7, 60])
def test_a_document_gives_the_same_suspects_wherever_it_is_cut(detectors, monkeypatch, piece):
    document = as_json([{text: [1e15, text], "n": int(personal.VISA)} for text in KNOWN[::9]])
    whole = detectors().suspects(document).values
    monkeypatch.setattr(scanners, "_PIECE", piece)
    assert len(whole) > 20
    assert detectors().suspects(document).values == whole


def test_a_cue_is_found_among_many_harmless_keys(detectors, monkeypatch):
    monkeypatch.setattr(scanners, "_WINDOW", 90)
    cells = [f'{{"key": "film-{number}", "size": 7}}' for number in range(40)]
    secret = '{"key": "x7Kq9ZpL2mR4", "size": 7}'
    for place in range(len(cells)):
        document = as_json([*cells[:place], secret, *cells[place:]])
        assert detectors().suspects(document).values == {secret}


def test_a_lone_pair_names_its_value_only_if_that_looks_random(detectors):
    assert detectors().mask('["password", "x7Kq9ZpL2mR4"]')[0] == '["password", "***"]'
    assert not detectors().mask('["password", "address1"]')[1]


def test_a_small_clean_document_loads_no_detector():
    code = """
import sys
from convalesce_rules.detectors import Detectors
assert not Detectors().suspects(b'{"column": "id", "mean": 81.81818181818183}').values
assert not [name for name in sys.modules if "detectors.credentials" in name]
"""
    subprocess.run([sys.executable, "-c", code], check=True)
