"""Crossplane manifests, written briefly."""

from pathlib import Path

import yaml

EXAMPLE = Path(__file__).parents[2] / "examples" / "crossplane"


def manifest(kind, name, fields, group="compute", metadata=None, **spec):
    return {
        "apiVersion": f"{group}.ionoscloud.crossplane.io/v1alpha1",
        "kind": kind,
        "metadata": {"name": name, **(metadata or {})},
        "spec": {"forProvider": fields, **spec},
    }


def datacenter(name="main", fields=None, **more):
    return manifest("Datacenter", name, {"name": name, "location": "de/txl", **(fields or {})}, **more)


def lan(name="lan", config=None, **more):
    config = config or {"datacenterIdRef": {"name": "main"}}
    return manifest("Lan", name, {"public": True, "datacenterConfig": config}, **more)


def user(name="ada", **more):
    fields = {"email": "ada@example.org", "firstName": "A", "lastName": "L", "password": "hunter2-hunter2"}
    return manifest("User", name, fields | {"administrator": False, "forceSecAuth": False}, **more)


def provider_config(name="default", **credentials):
    return {
        "apiVersion": "ionoscloud.crossplane.io/v1alpha1",
        "kind": "ProviderConfig",
        "metadata": {"name": name},
        "spec": {"credentials": credentials},
    }


def adopting(external_name):
    return {"annotations": {"crossplane.io/external-name": external_name}}


def text(*documents):
    return yaml.safe_dump_all(documents, sort_keys=False)
