import pytest

from devtools.soak.run import soak


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_nothing_is_lost_while_everything_fails(java):
    accounts = soak(seed=1, brokers=1, hosts=4, relays=2, gateways=2, events=4_000, seconds=30)
    assert accounts.statuses["published"] + accounts.statuses["spooled"] == 4_000
    assert accounts.statuses["spooled"]
    assert accounts.statuses["accepted"] == 800
    assert (accounts.passed, accounts.out_of_order) == (True, 0), accounts
