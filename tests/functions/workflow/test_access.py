"""A stack's roles, secrets, states, uploads and provisioners. In tests/e2e, IAM enforces them."""

import base64
import dataclasses
import gc
import hashlib
import json
import tempfile

import pytest

from engine.apply.result import Outcome
from engine.diagnostics import DiagnosticError
from engine.ports.store import LockLost, StateLocked
from engine.values.value import SENSITIVE, string
from functions.reports.summary import whole_diff
from functions.stores import locations
from functions.stores.grants import Grants
from functions.workflow.review import news, review_of
from functions.workflow.settings import parse_settings
from functions.workflow.source import Source
from providers.aws_session import AssumeRole
from tests.support.access import Bench, backend, outputs
from tests.support.backends import StateServer, running_consul
from tests.support.module_host import packed
from tests.support.runner import BUCKET, ROLE, MemoryTree, data

ROLES = {"plan_role": ROLE.format("plan-{folder}"), "apply_role": ROLE.format("apply-{folder}")}
CALLER = 'data "aws_caller_identity" "it" {}\noutput "caller" { value = data.aws_caller_identity.it.arn }\n'


@pytest.fixture
def bench(ministack, monkeypatch):
    return Bench(ministack, monkeypatch)


def refused(reason):
    return pytest.raises(DiagnosticError, match=reason)


# Settings

MISTAKES = {
    "plan_role: admin": "plan_role must look like arn:aws:iam",
    f"plan_role: {ROLE.format('a')}": "both plan_role and apply_role",
    f"plan_role: {ROLE.format('a')}\n    apply_role: {ROLE.format('a')}": "must not plan with its apply_role",
    "secrets: {a: prod/db}": r"secrets.a must be \{secret: NAME\}",
    "secrets: {a: {secret: x, parameter: y}}": r"secrets.a must be \{secret: NAME\}",
    "secrets: {a: {secret: x, field: y}}": 'perhaps with a "key"',
    "secrets: {a: {secret: 'x/{foldr}'}}": "has {foldr}, but the placeholders are",
    "environment: {A: [1]}": "environment.A must be text",
    "environment: {A: }": "environment.A must be text",
    "environment: {A=B: x}": "not the name of an environment variable",
    "environment: {AWS_ACCESS_KEY_ID: x}": "replace the stack's role",
    "environment: {https_proxy: x}": "send its credentials elsewhere",
    "environment: {IONOS_API_URL: x}": "send its credentials elsewhere",
    "apply_environment: {LD_PRELOAD: x}": "which code is loaded",
    "environment: {TF_VAR_a: x}": 'Use "variables" or "secrets"',
    "backend_config: {key: {secret: x}}": 'not for "key"',
    "backend_config: {key: '{stack}.tfstate'}": "has {stack}",
    "module_tokens: {'https://git.test': {secret: x}}": "not a host's name",
    "state_location: bucket/key": "must look like s3://BUCKET/KEY",
}


@pytest.mark.parametrize("line", MISTAKES)
def test_a_mistake_in_the_settings_is_named_with_its_line(line):
    with refused(rf"mergeform.yaml:[23]: Invalid setting.*{MISTAKES[line]}"):
        parse_settings(f"stacks:\n  - path: app\n    {line}\n".encode(), "main")


def test_each_folder_of_a_glob_gets_its_own_role_and_state(bench):
    bucket, config = bench.bucket(), {"key": "{path}/{workspace}.tfstate"}
    text = backend("s3", bucket=bucket, key="outranked", use_lockfile=True) + CALLER
    for folder in ("dev", "prod"):
        plan = bench.plan(text, path=f"envs/{folder}", backend_config=config, **ROLES)
        assert f"assumed-role/plan-{folder}/" in outputs(plan)["caller"]
        assert plan.state_location == f"s3://{bucket}/envs/{folder}/default.tfstate"
    with refused("folder cannot be used"):
        bench.plan(text, path="envs/*", **ROLES)
    with refused("declares no backend"):
        bench.plan(CALLER, backend_config=config)


# Grants


