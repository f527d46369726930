"""The commands that change something. `Server` says how they run."""

import ipaddress
import itertools
import re
import uuid

from tests.support.cloudstack.store import Failure, Store

SYNCHRONOUS = ("createNetwork", "updateVirtualMachine", "changeServiceForVirtualMachine", "deleteVolume")
_TAGGED = {"UserVm": "virtualmachine", "Volume": "volume", "Network": "network", "Vpc": "vpc"}
_TAGGED |= {"PublicIpAddress": "publicipaddress"}
GIB = 2**30


def _some(parameters, names, convert=str):
    return {name: convert(parameters[name]) for name in names.split() if name in parameters}


def _tags(parameters):
    keys = [name for name in parameters if re.fullmatch(r"tags\[\d+\]\.key", name)]
    return [{"key": parameters[name], "value": parameters[name.replace("key", "value")]} for name in keys]


def _require(condition, text, status=431):
    if not condition:
        raise Failure(status, text)


def _updating(kind, names):
    def command(self, parameters):
        yield kind, (item := self.find(kind, parameters)), False
        item.update(_some(parameters, names))

    return command


def _deleting(kind, *blockers):
    """Each blocker is a kind, and the member by which one of that kind keeps this object in use."""

    def command(self, parameters):
        yield kind, (item := self.find(kind, parameters)), False
        for other, member in blockers:
            _require(not self.all(other, **{member: item["id"]}), f"The {kind} is in use by a {other}")
        del self.things[kind][item["id"]]

    return command


