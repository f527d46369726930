"""Many pull requests at once, with the template's default Concurrency and a new account's Lambda quota.

`python -m benchmarks.crowd 10` takes fewer pull requests.
"""

import sys
from collections.abc import Callable, Iterator

from benchmarks.deployed import HEADINGS, Deployed, deployed, parameter
from benchmarks.tables import print_table
from mergeform_functions.reports.comments import PLAN_CONTEXT

_PULLS = 50
_STACKS = 17
_QUOTA = 10
_MAX_SWEEPS = 3


def run(runs: int, pulls: int = _PULLS) -> None:
    """One long pass, whatever `runs` is."""
    with deployed({}, _QUOTA) as site:
        title = f"{pulls} pull requests over {_STACKS} stacks, at a quota of {_QUOTA} functions"
        print_table(title, (*HEADINGS, "Sweeps"), _rows(site, pulls))


def _rows(site: Deployed, size: int) -> Iterator[list[object]]:
    repository = site.repository
    repository.push("main", {f"s{at}/main.tf": "terraform {}\n" for at in range(_STACKS)})
    site.settle()
    branches = [f"change{at}" for at in range(size)]
    for at, name in enumerate(branches):
        repository.push(name, {f"s{at % _STACKS}/{name}.tf": parameter(name, name, "set")})
    site.settle()

    def are_planned() -> bool:
        return all(site.statuses(name).get(PLAN_CONTEXT) == "success" for name in branches)

    with site.measured("Open them all, during a drift check") as row:
        site.stack.fire_schedule("drift")
        numbers = [repository.open_pull(name, name) for name in branches]
        sweeps = _sweeps_until(site, are_planned)
    yield [*row, sweeps]

    def are_applied() -> bool:
        bodies = (comment["body"] for number in numbers for comment in repository.comments(number))
        return [body.splitlines()[1] for body in bodies] == ["### Applied: 1 added"] * size

    with site.measured("Merge them all") as row:
        for number in numbers:
            repository.merge(number)
        sweeps = _sweeps_until(site, are_applied)
    site.expect("parameters", site.parameters(), dict.fromkeys(branches, ("set", 1)))
    yield [*row, sweeps]


def _sweeps_until(site: Deployed, is_done: Callable[[], bool]) -> int:
    """At the quota Lambda refuses webhooks too, and the sweep finds what they would have announced."""
    for sweeps in range(_MAX_SWEEPS + 1):
        site.settle()
        if is_done():
            return sweeps
        site.stack.fire_schedule("sweep")
    raise site.stack.failure(f"Not done after {_MAX_SWEEPS} sweeps.")


if __name__ == "__main__":
    run(1, int(sys.argv[1]))