def test_grants_add_up_by_repository():
    grants = Grants.parse(
        "\ufeff# Shared\r\nAcme/*: secret={name}/* state=s3://states/{owner}/{name}/*;\r\n"
        "\r\nacme/ops: provisioners;"
    )
    assert grants.allows("acme/shop", "secret", "shop/db")
    assert grants.allows("acme/shop", "state", "s3://states/acme/shop/a")
    assert grants.allows("acme/ops", "provisioners")
    assert not grants.allows("acme/shop", "secret", "ops/db")
    assert not grants.allows("acme/shop", "state", "s3://states/acme/shop2/a")
    assert not grants.allows("acme/shop", "provisioners")
    assert not grants.allows("acme/shop", "role", "default")
    assert not grants.allows("other/shop", "secret", "shop/db")
    for text in ("acme/shop role=*", "acme/shop: roles=*", "acme/shop: state=bucket"):
        with refused("grants are invalid"):
            Grants.parse(text)


def test_a_wildcard_in_a_host_stays_there():
    assert locations.covers("https://*.acme.test/*", "https://a.acme.test/x")
    assert not locations.covers("https://*.acme.test/*", "https://other.test/.acme.test/x")
    assert not locations.covers("s3://states", "s3://states-2/x")
    assert not locations.covers("s3://b/[a-z]?", "s3://b/ab")


def test_a_repositorys_own_parameter_adds_to_the_templates_grants(bench):
    ssm, path = bench.aws.client("ssm"), f"/{bench.name}/access"
    with refused("Cannot read the deployment's grants"):
        Grants.read(ssm, path, "acme/a")
    stored = {
        "keep-out-policy": "arn",
        "grants/template": "*: role=default",
        "grants/acme/a": "*: provisioners",
    }
    for name, value in stored.items():
        ssm.put_parameter(Name=f"{path}/{name}", Type="String", Value=value)
    for repository, has_more in [("acme/a", True), ("acme/b", False)]:
        grants = Grants.read(ssm, path, repository)
        assert grants.allows(repository, "role", "default")
        assert grants.allows(repository, "provisioners") is has_more


UNGRANTED = {
    "role=.*role/plan-app": (ROLES, f"role={ROLE.format('apply-*')}"),
    "role=.*role/apply-app": (ROLES, f"role={ROLE.format('plan-*')}"),
    "role=default": ({}, "role=arn:*"),
    r"role=.*role/\*": ({"assume_roles": [ROLE.format("*")]}, f"role=default role={ROLE.format('a*')}"),
    "secret=theirs/a": ({"environment": {"A": {"secret": "theirs/a"}}}, "role=* secret=ours/*"),
    "secret=theirs/b": ({"apply_environment": {"A": {"secret": "theirs/b"}}}, "role=* secret=ours/*"),
}


@pytest.mark.parametrize("grant", UNGRANTED)
def test_a_plan_refuses_what_the_deployment_does_not_grant(bench, grant):
    keys, granted = UNGRANTED[grant]
    bench.grants = f"{bench.repository}: {granted}; acme/other: role=* secret=*"
    with refused(f"Not granted.*{bench.repository}: {grant}"):
        bench.plan(data("a", 1), **keys)


# Roles


def test_a_provider_assumes_only_listed_roles(bench):
    text = f'provider "aws" {{\nassume_role {{ role_arn = "{ROLE.format("next")}" }}\n}}\n{CALLER}'
    with refused(r"main.tf:2: .*Role not allowed"):
        bench.plan(text, assume_roles=[ROLE.format("other")])
    assert "assumed-role/next/" in outputs(bench.plan(text, assume_roles=[ROLE.format("n*")]))["caller"]


def chained_policy(bench, **role):
    identity = bench.cloud.identity(bench.open("", assume_roles=[ROLE.format("next")]).scope, write=False)
    return identity.admit_role(AssumeRole(ROLE.format("next"), **role)).policy


def test_a_chained_role_keeps_its_own_policy_beside_the_denials(bench):
    own = {"Effect": "Allow", "Action": "ec2:*", "Resource": "*"}
    statements = json.loads(chained_policy(bench, policy=json.dumps({"Statement": own})))["Statement"]
    assert [it for it in statements if it["Effect"] == "Allow"] == [own]
    assert [it["Action"] for it in statements if it["Effect"] == "Deny"] == ["sts:AssumeRole", "s3:*"]


