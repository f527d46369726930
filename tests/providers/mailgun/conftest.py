import pytest

from tests.support.mailgun import running_mailgun
from tests.support.small_providers import bench_for


@pytest.fixture
def service():
    with running_mailgun() as running:
        yield running


@pytest.fixture
def faults(service):
    return service.faults


@pytest.fixture
def bench(tmp_path, service, monkeypatch):
    return bench_for("wgebis/mailgun", tmp_path / "stack", service.env, monkeypatch)
