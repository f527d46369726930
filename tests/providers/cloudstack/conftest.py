import pytest

from tests.support.cloudstack import running_cloudstack
from tests.support.small_providers import bench_for


@pytest.fixture
def cloud():
    with running_cloudstack() as running:
        yield running


@pytest.fixture
def faults(cloud):
    return cloud.faults


@pytest.fixture
def bench(tmp_path, cloud, monkeypatch):
    return bench_for("cloudstack/cloudstack", tmp_path / "stack", cloud.env, monkeypatch)
