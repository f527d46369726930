from tests.support.cloudstack.store import id_of
from tests.support.contract import Case


def resource(kind, body, name="it"):
    return f'resource "cloudstack_{kind}" "{name}" {{\n{body}\n}}\n'


def nested(name, *lines):
    return f"{name} {{\n" + "\n".join(lines) + "\n}\n"


def acl_rule(*lines, cidr="10.0.0.0/8"):
    return nested("rule", f'cidr_list = ["{cidr}"]', *lines)


def firewall_rule(*ports, cidr="10.0.0.0/8"):
    listed = ", ".join(f'"{it}"' for it in ports)
    return nested("rule", f'cidr_list = ["{cidr}"]', 'protocol = "tcp"', f"ports = [{listed}]")


def forward(port, *more):
    machine = "virtual_machine_id = cloudstack_instance.web.id"
    return nested(
        "forward", 'protocol = "tcp"', f"private_port = {port}", f"public_port = {port}", machine, *more
    )


ZONE = 'zone = "north"\n'
A_VPC = ZONE + 'cidr = "10.0.0.0/16"\nvpc_offering = "default"\n'
A_NETWORK = ZONE + 'cidr = "10.0.1.0/24"\nnetwork_offering = "isolated"\n'
A_MACHINE = ZONE + 'template = "debian"\nnetwork_id = cloudstack_network.main.id\n'
A_DISK = ZONE + 'name = "data"\ndisk_offering = "custom"\n'
A_TIER = A_NETWORK + "vpc_id = cloudstack_vpc.main.id\n"
SMALL = A_MACHINE + 'service_offering = "small"\n'
ATTACHED = "attach = true\nvirtual_machine_id = cloudstack_instance.web.id\n"
IN_NETWORK = "network_id = cloudstack_network.main.id\n"
IN_VPC = "vpc_id = cloudstack_vpc.main.id\n"
ON_ADDRESS = "ip_address_id = cloudstack_ipaddress.main.id\n"
ON_ACL = "acl_id = cloudstack_network_acl.main.id\n"

VPC = resource("vpc", A_VPC + 'name = "main"', "main")
NETWORK = resource("network", A_NETWORK + 'name = "main"', "main")
MACHINE = NETWORK + resource("instance", SMALL + 'name = "web"', "web")
ADDRESS = resource("ipaddress", IN_NETWORK, "main")
ACL = VPC + resource("network_acl", IN_VPC + 'name = "main"', "main")
PING = nested("rule", 'cidr_list = ["0.0.0.0/0"]', 'protocol = "icmp"', "icmp_type = 8", "icmp_code = 0")
SSH = acl_rule('protocol = "tcp"', 'port = "22"')

CASES = [
    Case(
        "cloudstack_vpc",
        "createVPC",
        A_VPC + 'name = local.name\nproject = "shop"\ntags = { a = "1", b = "2" }',
        A_VPC + 'name = "other"\nproject = "shop"\ndisplay_text = "A ~*+é"\ntags = { a = "3", c = "4" }',
        import_id="shop/{id}",
    ),
    Case(
        "cloudstack_network",
        "createNetwork",
        A_TIER + "name = local.name",
        A_TIER.replace("isolated", "tier") + ON_ACL + 'name = "other"\nnetwork_domain = "example.test"',
        ACL,
    ),
    Case(
        "cloudstack_network",
        "createNetwork",
        f'name = local.name\ncidr = "10.0.2.0/24"\nzone = "{id_of("north")}"\n'
        f'network_offering = "{id_of("shared")}"',
        None,
        variant="by_ids",
        import_id=None,
    ),
    Case("cloudstack_network_acl", "createNetworkACLList", IN_VPC + "name = local.name", None, VPC),
    Case(
        "cloudstack_network_acl_rule",
        "createNetworkACL",
        ON_ACL + "managed = true\n" + SSH,
        ON_ACL
        + "managed = true\n"
        + SSH.replace("/8", "/16")
        + PING
        + acl_rule('protocol = "all"', 'action = "deny"'),
        ACL,
        once_deleted="update",
    ),
    Case(
        "cloudstack_ipaddress",
        "associateIpAddress",
        IN_NETWORK + 'tags = { a = "1" }',
        IN_NETWORK + 'tags = { a = "2" }',
        NETWORK,
    ),
    Case(
        "cloudstack_firewall",
        "createFirewallRule",
        ON_ADDRESS + "managed = true\n" + firewall_rule("80"),
        ON_ADDRESS + "managed = true\n" + firewall_rule("80", "1000-2000") + PING,
        NETWORK + ADDRESS,
        import_id=None,
        once_deleted="update",
    ),
    Case(
        "cloudstack_port_forward",
        "createPortForwardingRule",
        ON_ADDRESS + "managed = true\n" + forward(80),
        ON_ADDRESS
        + "managed = true\n"
        + forward(443)
        + forward(90, "private_end_port = 95", "public_end_port = 95"),
        MACHINE + ADDRESS,
        import_id=None,
        once_deleted="update",
    ),
    Case(
        "cloudstack_instance",
        "deployVirtualMachine",
        SMALL + 'root_disk_size = 12\nuser_data = "#!/bin/sh"\ndetails = { rootDiskController = "scsi" }',
        A_MACHINE + 'service_offering = "large"\nname = "other"\ngroup = "web"\ntags = { a = "1" }\n'
        'keypair = "ops"\naffinity_group_names = ["apart"]\nexpunge = true',
        NETWORK,
        not_imported=("keypair", "affinity_group_names", "expunge"),
    ),
    Case("cloudstack_disk", "createVolume", A_DISK + "size = 5", A_DISK + ATTACHED + "size = 10", MACHINE),
    Case(
        "cloudstack_disk",
        "createVolume",
        A_DISK + ATTACHED + "size = 5\ndevice_id = 4",
        A_DISK.replace("custom", "twenty") + "attach = false",
        MACHINE,
        variant="attached",
    ),
    Case(
        "cloudstack_nic",
        "addNicToVirtualMachine",
        "network_id = cloudstack_network.back.id\nvirtual_machine_id = cloudstack_instance.web.id",
        None,
        MACHINE + resource("network", A_NETWORK + 'name = "back"', "back"),
        import_id="{virtual_machine_id}/{id}",
    ),
]