class Commands(Store):
    updateVPC = _updating("vpc", "name displaytext")
    deleteVPC = _deleting("vpc", ("network", "vpcid"))
    deleteNetworkACLList = _deleting("networkacllist", ("network", "aclid"))
    disassociateIpAddress = _deleting("publicipaddress")
    deleteFirewallRule = _deleting("firewallrule")
    deletePortForwardingRule = _deleting("portforwardingrule")
    deleteNetworkACL = _deleting("networkacl")

    def __init__(self):
        super().__init__()
        self._hosts = itertools.count(10)

    def createVPC(self, given):
        members = _some(given, "name displaytext cidr networkdomain") | self.named(
            given, "zone", "vpcoffering"
        )
        yield "vpc", (vpc := self.add("vpc", **{"networkdomain": "cloud.internal"} | members)), True
        self._address(
            given, vpcid=vpc["id"], issourcenat=True, zoneid=vpc["zoneid"], zonename=vpc["zonename"]
        )

    def createNetwork(self, given):
        members = _some(given, "name displaytext gateway netmask networkdomain vpcid aclid vlan")
        members |= self.named(given, "zone", "networkoffering")
        ranged = self.find("networkoffering", given, "networkofferingid").get("specifyipranges")
        _require(not ranged or "startip" in given, "StartIp/endIp/gateway/netmask are required")
        cidr = ipaddress.ip_interface(f"{given['gateway']}/{given['netmask']}").network
        yield "network", self.add("network", cidr=str(cidr), **members), True

    def updateNetwork(self, given):
        yield "network", (network := self.find("network", given)), False
        network.update(_some(given, "name displaytext networkdomain"))
        if "networkofferingid" in given:
            network.update(self.named(given, "networkoffering"))

    def deleteNetwork(self, given):
        yield "network", (network := self.find("network", given)), False
        nics = [nic for it in self.all("virtualmachine") if it["state"] != "Destroyed" for nic in it["nic"]]
        _require(all(nic["networkid"] != network["id"] for nic in nics), "Failed to delete network")
        del self.things["network"][network["id"]]

    def replaceNetworkACLList(self, given):
        yield "network", (network := self.find("network", given, "networkid")), False
        network["aclid"] = self.find("networkacllist", given, "aclid")["id"]

    def createNetworkACLList(self, given):
        self.find("vpc", given, "vpcid")
        yield "networkacllist", self.add("networkacllist", **_some(given, "name description vpcid")), True

    def associateIpAddress(self, given):
        in_vpc = "vpcid" in given
        owner = self.find("vpc", given, "vpcid") if in_vpc else self.find("network", given, "networkid")
        held = {"vpcid" if in_vpc else "associatednetworkid": owner["id"], **_some(owner, "zoneid zonename")}
        yield "publicipaddress", self._address(given, issourcenat=False, **held), True

    def _address(self, given, **members):
        members |= {
            "ipaddress": f"192.0.2.{next(self._hosts)}",
            "isportable": given.get("isportable") == "true",
        }
        return self.add("publicipaddress", state="Allocated", **self.named(given), **members)

    def createFirewallRule(self, given):
        self.find("publicipaddress", given, "ipaddressid")
        members = _some(given, "ipaddressid protocol cidrlist") | _some(
            given, "startport endport icmptype icmpcode", int
        )
        _require(not self.all("firewallrule", **members), "There is already a firewall rule specified", 537)
        yield "firewallrule", self.add("firewallrule", **members), True

    def createPortForwardingRule(self, given):
        self.find("publicipaddress", given, "ipaddressid")
        machine, port = (
            self.find("virtualmachine", given, "virtualmachineid"),
            _some(given, "ipaddressid protocol publicport"),
        )
        _require(not self.all("portforwardingrule", **port), "The range specified conflicts with a rule", 537)
        members = {"privateendport": given["privateport"], "publicendport": given["publicport"]} | port
        members |= {"vmguestip": machine["nic"][0]["ipaddress"]}
        members |= _some(
            given, "privateport privateendport publicendport virtualmachineid vmguestip networkid"
        )
        yield "portforwardingrule", self.add("portforwardingrule", **members), True

    def createNetworkACL(self, given):
        numbers = [
            it["number"]
            for it in self.all("networkacl", aclid=self.find("networkacllist", given, "aclid")["id"])
        ]
        members = {"number": max(numbers, default=0) + 1, "aclid": given["aclid"]} | self._acl_members(given)
        _require(members["number"] not in numbers, f"ACL item with number {members['number']} already exists")
        yield "networkacl", self.add("networkacl", **members), True

    def updateNetworkACLItem(self, given):
        yield "networkacl", (rule := self.find("networkacl", given)), False
        rule.update(self._acl_members(given))

    def _acl_members(self, given):
        texts = _some(given, "protocol cidrlist startport endport reason")
        return (
            texts
            | _some(given, "action traffictype", str.title)
            | _some(given, "number icmptype icmpcode", int)
        )

    def deployVirtualMachine(self, given):
        members = _some(given, "name displayname group boottype bootmode userdataid")
        members |= self.named(given, "zone", "serviceoffering", "template") | self._affinity(given)
        nic = self._nic(self.find("network", given, "networkids"), given, isdefault=True)
        yield (
            "virtualmachine",
            (machine := self.add("virtualmachine", state="Starting", nic=[nic], **members)),
            True,
        )
        size = int(given.get("rootdisksize", 8)) * GIB
        self.add(
            "volume",
            type="ROOT",
            name="ROOT-1",
            size=size,
            virtualmachineid=machine["id"],
            **self.named(given),
        )
        machine["state"] = "Stopped" if given.get("startvm") == "false" else "Running"

    def _affinity(self, given):
        names = filter(None, given.get("affinitygroupnames", "").split(","))
        return {"affinitygroup": [{"id": str(uuid.uuid4()), "name": name} for name in names]}

    def _nic(self, network, given, isdefault=False):
        host = next(self._hosts)
        chosen = {
            "ipaddress": str(ipaddress.ip_network(network["cidr"])[host]),
            "macaddress": f"02:00:00:00:00:{host:02x}",
        }
        nic = {"id": str(uuid.uuid4()), "networkid": network["id"], "isdefault": isdefault}
        return nic | chosen | _some(given, "ipaddress macaddress")

    def _machine(self, given, stopped=False, name="id"):
        machine = self.find("virtualmachine", given, name)
        _require(machine["state"] not in ("Starting", "Destroyed"), f"The instance is {machine['state']}")
        _require(not stopped or machine["state"] == "Stopped", "The instance must be stopped")
        return machine

    def stopVirtualMachine(self, given):
        yield "virtualmachine", (machine := self._machine(given)), False
        machine["state"] = "Stopped"

    def startVirtualMachine(self, given):
        yield "virtualmachine", (machine := self._machine(given)), False
        machine["state"] = "Running"

    def updateVirtualMachine(self, given):
        yield "virtualmachine", (machine := self._machine(given, stopped="name" in given)), False
        machine.update(_some(given, "name displayname group userdataid"))

    def changeServiceForVirtualMachine(self, given):
        yield "virtualmachine", (machine := self._machine(given, stopped=True)), False
        machine.update(self.named(given, "serviceoffering"))

    def updateVMAffinityGroup(self, given):
        yield "virtualmachine", (machine := self._machine(given, stopped=True)), False
        machine.update(self._affinity(given))

    def resetSSHKeyForVirtualMachine(self, given):
        yield "virtualmachine", (machine := self._machine(given, stopped=True)), False
        machine["keypairs"] = given.get("keypair") or given["keypairs"]

    def destroyVirtualMachine(self, given):
        yield "virtualmachine", (machine := self._machine(given)), False
        machine["state"] = "Destroyed"
        if given.get("expunge") == "true":
            del self.things["virtualmachine"][machine["id"]]

    def addNicToVirtualMachine(self, given):
        yield "virtualmachine", (machine := self._machine(given, name="virtualmachineid")), False
        _require(
            all(nic["networkid"] != given["networkid"] for nic in machine["nic"]), "A NIC already exists"
        )
        machine["nic"].append(self._nic(self.find("network", given, "networkid"), given))

    def removeNicFromVirtualMachine(self, given):
        yield "virtualmachine", (machine := self._machine(given, name="virtualmachineid")), False
        _require(any(nic["id"] == given["nicid"] for nic in machine["nic"]), "Unable to find a nic")
        machine["nic"] = [nic for nic in machine["nic"] if nic["id"] != given["nicid"]]

    def createVolume(self, given):
        members = {"name": given["name"], "size": self._size(given)} | self.named(
            given, "zone", "diskoffering"
        )
        yield "volume", self.add("volume", type="DATADISK", state="Allocated", **members), True

    def _size(self, given):
        fixed = self.find("diskoffering", given, "diskofferingid")["disksize"]
        _require(bool(fixed) != ("size" in given), "A size is for a custom offering, which needs one")
        return (fixed or int(given["size"])) * GIB

    def resizeVolume(self, given):
        yield "volume", (volume := self.find("volume", given)), False
        _require(self._size(given) >= volume["size"] or given.get("shrinkok") == "true", "It would shrink")
        volume.update(self.named(given, "diskoffering"), size=self._size(given))

    def attachVolume(self, given):
        yield "volume", (volume := self.find("volume", given)), False
        _require("virtualmachineid" not in volume, "The volume is attached already")
        machine = self._machine(given, name="virtualmachineid")
        volume.update(virtualmachineid=machine["id"], deviceid=int(given.get("deviceid", 1)))

    def detachVolume(self, given):
        yield "volume", (volume := self.find("volume", given)), False
        _require("virtualmachineid" in volume, "The volume is not attached")
        del volume["virtualmachineid"], volume["deviceid"]

    def deleteVolume(self, given):
        yield "volume", (volume := self.find("volume", given)), False
        _require("virtualmachineid" not in volume, "Please specify a volume that is not attached to any VM")
        del self.things["volume"][volume["id"]]

    def createTags(self, given):
        yield (kind := _TAGGED[given["resourcetype"]]), (item := self.find(kind, given, "resourceids")), False
        keys = [tag["key"] for tag in item.get("tags", [])]
        _require(not any(tag["key"] in keys for tag in _tags(given)), "The tag exists already")
        item["tags"] = item.get("tags", []) + _tags(given)

    def deleteTags(self, given):
        yield (kind := _TAGGED[given["resourcetype"]]), (item := self.find(kind, given, "resourceids")), False
        _require(all(tag in item["tags"] for tag in _tags(given)), "Unable to find any tags")
        item["tags"] = [tag for tag in item["tags"] if tag not in _tags(given)]
