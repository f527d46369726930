"""What IONOS does with each kind of object, beyond what the SDKs' models say. From the API descriptions."""

from collections.abc import Callable
from dataclasses import dataclass, field

CLOUD = "/cloudapi/v6"
TEMPLATES = {
    "15c6dd2f-02d2-4987-b439-9a58dd59ecc3": "CUBES XS",
    "5ae9bbb6-0000-4000-8000-000000000001": "CUBES S",
}
WINDOW = {"dayOfTheWeek": "Sunday", "time": "02:17:00Z"}
_HOT_PLUG = (
    "cpuHotPlug",
    "ramHotPlug",
    "nicHotPlug",
    "nicHotUnplug",
    "discVirtioHotPlug",
    "discVirtioHotUnplug",
)


@dataclass(frozen=True)
class Kind:
    # Its `type` in replies.
    type: str
    # What the server fills in.
    defaults: dict = field(default_factory=dict)
    # Refused in an update.
    fixed: tuple = ()
    # Never returned.
    hidden: tuple = ()
    # A property that no two may share.
    unique: str | None = None
    # Its state when ready. None for one that has no state.
    ready: str | None = "AVAILABLE"
    # Whether writes answer with a request to poll.
    tracked: bool = True
    # Called with the cloud and the properties after every write.
    adjust: Callable = lambda cloud, properties: None


def _ip_block(cloud, properties):
    properties.setdefault("ips", [f"203.0.113.{cloud.number() % 256}" for _ in range(properties["size"])])


def _volume(cloud, properties):
    if properties.get("imageAlias"):
        properties.update(image="0e4d57f9-0000-4000-8000-00000000000a", licenceType="LINUX")
    properties["size"] = float(properties.get("size", 30))
    if properties["type"] == "SSD":
        properties["type"] = "SSD Premium"


def _nic(cloud, properties):
    properties.setdefault("mac", f"02:01:00:00:00:{cloud.number() % 256:02x}")
    properties["ips"] = properties.get("ips") or [f"10.{properties['lan']}.0.{cloud.number() % 256}"]


def _firewall_rule(cloud, properties):
    if properties.get("sourceMac"):
        properties["sourceMac"] = properties["sourceMac"].lower()


def _balancer(cloud, properties):
    properties["lbPrivateIps"] = properties.get("lbPrivateIps") or ["10.7.222.225/24"]
    properties["ips"] = properties.get("ips") or ["10.7.0.9"]


def _forwarding_rule(cloud, properties):
    for rule in properties.get("httpRules") or ():
        if rule["type"] != "REDIRECT" and "dropQuery" in rule:
            raise ValueError("dropQuery is valid only for REDIRECT")
        if rule["type"] != "FORWARD":
            rule.setdefault("statusCode", 301 if rule["type"] == "REDIRECT" else 503)
        elif "statusCode" in rule:
            raise ValueError("statusCode is valid only for REDIRECT and STATIC")
        if rule["type"] == "REDIRECT" and rule["statusCode"] not in (301, 302, 303, 307, 308):
            raise ValueError("statusCode is no redirection")


def _target_group(cloud, properties):
    usual = {"checkTimeout": 2000, "checkInterval": 2000, "retries": 3}
    properties["healthCheck"] = usual | (properties.get("healthCheck") or {})
    if properties.get("httpHealthCheck"):
        properties["httpHealthCheck"] = {"path": "/", "method": "GET"} | properties["httpHealthCheck"]


def _windowed(cloud, properties):
    window = properties.get("maintenanceWindow") or WINDOW
    properties["maintenanceWindow"] = window | {"time": window["time"].removesuffix("Z") + "Z"}


def _platform(cloud, properties):
    properties.setdefault("maintenanceWindow", WINDOW | {"time": "02:17:00"})


def _k8s(cloud, properties):
    _windowed(cloud, properties)
    allowed = properties.get("apiSubnetAllowList") or ()
    properties["apiSubnetAllowList"] = [it if "/" in it else f"{it}/32" for it in allowed] or None


def _s3_key(cloud, properties):
    properties.setdefault("secretKey", f"s3-secret-{cloud.number()}")


_CLUSTER = {"tracked": False, "adjust": _windowed}
_USER = Kind("user", hidden=("password",), unique="username", ready=None, tracked=False)
_DATACENTER = CLOUD + "/datacenters/{}"

