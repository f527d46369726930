"""A case for each IONOS type, and pieces of configuration for other tests."""

from tests.support.contract import Case

V6 = "POST /cloudapi/v6"
IN_DC = "datacenter_id = ionos_datacenter.main.id\n"
ON_SERVER = IN_DC + "server_id = ionos_server.main.id\n"


def resource(type_name, body, name="main"):
    return f'resource "ionos_{type_name}" "{name}" {{\n{body}\n}}\n'


def nested(name, *lines):
    return "\n".join([f"\n{name} {{", *lines, "}\n"])


def window(time):
    return nested("maintenance_window", 'day_of_the_week = "Monday"', f'time = "{time}"')


def credentials(username, password):
    return nested("credentials", f'username = "{username}"', f'password = "{password}"')


def user(email, more='password = "first-password"'):
    names = 'first_name = "A"\nlast_name = "B"\nadministrator = false\nforce_sec_auth = false'
    return f'email = "{email}@example.test"\n{names}\n{more}'


DC = resource("datacenter", 'name = "main"\nlocation = "de/txl"')
LANS = resource("lan", IN_DC + "public = true") + resource("lan", IN_DC + "public = false", "private")
IPS = resource("ip_block", 'location = "de/txl"\nsize = 3')
SERVER = resource("server", IN_DC + "cores = 1\nram = 1024")
NIC = resource("nic", ON_SERVER + "lan_id = ionos_lan.main.id\ndhcp = true")
DISK = IN_DC + 'size = 10\ntype = "HDD"\nlicence_type = "LINUX"\n'
BALANCER = IN_DC + "listener_lan_id = ionos_lan.main.id\ntarget_lan_id = ionos_lan.private.id\n"
TARGETS = 'algorithm = "RANDOM"\nprotocol = "HTTP"\n'
BACKUP = 'name = "vault"\nemail = "{}@example.test"\npassword = "{}-password"'
FLAGS = "\n".join(
    f"{name}_hot_{verb} = false"
    for name, verbs in (
        ("cpu", ["plug"]),
        ("ram", ["plug"]),
        ("nic", ["plug", "unplug"]),
        ("disc_virtio", ["plug", "unplug"]),
    )
    for verb in verbs
)
IMAGE = """
image_alias = "ubuntu:latest"
image_password = "imagePassword1"
ssh_keys = ["ssh-ed25519 AAAA"]
user_data = "I2Nsb3VkLWNvbmZpZw=="
backup_unit_id = ionos_backup_unit.main.id
"""
PRIVILEGES = """access_activity_log access_and_manage_certificates access_and_manage_dns
access_and_manage_monitoring create_backup_unit create_flow_log create_internet_access create_k8s_cluster
create_pcc create_snapshot manage_dataplatform manage_dbaas manage_registry reserve_ip s3_privilege"""
POOL = (
    IN_DC
    + """cluster_id = ionos_k8s_cluster.main.id
name = local.name
cores_count = 2
ram_size = 2048
storage_type = "SSD"
storage_size = 20
"""
)
POSTGRES = """postgres_version = "15"
location = "de/txl"
instances = 1
ram = 2048
storage_size = 20480
storage_type = "SSD Premium"
synchronization_mode = "ASYNCHRONOUS"
""" + nested("connections", IN_DC + "lan_id = ionos_lan.private.id", 'cidr = "192.168.1.100/24"')
MONGO = 'mongo_db_version = "6.0"\nlocation = "de/txl"' + nested(
    "connections", IN_DC + "lan_id = ionos_lan.private.id", 'cidr = ["192.168.1.100/24"]'
)
RESTORE = nested("from_backup", 'backup_id = "b-1"', 'recovery_target_time = "2024-05-01T10:00:00Z"')
ENTERPRISE = """type = "sharded-cluster"
edition = "enterprise"
cores = 1
ram = 2048
storage_size = 5120
storage_type = "HDD"
synchronization_mode = "ASYNCHRONOUS"
"""
RULE = (
    IN_DC
    + """application_load_balancer_id = ionos_application_load_balancer.main.id
name = local.name
protocol = "HTTP"
listener_ip = "10.7.0.9"
"""
)
FORWARD = nested("http_rules", 'name = "f"\ntype = "FORWARD"\ntarget_group_id = ionos_target_group.main.id')
STATIC = nested(
    "http_rules", 'name = "s"\ntype = "STATIC"\nresponse_message = "no"\ncontent_type = "text/html"'
)
REDIRECT = nested(
    "http_rules",
    'name = "r"\ntype = "REDIRECT"\nlocation = "https://example.test"\ndrop_query = true',
    nested("conditions", 'type = "QUERY"\ncondition = "EQUALS"\nnegate = true\nkey = "a"\nvalue = "b"'),
)
PLATFORM_POOL = 'cluster_id = ionos_dataplatform_cluster.main.id\nname = local.name\nstorage_type = "HDD"\n'


