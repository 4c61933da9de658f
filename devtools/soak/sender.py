"""A sender behind gateways: posts numbered results until each gets a 202, and notes those ids."""

import http.client
import os
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from tests.support.events import make_document, make_event
from tests.support.gateway import GatewayClient, make_observation

# Enough that a gateway which is killed has requests under way.
_THREADS = 8
_GIVE_UP_SECONDS = 600


def post_until_accepted(gateways, number):
    """Posts as the published plugin or as our action, in turn, and gives the result's id."""
    document = make_document([f"value-{number}"])
    if number % 2:
        post, result = GatewayClient.post_observations, make_observation(document["payload"])
    else:
        post, result = GatewayClient.post_events, make_event(document, checkpoint=f"c{number % 24}")
    end = time.monotonic() + _GIVE_UP_SECONDS
    while time.monotonic() < end:
        with suppress(OSError, http.client.HTTPException):
            answer = post(random.choice(gateways), result)
            if answer.status == 202:
                return result["observation_id"]
            # A body is late when this process was frozen in the middle of it.
            assert answer.status in (408, 503), answer
        time.sleep(0.2)
    raise AssertionError(f"no gateway took a result for {_GIVE_UP_SECONDS} s")


def main(count, seconds, report, *ports):
    os.nice(5)
    gateways = [GatewayClient(int(port)) for port in ports]
    started = time.monotonic()

    def send(number):
        time.sleep(max(0, started + number * float(seconds) / int(count) - time.monotonic()))
        return post_until_accepted(gateways, number)

    with Path(report).open("w") as lines, ThreadPoolExecutor(_THREADS) as pool:
        for observation_id in pool.map(send, range(int(count))):
            print(observation_id, "accepted", file=lines)


if __name__ == "__main__":
    main(*sys.argv[1:])