# By the path of its collection.
KINDS = {
    CLOUD + "/datacenters": Kind(
        "datacenter",
        {"secAuthProtection": False, "cpuArchitecture": [{"cpuFamily": "INTEL_SKYLAKE", "maxCores": 62}]},
        fixed=("location",),
    ),
    _DATACENTER + "/servers": Kind(
        "server",
        {"name": "Server", "cpuFamily": "INTEL_SKYLAKE", "availabilityZone": "AUTO", "type": "ENTERPRISE"},
        fixed=("templateUuid", "type"),
    ),
    _DATACENTER + "/volumes": Kind(
        "volume",
        {"bus": "VIRTIO", "availabilityZone": "AUTO", **dict.fromkeys(_HOT_PLUG, True)},
        fixed=("type", "image", "imageAlias", "imagePassword", "sshKeys", "userData", "backupunitId"),
        hidden=("imageAlias", "imagePassword", "sshKeys"),
        adjust=_volume,
    ),
    _DATACENTER + "/lans": Kind("lan", {"public": False}),
    _DATACENTER + "/servers/{}/nics": Kind(
        "nic", {"dhcp": True, "firewallActive": False, "firewallType": "INGRESS", "pciSlot": 6}, adjust=_nic
    ),
    _DATACENTER + "/servers/{}/nics/{}/firewallrules": Kind(
        "firewall-rule", {"type": "INGRESS"}, fixed=("protocol",), adjust=_firewall_rule
    ),
    _DATACENTER + "/applicationloadbalancers": Kind("applicationloadbalancer", adjust=_balancer),
    _DATACENTER + "/applicationloadbalancers/{}/forwardingrules": Kind(
        "forwarding-rule", {"clientTimeout": 50000}, adjust=_forwarding_rule
    ),
    CLOUD + "/targetgroups": Kind("target-group", adjust=_target_group),
    CLOUD + "/ipblocks": Kind("ipblock", fixed=("location", "size"), adjust=_ip_block),
    CLOUD + "/pccs": Kind("pcc"),
    CLOUD + "/backupunits": Kind("backupunit", fixed=("name",), hidden=("password",), unique="name"),
    CLOUD + "/um/users": Kind(
        "user",
        {"secAuthActive": False, "active": True, "s3CanonicalUserId": "5e1f0c"},
        hidden=("password",),
        unique="email",
        ready=None,
    ),
    CLOUD + "/um/users/{}/s3keys": Kind(
        "s3key", {"active": True}, ("secretKey",), ready=None, adjust=_s3_key
    ),
    CLOUD + "/um/groups": Kind("group", ready=None),
    CLOUD + "/um/groups/{}/shares": Kind("resource", ready=None),
    CLOUD + "/k8s": Kind(
        "k8s",
        {
            "k8sVersion": "1.28.6",
            "availableUpgradeVersions": ["1.29.4"],
            "viableNodePoolVersions": ["1.28.6"],
        },
        ready="ACTIVE",
        tracked=False,
        adjust=_k8s,
    ),
    CLOUD + "/k8s/{}/nodepools": Kind(
        "nodepool",
        {
            "k8sVersion": "1.28.6",
            "cpuFamily": "INTEL_SKYLAKE",
            "autoScaling": {"minNodeCount": 0, "maxNodeCount": 0},
        },
        fixed=("name",),
        ready="ACTIVE",
        **_CLUSTER,
    ),
    "/databases/postgresql/clusters": Kind(
        "cluster",
        {"backupLocation": "de", "dnsName": "pg.example.test"},
        hidden=("credentials", "fromBackup"),
        **_CLUSTER,
    ),
    "/databases/postgresql/clusters/{}/users": _USER,
    "/databases/mongodb/clusters": Kind(
        "cluster",
        {
            "type": "replicaset",
            "edition": "playground",
            "connectionString": "mongodb+srv://m.example.test",
            "biConnector": {"enabled": False},
        },
        hidden=("fromBackup",),
        **_CLUSTER,
    ),
    "/databases/mongodb/clusters/{}/users": _USER,
    "/dataplatform/clusters": Kind("cluster", tracked=False, adjust=_platform),
    "/dataplatform/clusters/{}/nodepools": Kind(
        "nodepool",
        {
            "cpuFamily": "INTEL_SKYLAKE",
            "coresCount": 4,
            "ramSize": 4096,
            "availabilityZone": "AUTO",
            "storageType": "SSD",
            "storageSize": 20,
            "dataPlatformVersion": "23.11",
        },
        tracked=False,
        adjust=_platform,
    ),
}
