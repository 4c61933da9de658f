"""Generates the corpus on which masking is measured. Run it to print the figures.

Do not tune the detectors on it: develop against the cases in the other files of this folder.
Personal values come from Faker, so that their spellings are not ours.
"""

import base64
import datetime
import json
import random
import re
import string
import sys
import uuid
from collections import defaultdict

from faker import Faker

from convalesce_rules.detectors import Detectors
from convalesce_rules.text.spans import PERSONAL_KINDS

SEED = 730_219
EACH = 1_000
LOCALES = [
    *("en_US", "en_GB", "en_CA", "en_AU", "en_IN", "de_DE", "fr_FR", "es_ES", "it_IT", "nl_NL"),
    *("pl_PL", "sv_SE", "pt_BR", "ja_JP"),
]

# In a shape, <a40> is 40 characters of the alphabet `a`.
_ALPHABETS = {
    "a": string.ascii_letters + string.digits,
    "u": string.ascii_letters + string.digits + "-_",
    "b": string.ascii_letters + string.digits + "+/",
    "l": string.ascii_lowercase + string.digits,
    "c": string.ascii_uppercase + "234567",
    "h": "0123456789abcdef",
    "d": string.digits,
}
_UUID = "<h8>-<h4>-<h4>-<h4>-<h12>"
TOKENS = f"""
    AKIA<c16> ASIA<c16> IQoJb3JpZ2lu<b400>= LTAI<a20> AKID<a32> <b76>+ASt<b5>A== <a3>8Q~<u34>
    AIzaSy<u33> GOCSPX-<u28> ya29.a0<u160> 1//0<u99> cfut_<a40><h8> dop_v1_<h64> HRKU-AA<u58>
    fo1_<u43> nfp_<a36> rnd_<a28> tskey-auth-k<a11>CNTRL-<a33> sha256~<u43> pul-<h40>
    <a14>.atlasv1.<a67> dapi<h32> dapi<h32>-2 dose<h32> dbtc_<u50> dbtu_<u50> cflt<b60> AVNS_<u19>
    pscale_pw_<a43> sbp_<h40> sb_secret_<u31> napi_<l64> mdb_sa_sk_<u40> AstraCS:<a24>:<h64>
    pcsk_<a6>_<a63> pnu_<a36> hxtp_<h96> pat<a14>.<h64> phx_<a47> apify_api_<a36> ghp_<a36>
    gho_<a36> ghs_<a36> github_pat_11<c20>_<a59> glpat-<u20> glrt-<u20> ATATT3xFfGF0<u171>=<h8>
    ATBB<a32> CCIPAT_<a22>_<h40> bkua_<h40> squ_<h40> npm_<a36> pypi-AgEIcHlwaS5vcmc<u150>
    rubygems_<h48> cio<a32> oy2<l43> dckr_pat_<u27> AKCp<a69> PMAK-<h24>-<h34>
    sk-<a20>T3BlbkFJ<a20> sk-proj-<u74>T3BlbkFJ<u74> sk-ant-api03-<u93>AA sk-or-v1-<h64> hf_<a34>
    r8_<a37> gsk_<a52> xai-<a80> pplx-<a48> nvapi-<u64> lsv2_pt_<h32>_<h10> tvly-<a32>
    xoxb-<d13>-<d13>-<a24> xoxp-<d12>-<d12>-<d13>-<h32> xapp-1-A<c10>-<d13>-<h64> <d10>:AA<u33>
    https://hooks.slack.com/services/T<c10>/B<c10>/<a24> MT<a24>.G<u5>.<u38> SK<h32> SG.<u22>.<u43>
    https://discord.com/api/webhooks/<d19>/<u68> key-<h32> <h32>-us<d2> xkeysib-<h64>-<a16>
    re_<a8>_<a24> pat-na1-{_UUID} 00D<a12>!AQ<u94> ntn_<d11><a35> secret_<a43> lin_api_<a40>
    figd_<u40> sl.<u136> CFPAT-<u43> EAA<a180> sk_live_<a99> rk_test_<a24> whsec_<a32> sq0atp-<u22>
    access-production-{_UUID} shpat_<h32> rzp_live_<a14> glsa_<a32>_<h8> glc_eyJ<b120>=
    NRAK-<c27> sntryu_<h64> dt0c01.<c24>.<c64> hvs.<u95> ops_eyJ<a250> dp.st.prd.<a43>
    4b1d<a38> <b22>==:<a32> omni_osk_<a56> pylf_v1_us_<a44> s.<a24> API-<c26> rdme_<l70>
    AGE-SECRET-KEY-1<c58> eyJhbGciOiJIUzI1NiJ9.eyJ<u90>.<u43> $2b$12$<a53>
""".split()
# These follow the usual convention, and no issuer has them.
UNLISTED_TOKENS = ["acme_<a40>", "zq_v2_<a32>", "initech_pat_<h40>", "hooli_live_<a48>"]
# These have no marker of their own, so they are given as a program would name them.
UNMARKED_TOKENS = {
    "aws_secret_access_key": "<b40>",
    "DD_API_KEY": "<h32>",
    "Ocp-Apim-Subscription-Key": "<h32>",
    "fivetranApiSecret": "<a32>",
    "OKTA_TOKEN": "00<u40>",
    "routing_key": "<h32>",
    "cohere.api.key": "<a40>",
    "AIRFLOW__CORE__FERNET_KEY": "<u43>=",
}
_NAMED = ["{}={}", "{}: {}", '"{}": "{}"', "export {}='{}'"]
SENTENCES = [
    "Customer wrote back with {} and asked for a refund",
    "see ticket 4821 ({}), opened 3 days ago",
    "Updated to {}.",
    "{}, as given on the form",
    'row rejected: "{}" is not allowed here',
    "1042|{}|pending",
    "Bitte {} verwenden, danke!",
    "notes:\n\t{}\nend",
]
DATES = [
    *("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%m-%d-%Y", "%Y%m%d", "%b %d, %Y", "%c"),
    *("%Y-%m-%dT%H:%M:%S.%f+02:00", "%Y-%m-%d %H:%M:%S -0500", "%d-%b-%y %I.%M.%S %p", "%G-W%V-%u"),
    *("%Y%m%d%H%M%S", "%Y%m%dT%H%M%SZ", "%d-%m-%Y %H:%M", "%Y/%m/%d %H%M", "%Y年%m月%d日"),
]


