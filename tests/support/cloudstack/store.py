"""The fake CloudStack's objects, as its list commands show them."""

import uuid
from collections import defaultdict
from datetime import UTC, datetime

LISTS = {
    "listDiskOfferings": "diskoffering",
    "listFirewallRules": "firewallrule",
    "listNetworkACLLists": "networkacllist",
    "listNetworkACLs": "networkacl",
    "listNetworkOfferings": "networkoffering",
    "listNetworks": "network",
    "listPortForwardingRules": "portforwardingrule",
    "listProjects": "project",
    "listPublicIpAddresses": "publicipaddress",
    "listServiceOfferings": "serviceoffering",
    "listTemplates": "template",
    "listVPCOfferings": "vpcoffering",
    "listVPCs": "vpc",
    "listVirtualMachines": "virtualmachine",
    "listVolumes": "volume",
    "listZones": "zone",
}
_IN_PROJECTS = ("network", "publicipaddress", "vpc", "virtualmachine", "volume")
_DATED = ("vpc", "virtualmachine", "volume", "network")
# Some names contain others, since a filter by name matches part of one.
_CATALOGUE = {
    "zone": {"north-2": {"networktype": "Advanced"}, "north": {"networktype": "Advanced"}},
    "project": {"shop": {}},
    "template": {"debian": {}},
    "serviceoffering": {"extra small": {}, "small": {}, "large": {}},
    "diskoffering": {"custom": {"disksize": 0}, "twenty": {"disksize": 20}},
    "networkoffering": {"isolated": {}, "tier": {}, "shared": {"specifyipranges": True}},
    "vpcoffering": {"default": {}},
}


class Failure(Exception):
    """With a status and a text."""


def unknown(name, value):
    return Failure(
        431,
        f"Unable to execute API command due to invalid value. Invalid parameter {name} value={value} due to "
        "incorrect long value format, or entity does not exist or due to incorrect parameter annotation.",
    )


def id_of(name):
    """Of an entry of the catalogue."""
    return str(uuid.uuid5(uuid.NAMESPACE_OID, name))


class Store:
    def __init__(self):
        self.things = defaultdict(dict)
        for kind, entries in _CATALOGUE.items():
            for name, more in entries.items():
                self.add(kind, id=id_of(name), name=name, **more)

    def all(self, kind, **members):
        return [it for it in self.things[kind].values() if members.items() <= it.items()]

    def add(self, kind, **members):
        dated = {"created": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S%z}"} if kind in _DATED else {}
        item = {"id": str(uuid.uuid4()), **dated} | {k: v for k, v in members.items() if v is not None}
        self.things[kind][item["id"]] = item
        return item

    def find(self, kind, parameters, name="id"):
        if name not in parameters:
            raise Failure(431, f"Unable to execute API command due to missing parameter {name}")
        if parameters[name] not in self.things[kind]:
            raise unknown(name, parameters[name])
        return self.things[kind][parameters[name]]

    def named(self, parameters, *kinds):
        """The id and name of each of these, and of the project if there is one."""
        found = {}
        for kind in kinds:
            item = self.find(kind, parameters, f"{kind}id")
            found |= {f"{kind}id": item["id"], f"{kind}name": item["name"]}
        if "projectid" in parameters:
            project = self.find("project", parameters, "projectid")
            found |= {"projectid": project["id"], "project": project["name"]}
        return found

    def search(self, command, parameters):
        kind, filters = LISTS[command], dict(parameters)
        if kind == "template" and not (filters.pop("templatefilter", None) and filters.pop("zoneid", None)):
            raise Failure(431, "Unable to execute API command due to missing parameter templatefilter")
        if "id" in filters and kind != "virtualmachine":
            self.find(kind, filters)
        project, name = filters.pop("projectid", None), filters.pop("name", "")
        for ignored in ("listall", "page", "pagesize"):
            filters.pop(ignored, None)
        return [
            it
            for it in self.things[kind].values()
            if name in it.get("name", "")
            and all(str(it.get(member)).lower() == value.lower() for member, value in filters.items())
            and (
                kind not in _IN_PROJECTS
                or project == it.get("projectid")
                or (project == "-1" and "project" in it)
            )
        ]
