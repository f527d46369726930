"""Big matrices run as a seeded sample by default, and whole under `pytest --full`."""

import os
import random

FULL = "PYTEST_FULL"


def is_full():
    return FULL in os.environ


def sample(cases, count, seed=0):
    """Return `count` of `cases`, in their order and the same on every run; all of them under --full."""
    cases = list(cases)
    if is_full() or len(cases) <= count:
        return cases
    return [cases[index] for index in sorted(random.Random(seed).sample(range(len(cases)), count))]
