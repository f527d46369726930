"""What a POST, PUT, PATCH or DELETE does to the fake. A change shows only once its work is done."""

from urllib.parse import unquote

from tests.support.ionos.kinds import CLOUD, KINDS, TEMPLATES
from tests.support.ionos.store import Refusal

_VOLUMES = CLOUD + "/datacenters/{}/volumes"
# Collections of objects that live elsewhere.
_LINKS = (CLOUD + "/datacenters/{}/servers/{}/volumes", CLOUD + "/um/groups/{}/users")
# Lists that a PUT empties by leaving them out.
_REPLACED = ("targets", "httpHealthCheck", "apiSubnetAllowList", "s3Buckets", "lans", "labels", "publicIps")


class Writes:
    def __init__(self, cloud, operation, call, body):
        self.cloud, self.call, self.body = cloud, call, body or {}
        self.path, self.template = unquote(call.path), operation.template
        self.parent = self.path.rpartition("/")[0]

    def run(self):
        """Gives the object to show, and the work."""
        collection = self.template.removesuffix("/{}")
        if collection in _LINKS:
            return self._link() if self.call.method == "POST" else self._unlink()
        if self.call.method == "POST":
            return self._create(KINDS[collection], named=collection != self.template)
        thing = self.cloud.at(self.path)
        self._check_cluster(thing.kind, self.parent.rpartition("/")[0])
        return thing, self._delete(thing) if self.call.method == "DELETE" else self._update(thing)

    def _begin(self, thing, state, effect=lambda: None):
        logged = {
            "method": self.call.method,
            "url": self.cloud.url + self.call.path,
            "headers": {"user-agent": self.call.headers["User-Agent"]},
            "body": self.call.body.decode(),
        }
        if thing.kind.tracked or thing.path.startswith("/databases"):
            state = "DESTROYING" if state == "DESTROYING" and not thing.kind.tracked else "BUSY"
        return self.cloud.begin(thing, state, effect, logged if thing.kind.tracked else None)

    def _check_cluster(self, kind, path):
        cluster = self.cloud.things.get(path)
        if cluster and not kind.tracked and self.cloud.open_work(cluster):
            raise Refusal(422, "The cluster is busy")

    def _create(self, kind, named):
        cloud, properties = self.cloud, self.body.get("properties", {})
        collection, _, name = self.path.rpartition("/") if named else (self.path, "", None)
        if "{}" in self.template:
            holder = cloud.at(collection.rpartition("/")[0])
            self._check_cluster(kind, holder.path)
        if named and self.path in cloud.things:
            raise Refusal(422, "The resource is already shared")
        if properties.get("type") == "CUBE" and properties.get("templateUuid") not in TEMPLATES:
            raise Refusal(422, "No such template")
        thing = cloud.add(collection, kind, properties, name or properties.get("username"))
        for volume in self.body.get("entities", {}).get("volumes", {}).get("items", ()):
            disk = cloud.add(f"{self.parent}/volumes", KINDS[_VOLUMES], volume["properties"])
            thing.members.append(disk.path)
            thing.properties["bootVolume"] = {"id": disk.id}
        if first := properties.get("credentials"):
            cloud.add(f"{thing.path}/users", KINDS[f"{self.template}/{{}}/users"], first, first["username"])
        work = self._begin(thing, "DEPLOYING")
        if work.failure and kind.tracked:
            cloud.remove(thing)
        return thing, work

    def _update(self, thing):
        self._check_cluster(thing.kind, thing.path if thing.kind.ready else None)
        given = self.body.get("properties", self.body)
        if refused := [name for name in thing.kind.fixed if name in given]:
            raise Refusal(422, f"Not allowed in update requests: {refused}")
        boot = (given.get("bootVolume") or {}).get("id")
        if boot and not any(path.endswith(boot) for path in thing.members):
            raise Refusal(422, "The boot volume is not attached")
        if self.call.method == "PUT":
            flags = {name: False for name, it in thing.properties.items() if it is True}
            given = flags | {name: None for name in _REPLACED if name in thing.properties} | given
        changed = self.cloud.adjusted(thing.kind, thing.properties | given)
        changes = {
            name: it for name, it in changed.items() if name in given or it != thing.properties.get(name)
        }
        if not thing.kind.ready and not thing.kind.tracked:
            thing.properties.update(changes)
        return self._begin(thing, "UPDATING", lambda: thing.properties.update(changes))

    def _delete(self, thing):
        if self.cloud.state(thing) == "DESTROYING":
            raise Refusal(422, "It is already being deleted")
        if thing.kind.type == "k8s" and self.cloud.within(f"{thing.path}/nodepools"):
            raise Refusal(422, "The cluster still has node pools")
        thing.state = None
        return self._begin(
            thing, "DESTROYING", lambda: thing.path in self.cloud.things and self.cloud.remove(thing)
        )

    def _member(self, holder, name):
        beside = holder.path.rsplit("/", 2)[0]
        return self.cloud.at(f"{beside}/{self.template.removesuffix('/{}').rpartition('/')[2]}/{name}")

    def _link(self):
        holder = self.cloud.at(self.parent)
        member = self._member(holder, self.body["id"])
        if member.path in holder.members:
            raise Refusal(422, "It is already attached")
        return member, self._begin(holder, "BUSY", lambda: holder.members.append(member.path))

    def _unlink(self):
        holder = self.cloud.at(self.parent.rpartition("/")[0])
        member = self._member(holder, self.path.rpartition("/")[2])
        if member.path not in holder.members:
            raise Refusal(404, "Resource does not exist")
        return member, self._begin(holder, "BUSY", lambda: self.cloud.unlink(holder, member.path))