class Corpus:
    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.fakers = {locale: Faker(locale) for locale in LOCALES}
        for offset, faker in enumerate(self.fakers.values()):
            faker.seed_instance(seed + offset)
        self.english = self.fakers["en_US"]

    def fill(self, shape):
        draw = self.chance.choices
        return re.sub(r"<(\w)(\d+)>", lambda m: "".join(draw(_ALPHABETS[m[1]], k=int(m[2]))), shape)

    def one_of(self, *shapes):
        return self.fill(self.chance.choice(shapes))

    def faker(self, locales=LOCALES):
        return self.fakers[self.chance.choice(locales)]

    def in_sentence(self, value):
        return self.chance.choice(SENTENCES).format(value)

    def tokens(self):
        """Yields a shape, a secret, and the text that holds it."""
        for _ in range(10):
            for shape in TOKENS + UNLISTED_TOKENS:
                token = self.fill(shape)
                yield shape, token, token
            for name, shape in UNMARKED_TOKENS.items():
                token = self.fill(shape)
                yield name, token, self.chance.choice(_NAMED).format(name, token)

    def card(self):
        number = self.english.credit_card_number()
        mark = self.chance.choice(["", "", " ", "-"])
        if len(number) in (14, 15):
            return mark.join((number[:4], number[4:10], number[10:]))
        return mark.join(re.findall(".{1,4}", number))

    def iban(self):
        number = self.faker(["en_GB", "de_DE", "fr_FR", "es_ES", "it_IT", "nl_NL", "pl_PL"]).iban()
        return self.chance.choice(["", " "]).join(re.findall(".{1,4}", number))

    def personal(self):
        return {
            "card": self.card,
            "iban": self.iban,
            "ssn": self.english.ssn,
            "email": lambda: self.faker().email(safe=False),
            "phone": lambda: self.faker().phone_number(),
            "ip": lambda: self.chance.choice([self.english.ipv4] * 3 + [self.english.ipv6])(),
        }

    def moment(self):
        seconds = self.chance.uniform(0.9e9, 1.9e9)
        return datetime.datetime.fromtimestamp(seconds, datetime.timezone.utc)

    def ordinary(self):
        chance, english, between = self.chance, self.english, self.chance.randrange
        return {
            "UUIDs": lambda: str(uuid.UUID(int=chance.getrandbits(128), version=4)),
            "digests": lambda: self.one_of("<h32>", "<h40>", "<h64>", "sha256:<h64>", "<h7>"),
            "base 64 ids": lambda: base64.b64encode(chance.randbytes(between(9, 49))).decode(),
            "other ids": lambda: self.one_of("01<c24>", "<u21>", "cus_<a14>", "i-<h17>", "<h24>"),
            "numeric ids, 4 to 19 digits": lambda: str(
                between(10 ** (n := between(3, 19)), 10 ** (n + 1))
            ),
            "16-digit ids": lambda: str(between(10**15, 10**16)),
            "snowflake ids": lambda: str(between(10**11, 45 * 10**10) << 22 | between(2**22)),
            "epoch times": lambda: str(int(self.moment().timestamp() * 1000 ** between(4))),
            "dates": lambda: self.moment().strftime(chance.choice(DATES)),
            "prices": lambda: self.faker(["en_US", "de_DE", "fr_FR", "pl_PL", "pt_BR"]).pricetag(),
            "floats": lambda: repr(chance.gauss(0, 1) * 10 ** between(-6, 12)),
            "coordinates": lambda: f"{english.latitude()}, {english.longitude()}",
            "order numbers": lambda: self.one_of(
                *("ORD-2024-<d6>", "1<d2>-<d7>-<d7>", "#<d5>", "SO<d8>", "INV/<d4>/<d5>"),
                *("<d4>-<d4>-<d2>", "1Z<c6><d10>", "<c2>-<d3>-<d4>"),
            ),
            "barcodes": lambda: chance.choice([english.ean13, english.ean8, english.isbn13])(),
            "tracking numbers": lambda: self.one_of(
                *("<d12>", "<d4> <d4> <d4>", "9400 <d4> <d4> <d4> <d4> <d2>", "RR<d9>GB", "JD<d18>")
            ),
            "IMEIs": lambda: self.one_of("35<d13>", "86<d13>", "35-<d6>-<d6>-<d1>"),
            "versions": lambda: ".".join(
                str(between(top)) for top in (16, 25, 60, 2000)[: between(2, 5)]
            ),
            "user agents": english.user_agent,
            "paths": lambda: english.file_path(depth=3) + self.one_of("", "/dt=<d8>/part-<d5>"),
            "links": lambda: english.uri() + self.one_of("", "?id=<d9>&page=2", "?gclid=<u40>"),
            "postal addresses": lambda: self.faker().address(),
            "free text": lambda: self.faker().text(120),
            "JSON": lambda: json.dumps({"key": english.word(), "n": between(10**9), "ok": True}),
        }


