import pytest

from tests.gx.delivery import Delivery
from tests.gx.project import Project
from tests.support.pipeline import Pipeline


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture(scope="session")
def relayed(kafka, tmp_path_factory):
    """One topic with a running relay, shared because both are slow to start."""
    with Pipeline(kafka, tmp_path_factory.mktemp("relayed")) as pipeline:
        pipeline.create_topics().start("run")
        yield pipeline


@pytest.fixture
def delivery(relayed, monkeypatch):
    return Delivery(relayed, monkeypatch)
