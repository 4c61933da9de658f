"""Revisions as a pure function of the stored changes."""

from datetime import datetime, timedelta, timezone

from hypothesis import given
from hypothesis import strategies as st

from convalesce_relay.state.layer import Layer, lifted
from convalesce_relay.state.log import StateItem
from convalesce_relay.state.revisions import Change, Revision, Upgrade, revisions_of
from tests.support.state import HIDE_OTHER, HIDE_STATE, rule

NOON = datetime(2027, 1, 1, 12, tzinfo=timezone.utc)
UPGRADED = Upgrade(revision=0)

POLICIES = st.sampled_from([HIDE_STATE, HIDE_OTHER, HIDE_STATE + HIDE_OTHER, rule(column="*")])
LAYERS = st.builds(
    Layer,
    policy=st.none() | POLICIES,
    gx_send_samples=st.none() | st.booleans(),
    mask=st.sampled_from([("card",), ("card", "email"), ()]),
)
COMMANDS = st.lists(st.tuples(st.sampled_from(["run", "run", "apply", "accept", "clear"]), LAYERS))


def change(number, minute, command="apply", **given):
    time = NOON + timedelta(minutes=minute)
    return Change(number=number, command=command, time=time, author="a", given=Layer(**given))


def read(changes, upgrade=UPGRADED):
    items = [
        StateItem((0, offset), f"rules/{each.number}-{each.time}", each.to_bytes(), 0, offset)
        for offset, each in enumerate(changes)
    ]
    return revisions_of(items, upgrade)


@given(st.lists(st.integers(-9999, 9999), min_size=1, max_size=8), st.randoms())
def test_numbers_order_the_changes_whatever_the_clocks_and_the_topic_say(minutes, random):
    changes = [change(n, minute, policy=f"# {n}") for n, minute in enumerate(minutes, 1)]
    found = read(random.sample(changes, len(changes)))
    assert ([each.change for each in found[1:]], found[-1].gaps) == (changes, ())


def test_a_change_that_was_slow_to_arrive_renumbers_nothing():
    changes = [change(1, 0), change(2, 2), change(3, -60), change(2, 1), change(5, 3)]
    found = read(changes)[1:]
    assert [(each.number, each.change, each.gaps) for each in found] == [
        (number, each, ()) for number, each in enumerate(changes, 1)
    ]


@given(COMMANDS)
def test_a_relay_never_loosens_and_an_old_one_holds_rather_than_send_more(commands):
    revision = Revision().after("first", Revision().next_change("run", Layer(mask=("card",))))
    for number, (command, layer) in enumerate(commands):
        before, revision = (
            revision,
            revision.after(str(number), revision.next_change(command, layer)),
        )
        if command == "run":
            assert lifted(before.rules.layers, revision.rules.layers) in (
                [],
                # The first mask after `clear` takes the place of the default.
                lifted([Layer().with_default_mask()], [layer]) * (not before.rules.settings.mask),
            )
        assert not revision.is_looser_to_old_relays


def test_before_the_upgrade_a_relays_settings_replaced_the_last():
    changes = [
        change(1, 0, "run", policy=HIDE_STATE, gx_send_samples=False),
        change(2, 1, "run", policy=HIDE_OTHER),
        change(3, 2, "run", policy=HIDE_STATE, gx_send_samples=True),
    ]
    old, upgraded = (read(changes, upgrade)[-1] for upgrade in (None, Upgrade(revision=2)))
    assert (old.rules.policies, old.rules.settings.gx_send_samples) == ((HIDE_STATE,), True)
    assert upgraded.rules.policies == (HIDE_OTHER, HIDE_STATE)
    assert upgraded.rules.settings.gx_send_samples is False
    assert (old.is_looser_to_old_relays, upgraded.is_looser_to_old_relays) == (False, True)
