import os
import signal

import pytest
from hypothesis import settings

from convalesce_events.kafka.versions import client_is_at_least
from devtools.jars import java_available
from devtools.kafka import Cluster
from tests.support.pipeline import Pipeline

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Set before GX is imported: nothing here may talk to anything but loopback.
for name in [name for name in os.environ if "CONVALESCE_" in name]:
    del os.environ[name]
os.environ.update(
    GX_ANALYTICS_ENABLED="false", GE_USAGE_STATS="false", CONVALESCE_ENDPOINT="http://127.0.0.1:9"
)

# A shell ignores Ctrl-C for a background job, and the tests' processes would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_runtest_setup(item):
    for mark in item.iter_markers("needs_client"):
        if not client_is_at_least(*mark.args):
            pytest.skip(f"needs confluent-kafka {mark.args[0]}")


@pytest.fixture(scope="session")
def java():
    if not java_available():
        pytest.skip("real Kafka needs Java 17 and Maven")


@pytest.fixture(scope="session")
def kafka(request):
    """Bootstrap servers of a broker that tests share: TEST_KAFKA's, or one started here."""
    if "TEST_KAFKA" in os.environ:
        yield os.environ["TEST_KAFKA"]
        return
    request.getfixturevalue("java")
    with Cluster() as cluster:
        yield cluster.bootstrap


@pytest.fixture
def bare_pipeline(kafka, tmp_path):
    """A pipeline whose topics do not exist yet."""
    with Pipeline(kafka, tmp_path) as pipeline:
        yield pipeline


@pytest.fixture
def pipeline(bare_pipeline):
    return bare_pipeline.create_topics()
