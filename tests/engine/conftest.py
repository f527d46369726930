import pytest

from tests.support.stack import Stack


@pytest.fixture
def stack(tmp_path):
    return Stack(tmp_path)
