"""Part of Compute Engine in one project. Each request and reply is held to the discovery document."""

import base64
import itertools
import json
import os

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support.vendors import discovery
from tests.support.vendors.api import Api, Refusal, now
from tests.support.vendors.certificates import private_pem

PROJECT, UNIVERSE = "made-up-project", "localhost"
# Links only name objects. Nothing follows them.
_LINK = "https://www.googleapis.com/compute/v1/"
_IMAGE = "projects/debian-cloud/global/images/debian-12-bookworm-v20260101"
_IMAGE_FAMILY = "projects/debian-cloud/global/images/family/debian-12"
_KINDS = {
    "addresses": "address",
    "disks": "disk",
    "firewalls": "firewall",
    "instances": "instance",
    "networks": "network",
    "routes": "route",
}
_RESOURCES = [*_KINDS, "images", "zones", "globalOperations", "regionOperations", "zoneOperations"]


def _refusal(status, reason, message):
    errors = [{"domain": "global", "reason": reason, "message": message}]
    return Refusal(status, {"error": {"code": status, "message": message, "errors": errors}})


def _relative(link):
    return link[link.index("projects/") :]


def _fingerprint():
    return base64.urlsafe_b64encode(os.urandom(8)).decode()


def _without_empties(value):
    """Google leaves out what is unset."""
    if isinstance(value, dict):
        return {name: _without_empties(it) for name, it in value.items() if it not in (None, "", [], {})}
    return [_without_empties(it) for it in value] if isinstance(value, list) else value


def _place(path):
    """The `zone` or `region` field of what lies at `path`."""
    parts = path.split("/")
    return {} if parts[2] == "global" else {parts[2].removesuffix("s"): _LINK + "/".join(parts[:4])}