def test_the_denials_of_many_states_fit_in_a_session_policy(bench):
    def denied():
        policy = chained_policy(bench)
        assert len(policy) < 1850
        return [arn.removeprefix("arn:aws:s3:::") for arn in json.loads(policy)["Statement"][-1]["Resource"]]

    bench.grants += "; acme/other: state=s3://theirs/{name}/*"
    bench.states |= {"a": "s3://states/a", "b": "s3://states/b.tfstate"}
    assert denied() == ["*/*.tfstate*", "states/a*", "theirs/*/*"]
    bench.states |= {f"s{number}": f"s3://states/stack-{number}" for number in range(500)}
    assert denied() == ["*/*.tfstate*", "states/*", "theirs/*"]
    bench.states |= {f"s{number}": f"s3://bucket-{number}/state" for number in range(500)}
    with refused("Too much for a session policy"):
        denied()


# Secrets


def secret_variable(marking="sensitive = true"):
    return f'variable "password" {{ {marking} }}\nresource "terraform_data" "a" {{ input = var.password }}\n'


def test_a_secret_reaches_its_variable_and_is_not_shown(bench):
    name = f"/{bench.name}/password"
    bench.aws.client("ssm").put_parameter(Name=name, Type="SecureString", Value="hunter2")
    keyed = bench.secret({"user": "me", "password": "hunter2"}, "json")
    for place in (bench.secret("hunter2"), {**keyed, "key": "password"}, {"parameter": name}):
        plan = bench.plan(secret_variable(), secrets={"password": place})
        assert plan.changes[0].after.deeply_unmarked().raw["input"].raw == "hunter2"
        assert "hunter2" not in whole_diff(plan)
    for place, reason in [
        ({**keyed, "key": "pass"}, 'with the key "pass"'),
        ({"parameter": name, "key": "password"}, "must be a JSON object"),
        ({"secret": "absent"}, "ResourceNotFoundException"),
    ]:
        with refused(f"Cannot read the secret.*{reason}") as refusal:
            bench.plan(secret_variable(), secrets={"password": place})
        assert "hunter2" not in str(refusal.value)


def test_a_secret_needs_a_variable_that_hides_it(bench):
    secrets = {"password": bench.secret("hunter2")}
    # Unchecked, it would be evaluated into the address of a module.
    leaking = secret_variable("") + 'module "m" { source = "./${var.password}" }\n'
    with refused("main.tf:1: The variable would show a secret") as refusal:
        bench.plan(leaking, secrets=secrets)
    assert "hunter2" not in str(refusal.value)
    with refused('no such variable. Did you mean "passwords"'):
        bench.plan('variable "passwords" { default = 1 }', secrets=secrets)
    with refused("both a secret and another value"):
        bench.plan(secret_variable(), secrets=secrets, variables={"password": "x"})


def test_an_upstream_output_is_held_to_the_same(bench):
    bench.inputs["password"] = string("public")
    assert bench.plan(secret_variable("")).has_changes
    with refused('no variable "password"'):
        bench.plan(data("a", 1))
    bench.inputs["password"] = string("hunter2").marked(SENSITIVE)
    with refused("a sensitive output, so it needs sensitive = true"):
        bench.plan(secret_variable(""))
    assert "hunter2" not in whole_diff(bench.plan(secret_variable()))


@pytest.mark.full
def test_an_ephemeral_secret_stays_out_of_the_plan_and_is_read_again(bench):
    text = 'variable "password" { ephemeral = true }\nresource "aws_ssm_parameter" "p" {\n'
    text += f'name = "/{bench.name}"\ntype = "String"\nvalue_wo = var.password\nvalue_wo_version = 1\n}}\n'
    secrets = {"password": bench.secret("hunter2")}
    assert bench.plan(text, secrets=secrets).variables == {}
    bench.apply(text, secrets=secrets)
    assert bench.aws.client("ssm").get_parameter(Name=f"/{bench.name}")["Parameter"]["Value"] == "hunter2"


def test_the_environment_reaches_providers(bench):
    text = 'data "aws_region" "it" {}\noutput "region" { value = data.aws_region.it.region }\n'
    assert outputs(bench.plan(text, environment={"AWS_DEFAULT_REGION": "eu-west-3"})) == {
        "region": "eu-west-3"
    }


