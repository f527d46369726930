"""The fake's objects, and the work that IONOS has accepted but not yet done."""

import copy
import itertools
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime

from tests.support.ionos.kinds import CLOUD, Kind


class Refusal(Exception):
    def __init__(self, status, message):
        self.status, self.message = status, message


def now():
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"


@dataclass
class Thing:
    path: str
    kind: Kind
    properties: dict
    created: str = field(default_factory=now)
    # Takes the place of the state that its work gives it.
    state: str | None = None
    # Paths of a server's volumes, or of a group's users.
    members: list = field(default_factory=list)

    @property
    def id(self):
        return self.path.rpartition("/")[2]


@dataclass
class Work:
    id: str
    thing: Thing
    # The thing's state meanwhile.
    state: str
    effect: Callable
    # How many more looks at it find it unfinished.
    looks: int
    # Its entry in the log of requests, if it has one.
    logged: dict | None
    failure: str | None
    status: str = "QUEUED"
    created: str = field(default_factory=now)


class Store:
    """Work advances when it is looked at, and not by the clock, so tests neither wait nor race."""

    def __init__(self):
        self.things = {}
        self.work = {}
        self._open = []
        self._numbers = itertools.count(1)
        # How many looks find new work unfinished.
        self.slowness = 1
        # Messages with which the next pieces of work fail.
        self.failures = []

    def number(self):
        return next(self._numbers)

    def at(self, path):
        if path not in self.things:
            raise Refusal(404, "Resource does not exist")
        return self.things[path]

    def within(self, collection):
        return [thing for path, thing in self.things.items() if path.rpartition("/")[0] == collection]

    def of_type(self, name):
        return [thing for thing in self.things.values() if thing.kind.type == name]

    def add(self, collection, kind, properties, name=None):
        siblings = self.within(collection)
        if kind.unique and any(it.properties[kind.unique] == properties[kind.unique] for it in siblings):
            raise Refusal(422, f"The {kind.unique} is already in use")
        if kind.type == "lan":
            name = min(set(range(1, len(siblings) + 2)) - {int(it.id) for it in siblings})
        path = f"{collection}/{name or uuid.uuid4()}"
        self.things[path] = Thing(path, kind, self.adjusted(kind, kind.defaults | properties))
        return self.things[path]

    def adjusted(self, kind, properties):
        properties = copy.deepcopy(properties)
        try:
            kind.adjust(self, properties)
        except ValueError as problem:
            raise Refusal(422, str(problem)) from None
        return properties

    def remove(self, thing):
        gone = [path for path in self.things if f"{path}/".startswith(f"{thing.path}/")]
        gone += [it for it in thing.members if self.things[it].properties.get("type") == "DAS"]
        for path in gone:
            del self.things[path]
        for other in self.things.values():
            for path in set(gone) & set(other.members):
                self.unlink(other, path)

    def unlink(self, holder, path):
        if path in holder.members:
            holder.members.remove(path)
        if path.endswith(f"/{(holder.properties.get('bootVolume') or {}).get('id')}"):
            holder.properties["bootVolume"] = None

    def begin(self, thing, state, effect, logged):
        failure = self.failures.pop(0) if self.failures else None
        work = Work(str(uuid.uuid4()), thing, state, effect, self.slowness, logged, failure)
        self.work[work.id] = work
        self._open.append(work)
        return work

    def open_work(self, thing):
        return [work for work in self._open if work.thing is thing]

    def look(self, thing):
        for work in self.open_work(thing)[:1]:
            work.looks -= 1
            work.status = "RUNNING"
            if work.looks < 0:
                self._finish(work)

    def finish_all(self):
        while self._open:
            self._finish(self._open[0])

    def _finish(self, work):
        self._open.remove(work)
        work.status = "FAILED" if work.failure else "DONE"
        if not work.failure:
            work.effect()
        elif not work.logged:
            cluster = work.thing.path.startswith((CLOUD, "/dataplatform"))
            work.thing.state = f"FAILED_{work.state}" if cluster and work.state != "DEPLOYING" else "FAILED"

    def state(self, thing):
        return thing.state or next((work.state for work in self.open_work(thing)), thing.kind.ready)
