"""What all IONOS types share. A type names its collection and fields, and the rest follows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from fractions import Fraction
from string import Formatter
from typing import TYPE_CHECKING, ClassVar

from engine.diagnostics import DiagnosticError, error
from engine.values.types import BOOL, STRING
from engine.values.value import UNKNOWN
from providers.ionos.api import Api, request_id, state_of
from providers.ionos.fields import set_once
from providers.ionos.mapping import from_api, to_api
from providers.ionos.recovery import by_likeness, by_request_log
from providers.sdk.compare import equivalent, will_do
from providers.sdk.fields import Data, Field, Fields, computed, durations
from providers.sdk.http import segment
from providers.sdk.planning import Plan, plan_object
from providers.sdk.redaction import secrets_in
from providers.sdk.resource import Change, NoAnswer, NotYet, Resource

if TYPE_CHECKING:
    pass

_WORKING = ("BUSY", "DEPLOYING", "UPDATING", "DESTROYING", "MAINTENANCE", "UNKNOWN")


class IonosResource(Resource["Connection"]):
    lenient = True
    lingers = True
    timeouts = durations(create="60m", update="60m", delete="60m")
    # Its path, with each parent's argument in braces.
    collection: ClassVar[str]
    # The attribute that repeats `id`, as Crossplane's status does.
    id_attribute: ClassVar[str] = ""
    has_state: ClassVar[bool] = True
    # Whether a write gives a request to wait for. If not, the object's own state says when it is ready.
    tracked: ClassVar[bool] = True
    named_by: ClassVar[str] = "name"
    # Whether `unique_names` applies.
    adoptable: ClassVar[bool] = True
    # Whether an update is a PUT of all that can change, and not a PATCH of what did.
    puts: ClassVar[bool] = False
    # Lists of addresses that IONOS fills in when they are empty.
    automatic: ClassVar[Sequence[str]] = ()

    @classmethod
    def all_fields(cls) -> Fields:
        added = {name: computed(STRING, api="-") for name in ("id", cls.id_attribute) if name}
        if cls.has_state:
            added["state"] = computed(STRING, api="-")
        if any(_set_once(cls.fields)):
            added["imported"] = computed(BOOL, api="-")
        return {**super().all_fields(), **added}

    @classmethod
    def parents(cls) -> list[str]:
        return [name for _, name, _, _ in Formatter().parse(cls.collection) if name]

    @property
    def api(self) -> Api:
        return self.connection.api

    def collection_path(self, values: Data) -> str:
        return self.collection.format(**{name: segment(values[name]) for name in self.parents()})

    def path(self, values: Data) -> str:
        return f"{self.collection_path(values)}/{segment(values['id'])}"

    def parse_id(self, import_id: str) -> Data:
        names, parts = [*self.parents(), "id"], import_id.strip().split("/")
        if len(parts) != len(names) or not all(parts):
            raise error("Invalid import id", f"It must have the form {'/'.join(names).upper()}.")
        return self._made(parts[-1], imported=True) | dict(zip(names, parts, strict=True))

    def run_plan(self, plan: Plan) -> None:
        for name, field in self.fields.items():
            # What IONOS chose for one block says nothing of another that takes its place.
            if field.fields and plan.config[name] and plan.changed(name):
                plan.new |= plan_object({name: field}, None, plan.config, self.lenient)
        for name in self.automatic:
            if plan.config[name] == []:
                plan.new[name] = plan.old.get(name, UNKNOWN)
        # After an import, nobody knows what the create was given.
        if plan.old and not plan.old.get("imported"):
            plan.replace += [
                path[0] for path in _set_once(self.fields) if _at(plan.new, path) and not _at(plan.old, path)
            ]
        self.adjust_plan(plan)

    # Reading

    def read(self, state: Data) -> Data | None:
        item = self.api.get(self.path(state))
        if item is None:
            return None
        return self.attributes(item) | self.related(state, item)

    def attributes(self, item: Data) -> Data:
        properties = item.get("properties")
        if not isinstance(properties, dict):
            raise error("Unexpected reply from IONOS", f"An object in {self.collection} has no properties.")
        returned = {name: field for name, field in self.fields.items() if field.replace is not set_once}
        return from_api(returned, properties) | ({"state": state_of(item)} if self.has_state else {})

    def related(self, state: Data, item: Data) -> Data:
        """Attributes that take more than the object's properties."""
        return {}

    def settled(self, change: Change, found: Data) -> None:
        # A tracked object is also BUSY while its neighbours change.
        if not self.tracked or (found.get("state") or "").startswith("FAILED"):
            self.expect_ready(self.path(change.new), found.get("state") or "")

    def expect_ready(self, path: str, state: str) -> None:
        if state.startswith("FAILED") or state == "TERMINATED":
            raise error("IONOS reports a failure", f"{path} is in the state {state}.")
        if state in _WORKING:
            raise NotYet(f"{path} to become ready")

    def await_idle(self, path: str) -> None:
        """Clusters refuse a write while they work on another."""
        if state_of(self.api.get(path) or {}) in _WORKING:
            raise NotYet(f"{path} to become ready")

    def await_parent(self, values: Data) -> None:
        if not self.tracked and "cluster_id" in self.parents():
            self.await_idle(self.collection_path(values).rpartition("/")[0])

    # Creating

    def name_of(self, values: Data) -> str:
        return str(values.get(self.named_by) or "")

    def namesakes(self, values: Data) -> list[tuple[str, Data]]:
        name = self.name_of(values)
        return [
            (str(item["id"]), item)
            for item in self.api.items(self.collection_path(values))
            # IONOS may make up a name where there is none.
            if not name or self.attributes(item)[self.named_by] == name
        ]

    def prepare(self, change: Change) -> bool:
        self.await_parent(change.new)
        self._take_turn(change)
        try:
            found = self.namesakes(change.new)
            if self.adoptable and self.connection.unique_names and self.name_of(change.new) and found:
                change.notes["adopt"] = self._adoptee(change, found)
        except DiagnosticError:
            self._end_turn(change)
            raise
        change.notes.update(before=[name for name, _ in found], looked=datetime.now(UTC).isoformat())
        self.connection.unsent.add(change.token)
        return True

    def run_create(self, change: Change) -> Data:
        self._take_turn(change)
        try:
            made = self._adopt(change) if "adopt" in change.notes else self.create(change)
        except NotYet:
            self.connection.unsent.add(change.token)
            change.notes["looked"] = datetime.now(UTC).isoformat()
            raise
        except DiagnosticError as failure:
            self._end_turn(change, in_doubt=isinstance(failure, NoAnswer))
            raise
        self._end_turn(change)
        return made

    def create(self, change: Change) -> Data:
        body = self.creation(change)
        self.connection.unsent.discard(change.token)
        reply = self.api.send("POST", self.collection_path(change.new), body, change.token)
        if self.tracked:
            change.notes["request"] = request_id(reply)
        if not (made := self.created_id(change, reply.data if isinstance(reply.data, dict) else {})):
            raise NoAnswer(*error("Unexpected reply from IONOS", "The new object has no id.").diagnostics)
        return self._made(made)

    def creation(self, change: Change) -> Data | None:
        """The body of the POST."""
        return {"properties": self.properties(change, self.fields)}

    def created_id(self, change: Change, reply: Data) -> str:
        return str(reply.get("id") or "")

    def properties(self, change: Change, names: Iterable[str], clear: bool = False) -> Data:
        return to_api(self.fields, change.new, names, clear)

    def find(self, change: Change) -> Data | None:
        notes, collection = change.notes, self.collection_path(change.new)
        if "before" not in notes or "adopt" in notes or change.token in self.connection.unsent:
            return None
        new = [(name, item) for name, item in self.namesakes(change.new) if name not in notes["before"]]
        if self.tracked:
            found = by_request_log(self.api, collection, change, [item for _, item in new])
        else:
            found = by_likeness(collection, change, new, lambda item: self._differences(change, item))
        return None if found is None else self._made(found)

    def recovered(self, change: Change) -> None:
        request = change.notes.get("request")
        if request and self.api.is_running(request) and self.api.get(self.path(change.new)) is None:
            raise NotYet(f"request {request}, which is making it. Try again shortly")

    def run_finish(self, change: Change) -> None:
        self.await_step(change, "request")
        if "adopt" not in change.notes:
            self.finish(change)

    def _made(self, object_id: str, imported: bool = False) -> Data:
        made: Data = {name: object_id for name in ("id", self.id_attribute) if name}
        return made | ({"imported": imported} if any(_set_once(self.fields)) else {})

    def _differences(self, change: Change, item: Data) -> list[str]:
        return [
            name
            for name, value in self.attributes(item).items()
            if change.changed(name) and not _satisfies(self.fields[name], value, change.new[name])
        ]

    def _take_turn(self, change: Change) -> None:
        """Without a log of requests, two creates of one name could not be told apart after a crash."""
        if not self.tracked:
            with self.connection.lock:
                holder = self.connection.creating.setdefault(self._turn(change), change.token)
            if holder is None:
                raise error("Not created", "An earlier create of the same name is in doubt. Run again.")
            if holder != change.token:
                raise NotYet("another create of the same name")

    def _end_turn(self, change: Change, in_doubt: bool = False) -> None:
        with self.connection.lock:
            if self.connection.creating.pop(self._turn(change), None) and in_doubt:
                self.connection.creating[self._turn(change)] = None

    def _turn(self, change: Change) -> tuple[str, str]:
        return self.collection_path(change.new), self.name_of(change.new)

    def _adoptee(self, change: Change, found: list[tuple[str, Data]]) -> str:
        ids = ", ".join(name for name, _ in found)
        if len(found) > 1:
            raise error("The name is not unique", f"unique_names is on, and these all have the name: {ids}.")
        if fixed := [name for name in self._differences(change, found[0][1]) if self.fields[name].replace]:
            raise error(
                "Cannot adopt the object of this name",
                f"unique_names is on, but {ids} differs in {', '.join(fixed)}, which cannot be changed.",
            )
        return ids

    def _adopt(self, change: Change) -> Data:
        """All before it is on record, since a failure after that would mark it for replacement."""
        made = self._made(change.notes["adopt"], imported=True)
        new = change.new | made
        if (found := self.read(new)) is None:
            raise error("Cannot adopt the object of this name", f"{self.path(new)} has just been deleted.")
        # An update in several steps must see the same starting point each time.
        old = change.notes.setdefault("found", _for_handle(self.fields, found))
        new |= {name: found[name] for name in change.undecided & found.keys()}
        adoption = replace(change, old=new | dict.fromkeys(("password", "credentials")) | old, new=new)
        self.run_update(adoption)
        self.settled(adoption, self.read(new) or {})
        return made

    # Updating and deleting

    def update(self, change: Change) -> None:
        names = [name for name, field in self.fields.items() if not field.replace]
        body = self.properties(change, [name for name in names if change.changed(name)], clear=True)
        if body and self.puts:
            body = self.properties(change, names, clear=True)
        if body or "update" in change.notes:
            wrapped = {"properties": body} if self.puts or not self.tracked else body
            self.write(change, "update", "PUT" if self.puts else "PATCH", self.path(change.new), wrapped)

    def delete(self, change: Change) -> None:
        path = self.path(change.old)
        if not self.tracked and "delete" not in change.notes:
            self.await_parent(change.old)
            if state_of(self.api.get(path) or {}) in ("DESTROYING", "TERMINATED"):
                change.notes["delete"] = None
        self.write(change, "delete", "DELETE", path)
        if not self.tracked and (item := self.api.get(path)) is not None:
            if state_of(item) == "FAILED_DESTROYING":
                self.expect_ready(path, state_of(item))
            raise NotYet(f"{path} to disappear")

    def write(self, change: Change, step: str, method: str, path: str, body: Data | None = None) -> None:
        """Sends a request once, has its id put on record, and returns only when it is done."""
        if step not in change.notes:
            if not self.tracked and method != "DELETE":
                self.await_parent(change.new)
                self.await_idle(self.path(change.new))
            reply = self.api.send(method, path, body, change.token)
            change.notes[step] = request_id(reply) if self.tracked else None
            if reply.status != 404:
                raise NotYet(f"IONOS to begin the {step}")
        self.await_step(change, step)

    def await_step(self, change: Change, step: str) -> None:
        if change.notes.get(step):
            self.api.await_request(change.notes[step], list(secrets_in(change.new)))
            change.notes[step] = None


def _set_once(fields: Fields) -> Iterator[tuple[str, ...]]:
    for name, field in fields.items():
        if field.replace is set_once:
            yield (name,)
        elif field.fields:
            yield from ((name, *path) for path in _set_once(field.fields))


def _at(values: Data, path: Sequence[str]) -> object:
    value = values.get(path[0])
    return _at(value[0], path[1:]) if path[1:] and isinstance(value, list) and value else value


def _satisfies(field: Field, found: object, wanted: object) -> bool:
    """Whatever IONOS filled in is no difference."""
    if field.fields and isinstance(found, list) and isinstance(wanted, list) and len(found) == len(wanted):
        return all(
            not asked[name] or _satisfies(inner, given[name], asked[name])
            for given, asked in zip(found, wanted, strict=True)
            for name, inner in field.fields.items()
            if inner.replace is not set_once
        )
    return equivalent(field, found, wanted, lenient=True) or will_do(field, found, wanted)


def _for_handle(fields: Fields, found: Data) -> Data:
    return {
        name: float(value) if isinstance(value, Fraction) else value
        for name, value in found.items()
        if name in fields and not fields[name].sensitive
    }