# States


def in_s3(bucket, key, **more):
    return (
        backend("s3", bucket=bucket, key=key, use_lockfile=True, **more) + 'output "word" { value = "up" }\n'
    )


def test_a_state_is_pinned_until_the_settings_allow_a_move(bench):
    bucket = bench.bucket()
    bench.apply(in_s3(bucket, "old"))
    for text in (in_s3(bucket, "new"), data("a", 1)):
        with refused(f"location has changed.*It is in s3://{bucket}/old"):
            bench.plan(text)
    moving = {"state_location": f"s3://{bucket}/new"}
    bench.aws.client("s3").copy_object(Bucket=bucket, Key="new", CopySource=f"{bucket}/old")
    assert not any(bench.plan(in_s3(bucket, key), **moving).has_changes for key in ("old", "new"))
    with refused("location has changed"):
        bench.plan(in_s3(bucket, "third"), **moving)


def test_a_new_stack_cannot_take_anothers_state_or_leave_the_grants(bench):
    bucket = bench.bucket()
    bench.grants = f"*: role=default state=s3://{bucket}/{{name}}/*"
    key = f"{bench.name}/blue/up"
    bench.apply(in_s3(bucket, key), path="up")
    for text, keys in [
        (in_s3(bucket, key), {}),
        (in_s3(bucket, f"{key}.tflock"), {}),
        (in_s3(bucket, f"{key}.journal/head"), {}),
        (in_s3(bucket, "up", workspace_key_prefix=bench.name), {"workspace": "blue"}),
    ]:
        with refused('belongs to another stack.*"up"'):
            bench.plan(text, **keys)
    with refused(f"Not granted.*state=s3://{bucket}/other/app"):
        bench.plan(in_s3(bucket, "other/app"))
    assert bench.plan(in_s3(bucket, f"{key}2")).has_changes
    assert not bench.plan(in_s3(bucket, key), state_location=f"s3://{bucket}/{key}").has_changes


def reading(kind="s3", **config):
    text = f'data "terraform_remote_state" "it" {{\nbackend = "{kind}"\nconfig = {json.dumps(config)}\n}}\n'
    return text + 'output "read" { value = data.terraform_remote_state.it.outputs.word }\n'


@pytest.mark.parametrize("place", ["own backend", "runner's bucket"])
def test_remote_state_is_for_upstream_stacks_and_listed_locations(bench, place):
    text = in_s3(bench.bucket(), "up") if place == "own backend" else 'output "word" { value = "up" }'
    bench.apply(text, path="up")
    location = bench.states["up"]
    bucket, _, key = location.removeprefix("s3://").partition("/")
    text = reading(bucket=bucket, key=key, region="us-east-1")
    with refused('Remote state not allowed.*add "up" to the stack\'s depends_on'):
        bench.plan(text, depends_on=("other",), remote_states=[f"{location}2"])
    assert outputs(bench.plan(text, depends_on=("up",))) == {"read": "up"}
    assert outputs(bench.plan(text, remote_states=[location])) == {"read": "up"}


def test_another_repositorys_outputs_need_a_grant(bench):
    bench.apply('output "word" { value = "up" }', path="up")
    key, listed = f"state/{bench.repository}/up/default.tfstate", {"remote_states": [f"s3://{BUCKET}/*"]}
    bench.repository, bench.states = "acme/other", {}
    with refused("Not granted.*outputs="):
        bench.plan(reading(bucket=BUCKET, key=key), **listed)
    with refused("may stand for another place"):
        bench.plan(reading(bucket=BUCKET, key=f"state/acme/other/../../../{key}"), **listed)
    with refused("Backend not allowed"):
        bench.plan(reading("local", path="terraform.tfstate"), **listed)
    bench.grants += f"; acme/other: outputs=s3://{BUCKET}/{key}"
    assert outputs(bench.plan(reading(bucket=BUCKET, key=key), **listed)) == {"read": "up"}


@pytest.fixture
def server(bench):
    with StateServer().running() as running:
        bench.grants += f" state={running.url}*"
        yield running


