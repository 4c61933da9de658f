"""What could newly cross when one set of policies takes the place of another."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from convalesce_rules import Policy, Rule, Rules, parse_policy
from convalesce_rules.policy.comparison import newly_crossing
from tests.rules.documents import failing, judged


def policy(*rules, default="send"):
    tables = "".join(
        "[[rule]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in rule.items())
        for rule in ({"values": "count", **rule} for rule in rules)
    )
    return parse_policy(f'default = "{default}"\n{tables}')


EMAIL, SEND_STATE = {"column": "email"}, {"column": "state", "values": "send"}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (policy(EMAIL), policy({"column": "phone"}, {"column": "EMAIL"})),
        (policy(EMAIL), policy({"column": "*mail*"})),
        (policy({"column": "email_*"}), policy({"column": "e*"})),
        (policy({**EMAIL, "asset": "users", "values": "shape"}), policy(EMAIL)),
        (policy(EMAIL), policy(default="count")),
        (policy({"content": ["ip", "phone"]}), policy({"content": "ip"}, {"content": "phone"})),
        (policy(SEND_STATE, default="count"), policy(default="count")),
        (
            policy(SEND_STATE, default="shape"),
            policy({**SEND_STATE, "asset": "a"}, default="count"),
        ),
        (policy(SEND_STATE), policy()),
    ],
)
def test_tightening_and_rewording_lift_nothing(before, after):
    assert newly_crossing([before], [after]) == []


@pytest.mark.parametrize(
    ("before", "after", "named"),
    [
        (policy(EMAIL), policy({"column": "emial"}), "column=email values=count"),
        (policy(EMAIL), policy({**EMAIL, "values": "shape"}), "column=email"),
        (policy(EMAIL), policy({**EMAIL, "asset": "users"}), "column=email"),
        (policy({"column": "e*"}), policy({"column": "e?"}), "column=e*"),
        (policy(EMAIL), policy({"content": "email"}), "column=email"),
        (policy(EMAIL), policy(SEND_STATE, default="count"), "column=email"),
        (policy({"content": ["ip", "phone"]}), policy({"content": "ip"}), "content=phone"),
        (policy(default="count"), policy(EMAIL), "default=count is lifted"),
        (policy(default="count"), policy(SEND_STATE, default="count"), "column=state values=send"),
    ],
)
def test_each_lifted_restriction_is_named(before, after, named):
    [line] = newly_crossing([before], [after])
    assert named in line


LEVELS = st.sampled_from(["send", "shape", "count"])
FIELDS = {
    "values": LEVELS,
    "asset": st.sampled_from([None, "users", "u*", "orders"]),
    "column": st.sampled_from([None, "*", "email", "e*", "e????", "*mail", "user", "user.email"]),
    "content": st.sampled_from([(), (), ("email",)]),
}
VALUE, SHAPE = "Zq@example.com", "Aa@aaaaaaa.aaa"


def shown(policies):
    """How much of a value crosses in each of some places: 2 for itself, and 1 for its shape."""
    rules = Rules(policies=policies)
    texts = (
        json.dumps(judged(rules, failing(column, [cell]), asset=asset))
        for asset in ("users", "orders")
        for column, cell in [("email", VALUE), ("extra", VALUE), ("user", {"email": VALUE})]
    )
    return [2 if VALUE in text else int(SHAPE in text) for text in texts]


@st.composite
def edits(draw):
    """Gives a policy, and the same with one field of one rule, and perhaps its default, changed."""
    rules = draw(st.lists(st.fixed_dictionaries(FIELDS), min_size=1, max_size=3))
    name, default = draw(st.sampled_from(list(FIELDS))), draw(LEVELS)
    edited = [{**rules[0], name: draw(FIELDS[name])}, *rules[1:]]
    return [
        [Policy([Rule(**r) for r in each if not (r["content"] and r["values"] == "send")], level)]
        for each, level in [(rules, default), (edited, draw(st.just(default) | LEVELS))]
    ]


@settings(max_examples=150)
@given(edits())
def test_if_nothing_is_named_then_the_rules_let_nothing_more_cross(edit):
    before, after = edit
    assert newly_crossing(before, [*after, *before]) == []
    # A column that is shaped shows the shape of what a content rule would have masked in it.
    least = int(any(rule.content for rule in before[0].rules))
    if not newly_crossing(before, after):
        assert all(new <= max(old, least) for old, new in zip(shown(before), shown(after)))
