"""The rules on text and values that are slow to read. Host and relay run the same code."""

import random
import time
import uuid

from convalesce_rules import Rules
from convalesce_rules.detectors import Detectors
from convalesce_rules.text.spans import PERSONAL_KINDS, Syntax
from tests.rules.documents import checkpoint, errored, failing, suite

URL = " postgresql://ann:made-up@db/shop password=made-up "
# Each is repeated, so that it opens what it never closes, or shows a cue again and again.
HOSTILE = [
    *("key:", "key:'", "password", "password ", "a://", "a://a:", "a://a:@", "@a.", "\\", "'"),
    *("password={", "password=('", "%3D", "%253D", "bearer ", "basic ", "eyj", "eyjaaaaaaaaa."),
    *("-----begin private key-----", "identified by ", "encrypt(", "/*", "$a$", "`", " ", "a:b@"),
    *("curl ", "curl -u a", "password is '", "<password>", "--password ", "set a.b.c", "=", "a="),
    *("token='a\n", "identified ", "1111 ", "+1", "1.", "a:", "de89 ", "a@b.", "ghp_", "hmac("),
    *("insert into a(pwd)values(", "pwd='a' '", "'a' as pwd ", "the value '", "a/b@c:1", "mysql "),
    *("token=a/", "://a:b://", "[SQL: ", "[SQL: ?]\n[parameters: ", "pwd in (", "pwd/**/"),
    *('pwd<>"', "'a'=", "--\n", "ssn ", "a_b", "s.", "Q~", "host=a token=b ", "card 4111 ", "x"),
    *("[", '{"a":', '[["a","b"],', "<a>", "<a></a>", '<a b="c" ', "a,b\n", "a[b]=c&", "&amp;"),
    *("%41", "a+b", "\\u0041", "- a:\n", '{"name":"password","value":"x"},'),
    *(',""a', ',"a""', "(''a", ",'\n", "\x1b[1", ":\xa0", "<tr><td>a</td></tr>", "{a -> ", "pwd  "),
    *("(a)=(", "(pwd)values(((", "pwd\n  "),
    *("key=a ", "token: a a a", "password_a", "> pwd\n", "0:00 a\n", "=3D=\n", "'\\''", "a\u200b"),
    *("net use ", "htpasswd -b -a ", "wifi:p:", "zip -a", "4,111,", "0L/QsNGA", "#012"),
    *(
        "a  pwd\n",
        "a b ",
        "*** a ",
        "a  b\n\n",
        '["a"]=>string(1) "',
        "cHdkPWEgcHdkPWEg",
        "cHdkPWEgcHdkPWEg ",
    ),
]


def cpu_seconds(work, *arguments):
    started = time.process_time()
    work(*arguments)
    return time.process_time() - started


def long_errors(bench):
    """The smaller size is about the most that is read whole."""
    for size in (750_000, 2_000_000):
        costs = {}
        for unit in [*HOSTILE, '  File "run.py", line 7, in <module>\n']:
            document = checkpoint(suite(errored(URL + unit * (size // len(unit)) + URL)))
            costs[unit] = cpu_seconds(Rules().apply, document)
        worst = max(costs, key=costs.get)
        bench.report(
            f"Rules, {size:,} characters of exception text, slowest of {len(costs)} kinds",
            f"{costs[worst]:.2f} s ({worst!r})",
            "under 0.3 s",
            costs[worst] < 0.3,
        )


def linear_time(bench, sizes=(5_000, 40_000)):
    def cost(unit, size):
        text = "password'@:%3d -p " + unit * (size // len(unit))
        return sum(cpu_seconds(Detectors(PERSONAL_KINDS).mask, text, one) for one in Syntax)

    growth = {}
    for unit in HOSTILE:
        cost(unit, 1_000)  # Compiles the patterns.
        small, large = (cost(unit, size) / size for size in sizes)
        growth[unit] = large / small
    worst = max(growth, key=growth.get)
    bench.report(
        f"Masking, time for a character at 8 times the length, worst of {len(growth)} kinds",
        f"{growth[worst]:.1f}x ({worst!r})",
        "under 3x",
        growth[worst] < 3,
    )


def failing_values(bench, count=30_000):
    chance = random.Random(1)
    kinds = {
        "UUIDs": lambda: str(uuid.UUID(int=chance.getrandbits(128))),
        "epoch times": lambda: chance.randrange(16 * 10**11, 18 * 10**11),
        "16-digit ids": lambda: str(chance.randrange(10**15, 10**16)),
    }
    for name, make in kinds.items():
        document = checkpoint(suite(failing("id", [make() for _ in range(count)])))
        seconds = cpu_seconds(Rules().apply, document)
        bench.report(f"Rules, {count:,} failing {name}", f"{seconds * 1000:.0f} ms")