def on_http(url, **more):
    return backend("http", **{"address": url, "lock_address": url, "unlock_address": url, **more})


def test_an_http_state_gets_each_phases_own_password(bench, server):
    keys = {
        "backend_config": {"username": bench.secret("robot", "user")},
        "environment": {"TF_HTTP_PASSWORD": bench.secret("reads", "plan")},
        "apply_environment": {"TF_HTTP_PASSWORD": bench.secret("writes", "apply")},
    }

    def logins():
        seen = {base64.b64decode(headers["Authorization"][6:]) for *_, headers in server.requests}
        server.requests.clear()
        return seen

    planning = []
    bench.apply(on_http(server.url) + data("a", "kept"), lambda: planning.append(logins()), **keys)
    assert (planning, logins()) == ([{b"robot:reads"}], {b"robot:writes"})
    assert b"kept" in server.state
    assert server.holder is None


def test_an_http_backend_is_not_asked_before_it_is_admitted(bench, server):
    bench.states["up"] = server.url
    for text, reason in [
        (on_http(f"{server.url}?alias"), "belongs to another stack"),
        (on_http(f"{server.url}/"), "belongs to another stack"),
        (on_http(f"{server.url}2/%2e%2e/state"), "may stand for another place"),
        (on_http(f"{server.url}2", lock_address=server.url, lock_method="DELETE"), "must be the address"),
        (backend("http", address=f"{server.url}2"), "has no lock"),
        (reading("http", address=server.url), "Remote state not allowed"),
    ]:
        with refused(reason):
            bench.plan(text)
    assert not server.requests


def test_an_http_states_journal_and_lock_outlive_a_function(bench, server):
    def store():
        return bench.open(on_http(server.url), write=True).store

    dead = store()
    stalled = dead.lock("OperationTypeApply", "first")
    dead.journal.append(b"intent")
    stalled.suspend(1)
    with pytest.raises(StateLocked):
        store().lock("OperationTypeApply", "second")
    bench.seconds_ahead = 600
    heir = store()
    lock = heir.lock("OperationTypeApply", "second")
    assert heir.journal.read() == [b"intent"]
    with pytest.raises(LockLost):
        dead.write(b"{}")
    stalled.release()
    assert (json.loads(server.holder)["ID"], server.state) == (lock.id, None)
    lock.release()
    assert server.holder is None

    server.holder = b'{"ID": "a person"}'
    with pytest.raises(StateLocked, match="a person"):
        store().lock("OperationTypeApply", "third")
    server.holder = None
    store().lock("OperationTypeApply", "fourth").release()


@pytest.mark.full
def test_a_consul_state_is_kept_where_it_is(bench, tmp_path):
    with running_consul(tmp_path) as address:
        bench.grants += f" state=consul://{address}/apps/*"
        text = backend("consul", address=address, path="apps/up") + 'output "word" { value = "up" }\n'
        bench.apply(text, path="up")
        assert not bench.plan(text, path="up").has_changes
        plan = bench.plan(reading("consul", address=address, path="apps/up"), depends_on=("up",))
        assert outputs(plan) == {"read": "up"}
        with refused("belongs to another stack"):
            bench.plan(backend("consul", address=address, path="apps/up", datacenter="dc1"))


# Uploads


def uploading(bucket, source='"../site/index.html"'):
    return f'resource "aws_s3_object" "o" {{\nbucket = "{bucket}"\nkey = "o"\nsource = {source}\n}}\n'


def test_an_object_is_uploaded_from_the_repository_as_it_was_reviewed(bench):
    bucket = bench.bucket()
    files = {"app/main.tf": uploading(bucket), "site/index.html": "reviewed"}
    reviewed = review_of(bench.plan(files), b"key")
    for changed, differences in [({"other": "unrelated"}, 0), ({"site/index.html": "slipped in"}, 1)]:
        assert len(news(reviewed, review_of(bench.plan(files | changed), b"key"))) == differences
    bench.apply(files)
    assert bench.aws.client("s3").get_object(Bucket=bucket, Key="o")["Body"].read() == b"reviewed"
    assert not bench.plan(files).has_changes
    assert ("read", "app/../site/index.html") in bench.files.questions


