from tests.support.aws_cases import Case

SUBNETS = """
resource "aws_vpc" "v" {
  cidr_block = "10.0.0.0/16"
}
resource "aws_subnet" "s" {
  count             = 3
  vpc_id            = aws_vpc.v.id
  cidr_block        = "10.0.${count.index}.0/24"
  availability_zone = "us-east-1${["a", "b", "c"][count.index]}"
}
"""
DATABASE = """
    identifier          = local.name
    engine              = "postgres"
    engine_version      = "16.3"
    username            = "app"
    db_name             = "app"
    skip_final_snapshot = true
"""
OPTIONS = 'name = local.name\nengine_name = "mysql"\nmajor_engine_version = "8.0"\n'


def blocks(kind, *items):
    return "".join(
        f"{kind} {{\n" + "".join(f'  {name} = "{value}"\n' for name, value in item.items()) + "}\n"
        for item in items
    )


def attributes(*names):
    return blocks("attribute", *({"name": name, "type": "S"} for name in names))


def index(name, key, projection="ALL", more=""):
    keys = blocks("key_schema", {"attribute_name": key, "key_type": "HASH"})
    return (
        f'global_secondary_index {{\n name = "{name}"\n projection_type = "{projection}"\n{keys}{more}\n}}\n'
    )


def _subnet_group(type_name, creates):
    return Case(
        type_name,
        creates,
        needs=SUBNETS,
        before='name = local.name\nsubnet_ids = slice(aws_subnet.s[*].id, 0, 2)\ntags = { Team = "a" }',
        after='name = local.name\nsubnet_ids = aws_subnet.s[*].id\ndescription = "b"\ntags = { Tier = "b" }',
    )


# The real provider stores null for these after a create, and an empty list after a refresh.
_EMPTY_AFTER_REFRESH = ["domain_dns_ips", "enabled_cloudwatch_logs_exports"]
_TABLE = 'name = local.name\nhash_key = "id"\n'
_PROVISIONED = (
    _TABLE
    + 'range_key = "at"\n'
    + attributes("id", "at", "kind", "owner")
    + blocks("local_secondary_index", {"name": "kinds", "range_key": "kind", "projection_type": "KEYS_ONLY"})
)
_OWNERS = {"name": "owners", "hash_key": "owner", "range_key": "at", "projection_type": "ALL"}

CASES = [
    _subnet_group("aws_db_subnet_group", "CreateDBSubnetGroup"),
    _subnet_group("aws_elasticache_subnet_group", "CreateCacheSubnetGroup"),
    _subnet_group("aws_redshift_subnet_group", "CreateClusterSubnetGroup"),
    Case(
        "aws_db_parameter_group",
        "CreateDBParameterGroup",
        before='name_prefix = "app-"\nfamily = "mysql8.0"\n'
        + blocks("parameter", {"name": "autocommit", "value": 0}, {"name": "time_zone", "value": "UTC"}),
        after='name_prefix = "app-"\nfamily = "mysql8.0"\ntags = { Team = "b" }\n'
        + blocks(
            "parameter",
            {"name": "autocommit", "value": 1},
            {"name": "back_log", "value": 90, "apply_method": "pending-reboot"},
        ),
    ),
    Case(
        "aws_db_option_group",
        "CreateOptionGroup",
        before=OPTIONS + 'option { option_name = "MEMCACHED" }',
        after=OPTIONS
        + 'option {\n option_name = "MARIADB_AUDIT_PLUGIN"\n'
        + blocks("option_settings", {"name": "SERVER_AUDIT_EVENTS", "value": "CONNECT"})
        + "}",
        # The real provider stores a null port after a create, and 0 after a refresh.
        differs_upstream=["option"],
    ),
    Case(
        "aws_db_instance",
        "CreateDBInstance",
        before=DATABASE
        + """
            instance_class    = "db.t4g.micro"
            allocated_storage = 20
            password          = "first-secret"
            tags              = { Team = "a" }
        """,
        after=DATABASE
        + """
            instance_class          = "db.t4g.small"
            allocated_storage       = 30
            password                = "second-secret"
            backup_retention_period = 3
            copy_tags_to_snapshot   = true
            apply_immediately       = true
            tags                    = { Team = "b" }

            enabled_cloudwatch_logs_exports = ["postgresql"]
        """,
        import_id="{identifier}",
        not_imported=["apply_immediately", "password"],
        differs_upstream=_EMPTY_AFTER_REFRESH,
        slow_upstream=True,
    ),
    Case(
        "aws_db_instance",
        "CreateDBInstance",
        variant="write_only",
        before=DATABASE
        + 'instance_class = "db.t4g.micro"\nallocated_storage = 20\n'
        + 'password_wo = "first-secret"\npassword_wo_version = 1',
        after=DATABASE
        + 'instance_class = "db.t4g.small"\nallocated_storage = 20\n'
        + 'password_wo = "second-secret"\npassword_wo_version = 2',
        not_imported=["password_wo_version"],
        differs_upstream=_EMPTY_AFTER_REFRESH,
        slow_upstream=True,
    ),
    Case(
        "aws_dynamodb_table",
        "CreateTable",
        before=_TABLE
        + 'billing_mode = "PAY_PER_REQUEST"\ntags = { Team = "a" }\n'
        + attributes("id", "owner")
        + index("owners", "owner"),
        after=_TABLE
        + 'billing_mode = "PAY_PER_REQUEST"\ntags = { Team = "b" }\n'
        + 'stream_enabled = true\nstream_view_type = "NEW_IMAGE"\n'
        + attributes("id", "kind")
        + index("kinds", "kind", "INCLUDE", 'non_key_attributes = ["size"]')
        + blocks("ttl", {"attribute_name": "expires", "enabled": "true"})
        + blocks("point_in_time_recovery", {"enabled": "true"}),
    ),
    Case(
        "aws_dynamodb_table",
        "CreateTable",
        variant="provisioned",
        before=_PROVISIONED
        + "read_capacity = 2\nwrite_capacity = 1\n"
        + blocks("global_secondary_index", _OWNERS | {"read_capacity": 1, "write_capacity": 1}),
        after=_PROVISIONED
        + "read_capacity = 5\nwrite_capacity = 1\n"
        + blocks("global_secondary_index", _OWNERS | {"read_capacity": 3, "write_capacity": 1}),
    ),
]