def share(target, edit):
    return nested("resource_share", f"resource_id = {target}.id", f"edit_privilege = {edit}")


CASES = [
    Case(
        "ionos_datacenter",
        V6 + "/datacenters",
        'name = local.name\nlocation = "de/txl"\ndescription = "first"',
        'name = "renamed"\nlocation = "de/txl"\nsec_auth_protection = true',
        needs=DC + resource("datacenter", 'location = "de/fra"', "unnamed"),
    ),
    Case(
        "ionos_volume",
        V6 + "/datacenters/{}/volumes",
        IN_DC + 'size = 10\ntype = "SSD"' + IMAGE,
        IN_DC + f'size = 20.5\ntype = "SSD"\nname = "data"\nbus = "IDE"\n{FLAGS}' + IMAGE,
        needs=DC + resource("backup_unit", BACKUP.format("a", "a")),
        import_id="{datacenter_id}/{id}",
        not_imported=("image_alias", "image_password", "ssh_keys", "user_data"),
    ),
    Case(
        "ionos_server",
        V6 + "/datacenters/{}/servers",
        IN_DC + "cores = 1\nram = 1024\nvolume_id = ionos_volume.main.id",
        IN_DC
        + 'cores = 2\nram = 2048\nname = "web"\ncpu_family = "AMD_EPYC"\nvolume_id = ionos_volume.other.id',
        needs=DC + resource("volume", DISK) + resource("volume", DISK, "other"),
        import_id="{datacenter_id}/{id}",
    ),
    Case(
        "ionos_server",
        V6 + "/datacenters/{}/servers",
        IN_DC + 'cores = 1\nram = 1024\navailability_zone = "ZONE_1"\nplacement_group_id = "g"\n'
        'boot_cdrom_id = "iso"\nvolume_id = ionos_volume.main.id',
        IN_DC + 'cores = 1\nram = 1024\navailability_zone = "ZONE_1"\nboot_cdrom_id = "other-iso"',
        needs=DC + resource("volume", DISK),
        variant="from_cdrom",
        import_id="{datacenter_id}/{id}",
    ),
    Case(
        "ionos_cube_server",
        V6 + "/datacenters/{}/servers",
        IN_DC + nested("template", 'name = "CUBES XS"') + nested("volume", IMAGE),
        IN_DC
        + 'name = "cube"'
        + nested("template", 'name = "CUBES XS"')
        + nested("volume", IMAGE, 'name = "das"', FLAGS),
        needs=DC + resource("backup_unit", BACKUP.format("a", "a")),
        import_id="{datacenter_id}/{id}",
        not_imported=("volume",),
    ),
    Case(
        "ionos_ip_block",
        V6 + "/ipblocks",
        'location = "de/txl"\nsize = 2',
        'location = "de/txl"\nsize = 2\nname = local.name',
        needs=IPS,
    ),
    Case("ionos_pcc", V6 + "/pccs", "name = local.name", 'name = local.name\ndescription = "link"'),
    Case(
        "ionos_lan",
        V6 + "/datacenters/{}/lans",
        IN_DC + "public = false\npcc_id = ionos_pcc.main.id",
        IN_DC + "public = true\nname = local.name",
        needs=DC + LANS + resource("pcc", ""),
        import_id="{datacenter_id}/{id}",
    ),
    Case(
        "ionos_nic",
        V6 + "/datacenters/{}/servers/{}/nics",
        ON_SERVER + "lan_id = ionos_lan.private.id\ndhcp = true",
        ON_SERVER
        + "lan_id = ionos_lan.main.id\ndhcp = false\nips = ionos_ip_block.main.ips\nname = local.name\n"
        'firewall_active = true\nfirewall_type = "EGRESS"\nvnet = "v"',
        needs=DC + LANS + SERVER + IPS,
        import_id="{datacenter_id}/{server_id}/{id}",
    ),
    Case(
        "ionos_firewall_rule",
        V6 + "/datacenters/{}/servers/{}/nics/{}/firewallrules",
        ON_SERVER + 'nic_id = ionos_nic.main.id\nprotocol = "TCP"\nsource_ip = "192.0.2.0/24"\nname = "ssh"\n'
        'source_mac = "AA:BB:CC:00:11:22"\nport_range_start = 22\nport_range_end = 22',
        ON_SERVER + 'nic_id = ionos_nic.main.id\nprotocol = "TCP"\ntarget_ip = "192.0.2.7"\ntype = "EGRESS"',
        needs=DC + LANS + SERVER + NIC,
        import_id="{datacenter_id}/{server_id}/{nic_id}/{id}",
    ),
    Case(
        "ionos_ip_failover",
        "PATCH /cloudapi/v6/datacenters/{}/lans/{}",
        IN_DC + "lan_id = ionos_lan.main.id\nip = ionos_ip_block.main.ips[0]\nnic_id = ionos_nic.main.id",
        IN_DC + "lan_id = ionos_lan.main.id\nip = ionos_ip_block.main.ips[0]\nnic_id = ionos_nic.other.id",
        needs=DC + LANS + SERVER + IPS + NIC + NIC.replace('"main"', '"other"'),
        import_id="{datacenter_id}/{lan_id}/{ip}",
        echoed_by=("ionos_lan.main",),
    ),
    Case(
        "ionos_user",
        V6 + "/um/users",
        user("a", 'password = "first-password"\ngroup_ids = [ionos_group.main.id]'),
        user("b", 'password = "next-password"\ngroup_ids = [ionos_group.other.id]\nactive = false'),
        needs=resource("group", 'name = "a"') + resource("group", 'name = "b"', "other"),
        not_imported=("password",),
        echoed_by=("ionos_group.main", "ionos_group.other"),
    ),
    Case(
        "ionos_group",
        V6 + "/um/groups",
        "name = local.name\ncreate_data_center = true\nuser_ids = [ionos_user.main.id]"
        + share("ionos_datacenter.main", "false")
        + share("ionos_pcc.main", "true"),
        "name = local.name\nuser_ids = []\n"
        + "\n".join(f"{name} = true" for name in PRIVILEGES.split())
        + share("ionos_datacenter.main", "true")
        + share("ionos_ip_block.main", "false\nshare_privilege = true"),
        needs=DC + IPS + resource("pcc", "") + resource("user", user("a")),
        echoed_by=("ionos_user.main",),
    ),
    Case(
        "ionos_s3_key",
        V6 + "/um/users/{}/s3keys",
        "user_id = ionos_user.main.id\nactive = false",
        "user_id = ionos_user.main.id",
        needs=resource("user", user("a")) + resource("s3_key", "user_id = ionos_user.main.id"),
        import_id="{user_id}/{id}",
    ),
    Case(
        "ionos_backup_unit",
        V6 + "/backupunits",
        BACKUP.format("a", "first"),
        BACKUP.format("b", "next"),
        not_imported=("password",),
    ),
    Case(
        "ionos_application_load_balancer",
        V6 + "/datacenters/{}/applicationloadbalancers",
        BALANCER + "name = local.name",
        BALANCER + 'name = local.name\nips = [ionos_ip_block.main.ips[1]]\nlb_private_ips = ["10.1.0.5/24"]',
        needs=DC + LANS + IPS,
        import_id="{datacenter_id}/{id}",
    ),
    Case(
        "ionos_forwarding_rule",
        V6 + "/datacenters/{}/applicationloadbalancers/{}/forwardingrules",
        RULE + "listener_port = 80" + STATIC + REDIRECT,
        RULE
        + 'listener_port = 443\nclient_timeout = 1000\nserver_certificates_ids = ["c"]'
        + REDIRECT
        + FORWARD,
        needs=DC
        + LANS
        + resource("application_load_balancer", BALANCER + 'name = "a"')
        + resource("target_group", TARGETS + 'name = "a"'),
        import_id="{datacenter_id}/{application_load_balancer_id}/{id}",
    ),
    Case(
        "ionos_target_group",
        V6 + "/targetgroups",
        TARGETS
        + "name = local.name"
        + nested("targets", 'ip = "10.0.0.1"\nport = 80\nweight = 0')
        + nested("http_health_check", 'match_type = "STATUS_CODE"\nresponse = "200"\nnegate = true'),
        TARGETS
        + "name = local.name"
        + nested("targets", 'ip = "10.0.0.2"\nport = 80\nweight = 5\nhealth_check_enabled = true')
        + nested("targets", 'ip = "10.0.0.1"\nport = 80\nweight = 1\nmaintenance_enabled = true')
        + nested("health_check", "retries = 0"),
    ),
    Case(
        "ionos_k8s_cluster",
        V6 + "/k8s",
        'name = local.name\napi_subnet_allow_list = ["192.0.2.7", "198.51.100.0/24"]'
        + nested("s3_buckets", 'name = "audit"'),
        'name = "renamed"\nk8s_version = "1.29.4"\napi_subnet_allow_list = []' + window("03:30:00"),
    ),
    Case(
        "ionos_k8s_node_pool",
        V6 + "/k8s/{}/nodepools",
        POOL
        + 'node_count = 1\nlabels = { a = "b" }\npublic_ips = ionos_ip_block.main.ips'
        + nested("auto_scaling", "min_node_count = 1\nmax_node_count = 2"),
        POOL
        + 'node_count = 2\nannotations = { c = "d" }'
        + window("03:30:00Z")
        + nested(
            "lans",
            "lan_id = ionos_lan.private.id\ndhcp = true",
            nested("routes", 'network = "10.9.0.0/24"\ngateway_ip = "10.1.0.1"'),
        ),
        needs=DC + LANS + IPS + resource("k8s_cluster", 'name = "main"'),
        import_id="{cluster_id}/{id}",
    ),
    Case(
        "ionos_postgres_cluster",
        "POST /databases/postgresql/clusters",
        POSTGRES + "display_name = local.name\ncores = 1" + credentials("admin", "first-password") + RESTORE,
        POSTGRES
        + 'display_name = "renamed"\ncores = 2'
        + credentials("admin", "next-password")
        + RESTORE
        + window("03:30:00"),
        needs=DC + LANS,
        not_imported=("credentials", "from_backup"),
    ),
    Case(
        "ionos_postgres_user",
        "POST /databases/postgresql/clusters/{}/users",
        "cluster_id = ionos_postgres_cluster.main.id" + credentials("app user", "first-password"),
        # A new password is no drift, as IONOS never shows it. test_behaviour.py changes one.
        None,
        needs=DC
        + LANS
        + resource(
            "postgres_cluster",
            POSTGRES + 'display_name = "a"\ncores = 1' + credentials("admin", "first-password"),
        ),
        import_id="{cluster_id}/{id}",
        not_imported=("credentials",),
    ),
    Case(
        "ionos_mongo_cluster",
        "POST /databases/mongodb/clusters",
        MONGO + ENTERPRISE + "display_name = local.name\ninstances = 3\nshards = 2" + RESTORE,
        MONGO
        + ENTERPRISE
        + "display_name = local.name\ninstances = 5\nshards = 3"
        + RESTORE
        + nested("backup", 'location = "de"')
        + nested("bi_connector", "enabled = true"),
        needs=DC + LANS,
        not_imported=("from_backup",),
    ),
    Case(
        "ionos_mongo_user",
        "POST /databases/mongodb/clusters/{}/users",
        "cluster_id = ionos_mongo_cluster.main.id" + credentials("app", "first-password"),
        "cluster_id = ionos_mongo_cluster.main.id"
        + credentials("app", "next-password")
        + nested("user_roles", 'role = "readWrite"\ndatabase = "shop"'),
        needs=DC
        + LANS
        + resource("mongo_cluster", MONGO + 'display_name = "a"\ninstances = 1\ntemplate_id = "t"'),
        import_id="{cluster_id}/{id}",
        not_imported=("credentials",),
    ),
    Case(
        "ionos_dataplatform_cluster",
        "POST /dataplatform/clusters",
        IN_DC + 'name = local.name\nversion = "23.7"',
        IN_DC + 'name = "renamed"\nversion = "23.11"' + window("03:30:00"),
        needs=DC,
    ),
    Case(
        "ionos_dataplatform_node_pool",
        "POST /dataplatform/clusters/{}/nodepools",
        PLATFORM_POOL + 'node_count = 1\nlabels = { a = "b" }\n' + IN_DC,
        PLATFORM_POOL + 'node_count = 2\nannotations = { c = "d" }' + window("03:30:00Z"),
        needs=DC + resource("dataplatform_cluster", IN_DC + 'name = "main"\nversion = "23.11"'),
        import_id="{cluster_id}/{id}",
    ),
]
