import pytest

from tests.support.pages import Site


@pytest.fixture
def site(ministack, monkeypatch):
    return Site(ministack, monkeypatch)