def is_hidden(secret, text):
    """No eight characters of a long secret's end may be left, nor half of a short one."""
    size = min(8, len(secret) // 2 + 1)
    end = secret[-20:]
    return not any(end[at : at + size] in text for at in range(len(end) - size + 1))


def measure(seed=SEED):
    """Gives, for each measure and each class of value, whether each value was hidden or changed."""
    corpus, default, every = Corpus(seed), Detectors(), Detectors(PERSONAL_KINDS)
    found = defaultdict(lambda: defaultdict(list))
    for shape, token, text in corpus.tokens():
        for written in (text, corpus.in_sentence(text)):
            found["tokens hidden"][shape].append(is_hidden(token, default.mask(written)[0]))
    for kind, make in corpus.personal().items():
        for _ in range(EACH):
            value = make()
            for place, text in (("cells", value), ("sentences", corpus.in_sentence(value))):
                found[f"personal {place} hidden"][kind].append(
                    is_hidden(value, every.mask(text)[0])
                )
    for kind, make in corpus.ordinary().items():
        for index in range(EACH):
            text = corpus.in_sentence(make()) if index % 2 else make()
            found["ordinary changed by default"][kind].append(bool(default.mask(text)[1]))
            found["ordinary changed with all"][kind].append(bool(every.mask(text)[1]))
    return found


def share(*groups):
    return sum(map(sum, groups)) / sum(map(len, groups))


if __name__ == "__main__":
    for name, classes in measure(*map(int, sys.argv[1:])).items():
        print(f"{name}: {share(*classes.values()):.2%} of {sum(map(len, classes.values())):,}")
        for kind, outcomes in classes.items():
            if share(outcomes) != ("hidden" in name):
                print(f"  {kind}: {share(outcomes):.1%}")
