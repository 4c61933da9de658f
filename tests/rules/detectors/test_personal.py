import pytest

from convalesce_rules.detectors import Detectors
from convalesce_rules.text.spans import PERSONAL_KINDS, Syntax
from tests.rules.detectors.cases import as_json, grouped, iban, masked, plain, with_check_digit

VISA = with_check_digit("453" + "219876543210")
AMEX = with_check_digit("37" + "123456789012")
LONG = with_check_digit("62" + "1234567890123456")
UNKNOWN = with_check_digit("703512345678901")
GERMAN = iban("DE", "500105170123456789")
BRITISH = iban("GB", "ACME60161301234567")
SSN = "-".join(("219", "09", "9998"))

CASES = {
    "card": [
        *(
            f"«{grouped(VISA, mark)}»"
            for mark in ("", " ", "-", ".", " - ", "\u00a0", "\u2013", "\n")
        ),
        *(
            f"«{with_check_digit(start.ljust(15, '7'))}»"
            for start in ("51", "2221", "6011", "3530")
        ),
        f"«{grouped(AMEX, ' ', (4, 6, 5))}» or «{grouped(AMEX, '-')}» or «{AMEX}»",
        f"«{grouped(LONG, ' ')}», «{LONG}»",
        f"Paid with «{VISA}». Thanks",
        f"in 2024 «{grouped(VISA, ' ')}» 12 25 123",
        f"7,«{VISA}»,12/25",
        f"CC«{VISA}» card_«{VISA}» %B«{VISA}»^LEE/ANN",
        f"«{VISA}».0",
        f"Row(n=«{VISA}»L), paid with «{int(VISA):,}» or «{int(AMEX):,}»",
        f"?next=pay%3Fn%3D«{VISA}»",
        f"gift card no. «{UNKNOWN}»",
        f"«{with_check_digit('21317654321098')}», «{with_check_digit('67641234567')}»",
        f"«{grouped(with_check_digit('571234567890123'), ' ')}», visa «{UNKNOWN}»",
        f"«{VISA[:4]}-{VISA[4:8]} {VISA[8:12]}-{VISA[12:]}», order «{grouped(VISA, ' ')}»",
        f"«{grouped(with_check_digit('453219876543'), ' ', (4, 3, 3, 3))}»",
        f"«{float(VISA):.15e}»",
        f"'a\\n«{VISA}»'",
        f"«{grouped(VISA, '%20')}», https://example.com/pay/«{VISA}», Visa-«{VISA}»",
        f"paid: «{VISA}»-12/25",
        f"卡号«{VISA}»已过期",
    ],
    "iban": [
        *(f"«{grouped(GERMAN, mark)}»" for mark in ("", " ", "-", "\u202f")),
        f"pay to «{grouped(BRITISH, ' ').lower()}» by Friday",
        f"IBAN«{GERMAN}», IBAN:«{BRITISH}»",
        f"«{grouped(GERMAN, ' ', (2, 2, 8, 10))}»",
        f"«{grouped(iban('BE', '539007547035'), ' ')}» then more",
        f"«{grouped(GERMAN, '+')}» or «{grouped(BRITISH, '%20')}»",
        f"«{iban('AD', '00012030AB0359100100')}»",
        f"«{iban('MA', '011519000001205000534921')}»",
        f"«{iban('FR', '20041010050500013M02607')}»",
    ],
    "ssn": [
        *(f"«{SSN.replace('-', mark)}»" for mark in ("-", " ", ".", "\u2011")),
        f"SSN: «{SSN.replace('-', '')}», social security number is «{SSN.replace('-', '')}»",
        "ssn IN ('«219099998»', '«219099997»')",
        f"ssn-«{SSN}» and («{SSN}»).",
    ],
    "email": [
        "«ann@example.com»",
        "Ann <«Ann.O'Lee+news@mail.example.co.uk»>, '«b@example.org»'.",
        "mailto:«josé@exämple.de»?subject=hi",
        "https://example.com/?to=«ann%40example.com»&x=1",
        "«ann [at] example [dot] com»",
        "«ann@@example.com» «ann@example,com» «ann@example..com» «ann @gmail.com» «ann@gmailcom»",
    ],
    "phone": [
        *("«+14155550123»", "«+44 (0)20 7946 0958»", "«0049 30 901820»", "«(+33) 6 12 34 56 78»"),
        *("«(415) 555-0123»", "«415.555.0123 x12»", "«1-800-555-0123»", "«+1.4155550123»"),
        *("«020 7946 0958»", "«06.12.34.56.78»", "«030/901820-12»", "«07700900123»"),
        *("«(11) 91234-5678»", "«98765 43210»", "«138 0013 8000»", "«612 34 56 78»"),
        *("«21 234 5678»", "«6123 4567»", "«499 12 345»", "«(022) 12345»", "«0123456788»"),
        "call me on «4155550123», or Tel.: «9123 4567»",
        "at home («415-555-0123») or «+1 415 555 0124».",
        "«415-555-0123» «415-555-0124»",
    ],
    "ip": [
        *(
            "«203.0.113.7»",
            "from «10.0.0.5»:5432.",
            "«192.168.0.0»/16",
            "ip=«1.2.3.4»",
            "«8.8.8.8»",
        ),
        *("«2001:db8::1»", "[«fe80::1ff:fe23:4567:890a»]:80", "«2001:db8:0:1:2:3:4:5»: refused"),
        "::ffff:«203.0.113.7»",
        "db/«172.16.0.9»:9092",
    ],
}
ORDINARY = [
    *(str(int(VISA) + 1), f"0.{VISA}", f"{VISA}.25", f"-{VISA}", f"ab{VISA}cd", f"9{VISA}"),
    *(with_check_digit("170406720012345"), with_check_digit("35693803564380"), "4006381333931"),
    *(GERMAN[:-1] + "0", f"ORD-{SSN}", f"{SSN}-01", "000-12-3456", "219099998", "4155550123"),
    *("2024-01-02 03:04:05.123456+00:00", "01.02.2024 10:30", "01-02-24 1030", "01/02/2024"),
    *("+40.712776, -74.005974", "+1234.56", "1 234 567,89", "02134-1234", "978-0-306-40615-7"),
    *("1.2.3.4", "v10.2.3.4", "Chrome/120.0.0.0", "1.3.6.1.4.1", "300.1.2.3", "12:34:56"),
    *("00:1a:2b:3c:4d:5e", "a::b", "amount::decimal", "logo@2x.png", "react@18.2.0", "@ann"),
    *("abfss://lake@acct.dfs.core.windows.net/a", "git@github.com:acme/shop.git", "0000012345"),
    *("123-1234567-1234567", "INV-415-555-0123", "hotel 12345678", "recall 20240102"),
    *(f"order #{VISA}", f"/orders/{VISA}", f"9400 {grouped(VISA, ' ')} 90", UNKNOWN),
    *(f"https://example.com/p?story_fbid={VISA}", f'{{"orderId": {VISA}}}', f"blk_-{VISA}"),
    *(
        "businessName: 219099998",
        "social post 219099998",
        "2023 2024",
        "0306406152",
        "12 345 678",
        "01 02 2024",
    ),
]


