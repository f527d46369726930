import pytest

from tests.support.runner_plugins import plugin_registry


@pytest.fixture
def registry(tmp_path, monkeypatch):
    with plugin_registry(tmp_path) as found:
        monkeypatch.setenv("SSL_CERT_FILE", str(found.certificate))
        yield found
