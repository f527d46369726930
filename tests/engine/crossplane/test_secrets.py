import base64
import gzip
import json

import pytest

from tests.support.manifests import datacenter, manifest, provider_config, user

REFERENCE = {"namespace": "infra", "name": "ionos", "key": "credentials"}


def secret(**content):
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "ionos", "namespace": "infra"},
        **content,
    }


@pytest.fixture
def secrets_manager(stack, moto):
    stack.env |= moto.env
    return moto.client("secretsmanager")


@pytest.mark.parametrize("source", ["Environment", "Filesystem", "Secret"])
def test_a_provider_configs_token_is_used_and_never_shown(stack, source):
    token = stack.env.pop("IONOS_TOKEN")
    content = stack.env["CREDENTIALS"] = json.dumps({"token": token})
    stack.write("\ufeff" + content, "credentials.json")
    selector = {
        "Environment": {"env": {"name": "CREDENTIALS"}},
        "Filesystem": {"fs": {"path": "credentials.json"}},
        "Secret": {"secretRef": REFERENCE},
    }[source]
    stored = [secret(data={"credentials": base64.b64encode(content.encode()).decode()})] * (
        source == "Secret"
    )
    stack.put(
        provider_config("ours", source=source, **selector),
        datacenter(providerConfigRef={"name": "ours"}),
        *stored,
    )
    shown = [
        stack(*it).out for it in (("plan", "-out=saved"), ("show", "-json", "saved"), ("apply", "saved"))
    ]
    assert "1 added" in shown[-1]
    shown += [
        (stack.folder / "terraform.tfstate").read_text(),
        str(gzip.decompress((stack.folder / "saved").read_bytes())),
    ]
    assert not any(token in it for it in shown)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("", "is not set"),
        ("hunter2", "must hold a JSON object"),
        ('{"host_url": "hunter2"}', 'the key "token" or "user"'),
        ('{"user": "a", "password": "hunter2!"}', "must be in base64"),
    ],
)
def test_unusable_credentials_are_explained_and_not_quoted(stack, content, said):
    stack.env["CREDENTIALS"] = content
    refusal = stack.put(
        provider_config(source="Environment", env={"name": "CREDENTIALS"}), datacenter()
    ).refusal("plan")
    assert said in refusal and "stack.yaml line" in refusal and "hunter2" not in refusal


def test_a_password_comes_from_secrets_manager_and_connection_details_go_there(stack, cloud, secrets_manager):
    login = {"credentials": {"username": "app", "password": "hunter2-hunter2"}}
    secrets_manager.create_secret(Name="infra/ionos", SecretString=json.dumps(login))
    sizes = {"instances": 1, "cores": 1, "ram": 2048, "storageSize": 20480, "storageType": "HDD"}
    fields = {"displayName": "db", "postgresVersion": "15", "location": "de/txl", **sizes}
    fields |= {
        "synchronizationMode": "ASYNCHRONOUS",
        "credentials": {"source": "Secret", "secretRef": REFERENCE},
    }
    fields["connections"] = [
        {
            "cidr": "192.168.1.100/24",
            "datacenterConfig": {"datacenterIdRef": {"name": "main"}},
            "lanConfig": {"lanId": "1"},
        }
    ]
    published = user(writeConnectionSecretToRef={"namespace": "apps", "name": "ada"})
    shown = stack.put(datacenter(), manifest("PostgresCluster", "db", fields, "dbaas"), published).apply().out
    assert "hunter2" not in shown + stack("show").out
    assert stack.attributes()["ionos_postgres_cluster.db"]["credentials"] == [login["credentials"]]
    details = {"email": "ada@example.org", "password": "hunter2-hunter2"}
    assert json.loads(secrets_manager.get_secret_value(SecretId="apps/ada")["SecretString"]) == details
    assert stack.outputs() == {"ionos_user__ada": details}
    stack.settled()
