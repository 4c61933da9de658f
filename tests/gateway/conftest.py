import pytest

from tests.support.gateway import Gateway
from tests.support.pipeline import Pipeline


@pytest.fixture(scope="module")
def shared_pipeline(kafka, tmp_path_factory):
    with Pipeline(kafka, tmp_path_factory.mktemp("gateway")) as pipeline:
        yield pipeline.create_topics()


@pytest.fixture(scope="module")
def gateway(shared_pipeline):
    """One gateway with default settings for a whole module."""
    return Gateway(shared_pipeline).wait_until_ready()