def test_an_upload_that_cannot_be_reviewed_is_refused_while_planning(bench, tmp_path):
    (tmp_path / "secret").write_text("hunter2")
    for source, reason in [
        (f'"{tmp_path}/secret"', "outside the repository"),
        ('"link"', "outside the repository"),
        ('"absent"', "No such file"),
        ("terraform_data.a.id", "must be known while planning"),
    ]:
        text = uploading("b", source) + data("a", 1)
        with refused(f"main.tf:4: .*{reason}"):
            bench.plan({"app/main.tf": text, "app/link": ("link", f"{tmp_path}/secret")})


def tree_with(files, path, content, **entry):
    tree = MemoryTree(files | {path: path})
    tree._contents[path] = content
    tree.entries[path] = dataclasses.replace(tree.entries[path], size=len(content), **entry)
    return Source(tree)


@pytest.mark.full
def test_a_functions_code_is_uploaded_from_the_repository(bench):
    text = f'resource "aws_lambda_function" "f" {{\nfunction_name = "{bench.name}"\n'
    text += f'role = "{ROLE.format("f")}"\n'
    text += 'handler = "a.b"\nruntime = "python3.13"\nfilename = "code.zip"\n}\n'
    code = packed({"a.py": "def b(*_): pass"})
    source = tree_with({"app/main.tf": text}, "app/code.zip", code)
    assert hashlib.sha256(code).hexdigest() in bench.plan(source).changes[0].unknown_sources.values()
    bench.apply(source)
    found = bench.aws.client("lambda").get_function(FunctionName=bench.name)["Configuration"]
    assert base64.b64decode(found["CodeSha256"]) == hashlib.sha256(code).digest()


# Provisioners


def running(command):
    return data("a", 1, f'provisioner "local-exec" {{ command = {json.dumps(command)} }}')


def test_provisioners_need_both_words_and_never_run_in_a_plan(bench, tmp_path):
    text, granted = running(f"touch {tmp_path}/ran"), f"{bench.grants} provisioners"
    with refused("Not granted.*: provisioners"):
        bench.plan(text, provisioners=True)
    bench.grants = granted
    with refused("Provisioners are turned off"):
        bench.plan(text)
    assert bench.plan(text, provisioners=True).changes[0].provisioners
    assert not (tmp_path / "ran").exists()
    bench.apply(text, provisioners=True)
    assert (tmp_path / "ran").exists()


def test_a_provisioner_has_a_copy_of_the_source_and_the_stacks_credentials_alone(
    bench, tmp_path, monkeypatch
):
    bench.grants += " provisioners"
    monkeypatch.setenv("MERGEFORM_FORGE_SECRET", "the function's")
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    script = f"#!/bin/sh\nenv > {tmp_path}/env; ls > {tmp_path}/names; cat inside; echo $TOKEN; exit 1\n"
    files = {
        "app/main.tf": running("../bin/run"),
        "app/inside": ("link", "../word"),
        "app/outside": ("link", str(tmp_path)),
        "word": "from the copy\n",
    }
    result = bench.apply(
        tree_with(files, "bin/run", script.encode(), executable=True),
        provisioners=True,
        environment={"TOKEN": "for plans", "PORT": 80, "FAST": True},
        apply_environment={"TOKEN": bench.secret("hunter2")},
        **ROLES,
    )
    assert result.outcome is Outcome.FAILED
    assert "from the copy\n(sensitive value)" in result.diagnostics[0].detail
    assert "hunter2" not in repr([result.diagnostics, bench.progress])
    assert (tmp_path / "names").read_text().split() == ["inside", "main.tf"]
    seen = dict(line.split("=", 1) for line in (tmp_path / "env").read_text().splitlines())
    assert (seen["TOKEN"], seen["PORT"], seen["FAST"]) == ("hunter2", "80", "true")
    assert "MERGEFORM_FORGE_SECRET" not in seen
    names = ("aws_access_key_id", "aws_secret_access_key", "aws_session_token")
    sts = bench.aws.client("sts", **{name: seen[name.upper()] for name in names})
    assert "assumed-role/apply-app/" in sts.get_caller_identity()["Arn"]
    del result
    gc.collect()
    assert list(scratch.iterdir()) == []