class Compute(Api):
    def __init__(self):
        super().__init__()
        self._key = rsa.generate_private_key(65537, 2048)
        # Ids are past what a double holds, as Google's are.
        self._ids = itertools.count(2**62 + 1)
        # Both by relative link.
        self.objects, self._operations = {}, {}

    def service_account(self, address):
        return {
            "type": "service_account",
            "project_id": PROJECT,
            "client_email": f"tester@{PROJECT}.iam.{UNIVERSE}",
            "private_key_id": "1",
            "private_key": private_pem(self._key),
            "token_uri": f"{address}/token",
            "universe_domain": UNIVERSE,
        }

    def named(self, collection):
        return {it["name"]: it for path, it in self.objects.items() if path.split("/")[-2] == collection}

    def authenticate(self, headers):
        # Outside the default universe, a service account signs its own tokens.
        token = (headers["Authorization"] or "").removeprefix("Bearer ")
        try:
            jwt.decode(token, self._key.public_key(), ["RS256"], leeway=60)
        except jwt.InvalidTokenError:
            raise _refusal(401, "authError", "Invalid Credentials") from None

    def serve(self, call):
        if call.path.startswith("/computeMetadata/"):
            return 404, None
        self.authenticate(call.headers)
        method = discovery.find_method(call.method, call.path, _RESOURCES)
        self.surprises += discovery.unknown_parameters(method, call.query)
        body = []
        if "request" in method:
            body = [_without_empties(json.loads(call.body))]
            # The provider sends this setting of its own along, though the API has no such field.
            body[0].get("routingConfig", {}).pop("deleteBgpAlwaysCompareMed", None)
            self.surprises += discovery.mismatches(*body, method["request"], method["id"], request=True)
        reply = getattr(self, method["id"].rpartition(".")[2])(_relative(call.path), *body)
        self.surprises += discovery.mismatches(reply, method["response"], f"The reply to {method['id']}")
        return 200, reply

    def get(self, path):
        *_, collection, name = path.split("/")
        if path in self._operations:
            return self._operations[path] | {"status": "DONE", "progress": 100, "endTime": now()}
        if collection == "zones":
            region = f"{_LINK}projects/{PROJECT}/regions/{name[:-2]}"
            return {"kind": "compute#zone", "name": name, "status": "UP", "region": region}
        if path in (_IMAGE, _IMAGE_FAMILY):
            image = {"name": _IMAGE.rpartition("/")[2], "family": "debian-12", "selfLink": _LINK + _IMAGE}
            return {"kind": "compute#image", **image}
        if path not in self.objects:
            raise _refusal(404, "notFound", f"The resource '{path}' was not found")
        return self.objects[path]

    getFromFamily = get

    def insert(self, collection, body):
        path, kind = f"{collection}/{body['name']}", _KINDS[collection.rpartition("/")[2]]
        if path in self.objects:
            raise _refusal(409, "alreadyExists", f"The resource '{path}' already exists")
        made = body | _place(path)
        made |= {"kind": f"compute#{kind}", "id": str(next(self._ids)), "selfLink": _LINK + path}
        made["creationTimestamp"] = now()
        if "network" in made:
            made["network"] = self._link(made["network"])
        if kind in ("address", "disk", "instance"):
            made["labelFingerprint"] = _fingerprint()
        self.objects[path] = getattr(self, f"_new_{kind}")(made)
        return self._operation("insert", path)

    def patch(self, path, body):
        self.get(path).update(body)
        return self._operation("patch", path)

    def resize(self, path, body):
        disk = self.get(path := path.removesuffix("/resize"))
        if int(body["sizeGb"]) <= int(disk["sizeGb"]):
            raise _refusal(400, "invalid", "A disk can only grow.")
        disk["sizeGb"] = str(body["sizeGb"])
        return self._operation("resize", path)

    def setLabels(self, path, body):
        found = self.get(path := path.removesuffix("/setLabels"))
        if body.get("labelFingerprint") != found["labelFingerprint"]:
            raise _refusal(412, "conditionNotMet", "The labels' fingerprint is out of date.")
        found |= {"labels": body.get("labels", {}), "labelFingerprint": _fingerprint()}
        return self._operation("setLabels", path)

    def setTags(self, path, body):
        instance = self.get(path := path.removesuffix("/setTags"))
        if body.get("fingerprint") != instance["tags"]["fingerprint"]:
            raise _refusal(412, "conditionNotMet", "The tags' fingerprint is out of date.")
        instance["tags"] = body | {"fingerprint": _fingerprint()}
        return self._operation("setTags", path)

    def delete(self, path):
        doomed = self.get(path)
        link = doomed["selfLink"]
        users = doomed.get("users") or [
            it["selfLink"]
            for it in self.objects.values()
            if any(part.get("network") == link for part in [it, *it.get("networkInterfaces", ())])
        ]
        if users:
            raise _refusal(400, "resourceInUseByAnotherResource", f"'{path}' is being used by '{users[0]}'")
        operation = self._operation("delete", path)
        del self.objects[path]
        for it in self.objects.values():
            if it.get("users") == [link]:
                del it["users"]
                it["status"] = "RESERVED" if it["kind"] == "compute#address" else "READY"
        for disk in doomed.get("disks", ()):
            if disk["autoDelete"]:
                del self.objects[_relative(disk["source"])]
        return operation

    def _link(self, reference):
        return self.get(_relative(reference))["selfLink"]

    def _operation(self, kind, target):
        number = str(next(self._ids))
        path = f"{target.rsplit('/', 2)[0]}/operations/operation-{number}"
        self._operations[path] = _place(target) | {
            "kind": "compute#operation",
            "id": number,
            "name": f"operation-{number}",
            "operationType": kind,
            "status": "RUNNING",
            "progress": 0,
            "insertTime": now(),
            "targetId": self.objects[target]["id"],
            "targetLink": _LINK + target,
            "selfLink": _LINK + path,
        }
        return self._operations[path]

    def _new_network(self, network):
        return network | {"routingConfig": {"routingMode": "REGIONAL"} | network.get("routingConfig", {})}

    def _new_firewall(self, firewall):
        return {"direction": "INGRESS", "priority": 1000, "disabled": False} | firewall

    def _new_route(self, route):
        return route | {"nextHopGateway": _LINK + _relative(route["nextHopGateway"])}

    def _new_address(self, address):
        number = f"203.0.113.{int(address['id']) % 250 + 2}"
        return {"address": number, "networkTier": "PREMIUM", "status": "RESERVED"} | address

    def _new_disk(self, disk):
        if "sourceImage" in disk:
            disk["sourceImage"] = self._link(disk["sourceImage"])
        kind = disk.get("type", "pd-standard").rpartition("/")[2]
        return disk | {
            "sizeGb": str(disk.get("sizeGb", 10)),
            "type": f"{disk['zone']}/diskTypes/{kind}",
            "physicalBlockSizeBytes": "4096",
            "status": "READY",
        }

    def _new_instance(self, instance):
        instance.pop("params", None)
        scheduling = {
            "onHostMaintenance": "MIGRATE",
            "automaticRestart": True,
            "provisioningModel": "STANDARD",
        }
        return instance | {
            "status": "RUNNING",
            "cpuPlatform": "Intel Broadwell",
            "machineType": _LINK + _relative(instance["machineType"]),
            "scheduling": scheduling | instance.get("scheduling", {}),
            "tags": instance.get("tags", {}) | {"fingerprint": _fingerprint()},
            "metadata": instance.get("metadata", {}) | {"fingerprint": _fingerprint()},
            "disks": [self._attach(instance, *it) for it in enumerate(instance["disks"])],
            "networkInterfaces": [
                self._connect(instance, *it) for it in enumerate(instance["networkInterfaces"])
            ],
        }

    def _attach(self, instance, index, attached):
        if "source" not in attached:
            disks, image = f"{_relative(instance['zone'])}/disks", attached.pop("initializeParams")
            self.insert(disks, {"name": instance["name"], "sourceImage": image["sourceImage"]})
            attached["source"] = f"{disks}/{instance['name']}"
        disk = self.get(_relative(attached["source"]))
        disk["users"] = [instance["selfLink"]]
        defaults = {"deviceName": f"persistent-disk-{index}", "mode": "READ_WRITE", "autoDelete": False}
        return defaults | attached | {"index": index, "type": "PERSISTENT", "source": disk["selfLink"]}

    def _connect(self, instance, index, interface):
        network = self.get(_relative(interface["network"]))
        for access in interface.get("accessConfigs", ()):
            [address] = [it for it in self.named("addresses").values() if it["address"] == access["natIP"]]
            address |= {"status": "IN_USE", "users": [instance["selfLink"]]}
            access |= {"name": "external-nat", "networkTier": address["networkTier"]}
        region = self.get(_relative(instance["zone"]))["region"]
        return interface | {
            "name": f"nic{index}",
            "network": network["selfLink"],
            "subnetwork": f"{region}/subnetworks/{network['name']}",
            "networkIP": f"10.156.0.{index + 2}",
            "stackType": "IPV4_ONLY",
        }
