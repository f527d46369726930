import pytest

from tests.support.forges import hosting
from tests.support.runner import Runner

# Gitea takes seconds for each pull request. These run on it by default, and all the others under --full.
ALWAYS_ON_GITEA = {
    "test_one_comment_follows_the_pull_request",
    "test_a_fork_is_told_that_it_is_not_planned",
    "test_a_merge_applies_what_was_reviewed",
    "test_an_approval_counts_only_from_a_writer_after_the_plan",
    "test_an_issue_follows_the_drift",
}


def pytest_generate_tests(metafunc):
    if "runner" in metafunc.fixturenames:
        marks = () if metafunc.function.__name__ in ALWAYS_ON_GITEA else pytest.mark.full
        metafunc.parametrize("runner", ["github", pytest.param("gitea", marks=marks)], indirect=True)


@pytest.fixture
def runner(request, ministack, monkeypatch):
    ministack.activate(monkeypatch)
    with hosting(request, request.param) as host:
        yield Runner(host, ministack)
