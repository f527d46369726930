import pytest

from tests.support.dnsimple import running_dnsimple
from tests.support.small_providers import bench_for


@pytest.fixture
def service():
    with running_dnsimple() as running:
        yield running


@pytest.fixture
def faults(service):
    return service.faults


@pytest.fixture
def bench(tmp_path, service, monkeypatch):
    return bench_for("dnsimple/dnsimple", tmp_path / "stack", service.env, monkeypatch)
