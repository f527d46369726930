"""How the kinds of crossplane-provider-ionoscloud v1.0.10 correspond to our types.

A field of `spec.forProvider` or `status.atProvider` has its name in `snake_case`, unless its kind lists it
below. An object is a block of one, and a list of objects is a block for each. Paths are a manifest's own,
from `forProvider`, with dots and without list indexes. A listed field's argument takes its place, in the same
block. An optional field that is "", or an object with nothing else in it, is one that was left out.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from providers.ionos.provider import TYPES

SOURCE = "mergeform/ionos"
DOMAIN = "ionoscloud.crossplane.io"
API_VERSION = "v1alpha1"
# From a key in a ProviderConfig's secret to the provider's setting. The secret's password is in base64.
SETTINGS = {"token": "token", "user": "user", "password": "password", "host_url": "host_url"}

# An API group and a kind.
Key = tuple[str, str]


def snake_case(name: str) -> str:
    name = name.replace("IDs", "Ids").replace("DBaaS", "Dbaas")
    return re.sub("(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


@dataclass(frozen=True)
class Reference:
    """An object with the `id` of a `target`: in `key`, or by way of `key`Ref or `key`Selector."""

    argument: str
    key: str
    target: Key
    # Whether the manifest has a list of these, and the argument is a list of ids.
    many: bool = False


@dataclass(frozen=True)
class Addresses:
    """An object with `ip` or `ipBlockConfig` (which has an `index`); with `many`, it has `ips` or
    `ipsBlockConfigs` (each with `indexes`, or none for all). Each of those is a reference to an IPBlock by
    the key `ipBlockId`, whose addresses are its attribute `ips`. A literal wins.
    """

    argument: str
    many: bool = False


@dataclass(frozen=True)
class Shares:
    """A list whose items each give one block, from their `resourceShare`. Where that has no `resourceId`, it
    is the `id` of the object that the item's `version` (an apiVersion), `kind` and `name` select.
    """

    argument: str


@dataclass(frozen=True)
class Credentials:
    """An object that gives a block with `username` and `password`. With a `source` other than None, they are
    the keys of the JSON in its `secretRef`, `env` or `fs`.
    """

    argument: str = "credentials"


@dataclass(frozen=True)
class Kind:
    type: str
    irregular: Mapping[str, Reference | Addresses | Shares | Credentials] = field(default_factory=dict)
    # Arguments that Crossplane sends for a field that is left out, where our default is another.
    defaults: Mapping[str, object] = field(default_factory=dict)
    # Paths of the fields that hold a secret. Their arguments are sensitive.
    secrets: tuple[str, ...] = ()
    # From each key of the connection secret to its attribute, or to None for the manifest's own name.
    connection: Mapping[str, str | None] = field(default_factory=dict)
    # The argument that ends the import id, where the external name is not the object's id.
    identified_by: str | None = None

    @property
    def import_id(self) -> tuple[str | None, ...]:
        """The arguments to join with "/". None stands for the `crossplane.io/external-name` annotation."""
        return (*TYPES[self.type].parents(), self.identified_by)


def _key(group: str, kind: str) -> Key:
    return f"{group}.{DOMAIN}", kind


def _config(stem: str, group: str, kind: str, within: str = "") -> dict[str, Reference]:
    return {f"{within}{stem}Config": Reference(f"{snake_case(stem)}_id", f"{stem}Id", _key(group, kind))}


def _cluster(group: str, kind: str) -> dict[str, Reference]:
    return {"clusterConfig": Reference("cluster_id", "ClusterId", _key(group, kind))}


IP_BLOCK = _key("compute", "IPBlock")
_DATACENTER = _config("datacenter", "compute", "Datacenter")
_SERVER = _config("server", "compute", "Server")
_LAN = _config("lan", "compute", "Lan")
_NIC = _config("nic", "compute", "Nic")
_CONNECTIONS = {f"connections.{path}": reference for path, reference in (_DATACENTER | _LAN).items()}
_PASSWORD = ("credentials.password",)

KINDS: Mapping[Key, Kind] = {
    _key("compute", "Datacenter"): Kind("ionos_datacenter"),
    _key("compute", "Server"): Kind("ionos_server", _DATACENTER | _config("volume", "compute", "Volume")),
    _key("compute", "CubeServer"): Kind(
        "ionos_cube_server",
        _DATACENTER | _config("backupUnit", "backup", "BackupUnit", within="volume."),
        secrets=("volume.imagePassword", "volume.userData"),
    ),
    _key("compute", "Volume"): Kind(
        "ionos_volume",
        _DATACENTER | _config("backupUnit", "backup", "BackupUnit"),
        secrets=("imagePassword", "userData"),
    ),
    _key("compute", "Lan"): Kind(
        "ionos_lan",
        _DATACENTER | {"pcc": Reference("pcc_id", "PrivateCrossConnectId", _key("compute", "Pcc"))},
    ),
    _key("compute", "Nic"): Kind(
        "ionos_nic", {**_DATACENTER, **_SERVER, **_LAN, "ipsConfigs": Addresses("ips", many=True)}
    ),
    _key("compute", "FirewallRule"): Kind(
        "ionos_firewall_rule",
        {
            **_DATACENTER,
            **_SERVER,
            **_NIC,
            "sourceIpConfig": Addresses("source_ip"),
            "targetIpConfig": Addresses("target_ip"),
        },
    ),
    _key("compute", "IPFailover"): Kind(
        "ionos_ip_failover", {**_DATACENTER, **_LAN, **_NIC, "ipConfig": Addresses("ip")}, identified_by="ip"
    ),
    IP_BLOCK: Kind("ionos_ip_block"),
    _key("compute", "Pcc"): Kind("ionos_pcc"),
    _key("compute", "S3Key"): Kind("ionos_s3_key", secrets=("secretKey",)),
    _key("compute", "User"): Kind(
        "ionos_user",
        defaults={"active": False},
        secrets=("password",),
        connection={"email": "email", "password": "password"},
    ),
    _key("compute", "Group"): Kind(
        "ionos_group",
        {
            "userConfig": Reference("user_ids", "userId", _key("compute", "User"), many=True),
            "sharedResourcesConfig": Shares("resource_share"),
        },
    ),
    _key("k8s", "Cluster"): Kind(
        "ionos_k8s_cluster",
        connection={
            "kubeconfig": "kubeconfig",
            "server": "server",
            "caData": "ca_data",
            "token": "token",
            "name": None,
        },
    ),
    _key("k8s", "NodePool"): Kind(
        "ionos_k8s_node_pool",
        {
            **_DATACENTER,
            **_config("cluster", "k8s", "Cluster"),
            **_config("lan", "compute", "Lan", within="lans."),
            "publicIpsConfigs": Addresses("public_ips", many=True),
        },
    ),
    _key("alb", "ApplicationLoadBalancer"): Kind(
        "ionos_application_load_balancer",
        {
            **_DATACENTER,
            "listenerLanConfig": Reference("listener_lan_id", "lanId", _key("compute", "Lan")),
            "targetLanConfig": Reference("target_lan_id", "lanId", _key("compute", "Lan")),
            "ipsConfig": Addresses("ips", many=True),
        },
    ),
    _key("alb", "ForwardingRule"): Kind(
        "ionos_forwarding_rule",
        {
            **_DATACENTER,
            **_config("applicationLoadBalancer", "alb", "ApplicationLoadBalancer"),
            **_config("targetGroup", "alb", "TargetGroup", within="httpRules."),
            "listenerIpConfig": Addresses("listener_ip"),
        },
    ),
    _key("alb", "TargetGroup"): Kind("ionos_target_group"),
    _key("backup", "BackupUnit"): Kind("ionos_backup_unit", secrets=("password",)),
    _key("dbaas", "PostgresCluster"): Kind(
        "ionos_postgres_cluster", {**_CONNECTIONS, "credentials": Credentials()}, secrets=_PASSWORD
    ),
    _key("dbaas", "PostgresUser"): Kind(
        "ionos_postgres_user",
        {**_cluster("dbaas", "PostgresCluster"), "credentials": Credentials()},
        secrets=_PASSWORD,
    ),
    _key("dbaas.mongo", "MongoCluster"): Kind("ionos_mongo_cluster", _CONNECTIONS),
    _key("dbaas.mongo", "MongoUser"): Kind(
        "ionos_mongo_user",
        {**_cluster("dbaas.mongo", "MongoCluster"), "credentials": Credentials()},
        secrets=_PASSWORD,
    ),
    _key("dataplatform", "DataplatformCluster"): Kind("ionos_dataplatform_cluster", _DATACENTER),
    _key("dataplatform", "DataplatformNodepool"): Kind(
        "ionos_dataplatform_node_pool", _DATACENTER | _cluster("dataplatform", "DataplatformCluster")
    ),
}
