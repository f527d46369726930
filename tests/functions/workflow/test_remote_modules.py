import os
import tempfile
import uuid

import pytest

from engine.diagnostics import DiagnosticError
from functions.stores import modules
from functions.stores.cloud import AwsCloud
from functions.stores.models import Stack
from functions.workflow.evaluation import open_stack, plan_stack
from tests.support.module_host import hosting, packed, self_signed
from tests.support.runner import BUCKET, LOCKS, ROLE, data, source, storage


def module(word):
    return {
        "main.tf": 'resource "terraform_data" "a" { input = file("${path.module}/word") }\n',
        "word": word,
    }


def calling(address, more=""):
    return {"app/main.tf": f'module "m" {{\nsource = "{address}"\n{more}\n}}\n'}


def host_of(url):
    return url.partition("://")[2]


@pytest.fixture
def certificate(tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(self_signed(tmp_path / "loopback.pem")))
    return tmp_path / "loopback.pem"


@pytest.fixture
def says(ministack, monkeypatch, tmp_path):
    ministack.activate(monkeypatch)
    storage(ministack)

    def plan(files, *allowed):
        cloud = AwsCloud(
            BUCKET, LOCKS, ROLE.format("plan"), None, os.environ, module_hosts=[*map(host_of, allowed)]
        )
        stack, repository = Stack(name="app", path="app", branch="main"), f"acme/{uuid.uuid4().hex}"
        scratch = tmp_path / uuid.uuid4().hex
        scratch.mkdir()
        with monkeypatch.context() as patch:
            patch.setattr(tempfile, "tempdir", str(scratch))
            try:
                opened = open_stack(cloud, repository, stack, source(files).files("app"), write=False)
            finally:
                assert list(scratch.iterdir()) == []
        return plan_stack(cloud, repository, opened).changes[0].after.raw["input"].raw

    return plan


def test_a_registry_module_comes_only_through_listed_hosts(says, certificate):
    with hosting(certificate) as registry, hosting(certificate) as downloads:
        downloads.serve("/m.zip", packed({f"inner/{name}": text for name, text in module("one").items()}))
        registry.publish("acme/thing/aws", {"1.0.0": f"{downloads.url}/m.zip//inner", "2.0.0": "nowhere"})
        files = calling(f"{host_of(registry.url)}/acme/thing/aws", 'version = "~> 1.0"')
        for allowed in ([], [registry.url]):
            with pytest.raises(DiagnosticError, match=r"main.tf:2: Module host not allowed"):
                says(files, *allowed)
        assert not downloads.requests
        assert says(files, registry.url, downloads.url) == "one"


def test_a_redirect_to_another_host_is_not_followed(says):
    with hosting() as listed, hosting() as other:
        listed.serve("/m.zip", status=302, headers={"Location": f"{other.url}/m.zip"})
        with pytest.raises(DiagnosticError, match="Module host not allowed"):
            says(calling(f"{listed.url}/m.zip"), listed.url)
        assert not other.requests


def test_git_takes_a_branch_a_tag_or_a_sha_of_a_public_repository(says, gitea):
    repository = gitea.new_repository(module("first"))
    first = repository.api("GET", "/branches/main")["commit"]["id"]
    repository.api("POST", "/tags", {"tag_name": "v1", "target": first, "message": "An annotated tag"})
    repository.push("main", {"word": "second"}, "Second")
    address = f"git::{gitea.url}/{repository.full_name}.git"
    with pytest.raises(DiagnosticError, match="no credential for private repositories"):
        says(calling(address), gitea.url)
    repository.api("PATCH", "", {"private": False})
    found = [
        says(calling(address + query), gitea.url) for query in ("", "?ref=main", "?ref=v1", f"?ref={first}")
    ]
    assert found == ["second", "second", "first", "first"]
    with pytest.raises(DiagnosticError, match="has no v9"):
        says(calling(f"{address}?ref=v9"), gitea.url)
    with pytest.raises(DiagnosticError, match="Module host not allowed"):
        says(calling(address))


def test_s3_needs_no_listing(says, ministack):
    name = f"modules-{uuid.uuid4().hex}"
    ministack.client("s3").create_bucket(Bucket=name)
    ministack.client("s3").put_object(Bucket=name, Key="m.zip", Body=packed(module("stored")))
    # AWS_ENDPOINT_URL sends the request to loopback.
    assert says(calling(f"s3::https://s3.us-east-1.amazonaws.com/{name}/m.zip")) == "stored"


@pytest.mark.parametrize(
    "address",
    [
        "{folder}",
        "git::file://{folder}",
        "git::ssh://git@127.0.0.1:9/m.git",
        "hg::http://127.0.0.1:9/m",
        "s3::http://127.0.0.1:9/bucket/m.zip",
        "s3::https://s3.amazonaws.com/bucket/m.zip?aws_profile=other",
    ],
)
def test_what_would_read_the_disk_run_a_program_or_carry_credentials_off_is_refused(says, tmp_path, address):
    (tmp_path / "main.tf").write_text(data("a", "from the disk"))
    with pytest.raises(DiagnosticError, match=r"not allowed|aws_profile"):
        says(calling(address.format(folder=tmp_path)), "http://127.0.0.1:9")


def test_a_module_cannot_read_outside_the_repository_or_be_too_large(says, monkeypatch, tmp_path):
    (tmp_path / "secret").write_text("hunter2")
    reading = (
        f'resource "terraform_data" "a" {{ input = file("${{path.module}}/{"../" * 30}{tmp_path}/secret") }}'
    )
    with hosting() as host:
        host.serve("/m.zip", packed({"main.tf": reading}))
        with pytest.raises(DiagnosticError, match="outside the repository"):
            says(calling(f"{host.url}/m.zip"), host.url)
        monkeypatch.setattr(modules, "MAX_MODULE_BYTES", 10)
        with pytest.raises(DiagnosticError, match="too large"):
            says(calling(f"{host.url}/m.zip"), host.url)


def test_a_module_that_changes_after_the_review_holds_the_apply(runner):
    with hosting() as host:
        runner.module_hosts.append(host_of(host.url))
        host.serve("/m.zip", packed(module("reviewed")))
        number = runner.propose(calling(f"{host.url}/m.zip"))
        host.serve("/m.zip", packed(module("slipped in")))
        assert "### Apply held" in runner.merge(number)
        host.serve("/m.zip", packed(module("reviewed")))
        runner.applying(retry=True).complete()
    assert runner.inputs() == {"a": "reviewed"}


def test_a_resumed_apply_downloads_nothing(runner):
    with hosting() as host:
        runner.module_hosts.append(host_of(host.url))
        host.serve("/m.zip", packed(module("reviewed")))
        runner.host.merge(runner.propose(calling(f"{host.url}/m.zip")))
        run = runner.applying().until("work")
        run.step(deadline=0)
        assert runner.is_locked()
        host.serve("/m.zip", status=404)
        run.complete()
    assert runner.inputs() == {"a": "reviewed"}
