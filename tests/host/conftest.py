import pytest

from tests.support.hosts import NO_KAFKA, Host
from tests.support.pipeline import Pipeline
from tests.support.secure_kafka import secure_kafka


@pytest.fixture
def host(pipeline, monkeypatch):
    return Host(pipeline, monkeypatch)


@pytest.fixture
def bare_host(bare_pipeline, monkeypatch):
    return Host(bare_pipeline, monkeypatch)


@pytest.fixture
def lone_host(tmp_path, monkeypatch):
    """A host with no Kafka, for tests that need no Java."""
    with Pipeline("", tmp_path) as pipeline:
        yield Host(pipeline, monkeypatch).configure(**NO_KAFKA)


@pytest.fixture(scope="package")
def secure(java, tmp_path_factory):
    with secure_kafka(tmp_path_factory.mktemp("secure")) as cluster:
        yield cluster


@pytest.fixture
def secure_host(secure, tmp_path, monkeypatch):
    with Pipeline(secure.addresses["PLAINTEXT"], tmp_path) as pipeline:
        pipeline.create_topic(pipeline.topic)
        yield Host(pipeline, monkeypatch)
