import pytest

from convalesce_relay.state.relay_state import RelayState
from convalesce_relay.state.sender import SenderState
from tests.support.state import connect


@pytest.fixture
def follow(pipeline):
    """Starts the state of a relay, or of a replay, and returns once it has been read."""
    started = []

    def follow(relay=False, wait=True, **settings):
        state = (RelayState if relay else SenderState)(*connect(pipeline, **settings))
        started.append(state)
        state.wait() if wait else state.start()
        return state

    yield follow
    for state in started:
        state.close()