@pytest.mark.parametrize(("kind", "case"), [(k, case) for k in CASES for case in CASES[k]])
def test_a_match_is_replaced_by_its_kind_only_when_that_is_asked_for(kind, case):
    text, expected = plain(case), (masked(case, f"<{kind}>"), {kind})
    assert Detectors(PERSONAL_KINDS).mask(text) == expected
    assert Detectors([kind]).mask(text, Syntax.SQL) == expected
    assert Detectors(()).mask(text) == (text, set())


@pytest.mark.parametrize("text", ORDINARY)
def test_a_value_that_only_resembles_personal_data_survives(text):
    assert Detectors(PERSONAL_KINDS).mask(text) == (text, set())


def test_cards_ibans_and_ssns_are_masked_by_default():
    text = f"{VISA} {GERMAN} {SSN} ann@example.com"
    assert Detectors().mask(text)[0] == "<card> <iban> <ssn> ann@example.com"


def test_a_card_is_found_as_a_number():
    numbers = [int(VISA), float(VISA), int(LONG)]
    others = [int(VISA) + 1, -int(VISA), int(AMEX) + 0.5, float("nan"), float("inf"), True]
    assert [number for number in numbers + others if Detectors().is_card(number)] == numbers
    assert Detectors().suspects(as_json(numbers + others[:3])).values == set(numbers)
    assert not Detectors(["email"]).is_card(int(VISA))


def test_a_columns_name_counts_as_the_word_before_each_value():
    assert Detectors().mask("219099998", announced="ssn") == ("<ssn>", {"ssn"})
    assert Detectors().mask("19099998", announced="ssn")[0] == "<ssn>"
    assert Detectors().mask("219-099-998", announced="ssn")[0] == "<ssn>"
    assert Detectors(["phone"]).mask("4155550123.0", announced="phone")[0] == "<phone>"
    assert Detectors().mask(UNKNOWN, announced="card")[0] == "<card>"
    assert Detectors().mask("n/a", announced="card") == ("n/a", set())
    assert Detectors().mask("4155550123", announced="phone")[0] == "4155550123"
    assert Detectors(["phone"]).mask("4155550123", announced="phone")[0] == "<phone>"


def test_a_caller_may_choose_what_stands_for_personal_data_but_not_for_a_credential():
    def shape(kind, match):
        return "aaa@aaa.aa" if kind == "email" else None

    found = Detectors(PERSONAL_KINDS).mask(f"ann@example.com {VISA} pwd=abc", replace=shape)
    assert found == ("aaa@aaa.aa <card> pwd=***", {"email", "card", "credential"})


def test_cc_inside_a_digest_is_no_label():
    digest = f"30a81cc{with_check_digit('82026950607104')}ad4346b7"
    assert Detectors().find(digest) == []
    assert Detectors().find(f"30a81cc{with_check_digit('4' + '1' * 14)}")
