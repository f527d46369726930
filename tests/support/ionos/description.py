"""What the vendor's own SDKs say of the APIs: every operation, and the models of its request and reply."""

import functools
import importlib
import re
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from urllib.parse import urlsplit

PACKAGES = ("ionoscloud", "ionoscloud_dbaas_postgres", "ionoscloud_dbaas_mongo", "ionoscloud_dataplatform")

# What the Python SDKs lack, from the Go SDKs that the Crossplane provider is built on: sdk-go 6.1.11 and
# sdk-go-dbaas-mongo 1.3.1.
_MONGO = {
    **dict.fromkeys(("type", "edition", "storageType"), "str"),
    **dict.fromkeys(("shards", "cores", "ram", "storageSize"), "int"),
    "backup": {"location": "str"},
    "biConnector": {"enabled": "bool", "host": "str", "port": "str"},
}
_ADDED = {
    ("ionoscloud", "ServerProperties"): {"placementGroupId": "str"},
    ("ionoscloud", "NicProperties"): {"vnet": "str"},
    ("ionoscloud_dbaas_mongo", "ClusterProperties"): _MONGO,
    ("ionoscloud_dbaas_mongo", "PatchClusterProperties"): _MONGO,
    ("ionoscloud_dbaas_mongo", "CreateClusterProperties"): {
        **_MONGO,
        "fromBackup": {"snapshotId": "str", "recoveryTargetTime": "datetime"},
    },
}
# Required by a model, but not where it is used here: an enterprise cluster has no template, a reply has no
# password, and a volume is attached by its id alone.
_WAIVED = {
    ("ionoscloud_dbaas_mongo", "CreateClusterProperties", "templateID"),
    ("ionoscloud_dbaas_mongo", "UserProperties", "password"),
    ("ionoscloud", "Volume", "properties"),
}
_PRIMITIVES = {"str": (str,), "int": (int,), "float": (int, float), "bool": (bool,), "object": (dict,)}


@dataclass(frozen=True)
class Operation:
    package: str
    method: str
    # With "{}" for each id.
    template: str
    request: str | None
    reply: str | None
    query: frozenset

    @property
    def name(self):
        return f"{self.method} {self.template}"


@functools.cache
def operations():
    """Read from the generated source, which is the only place where the SDKs keep them."""
    found = []
    for package in PACKAGES:
        module = importlib.import_module(package)
        base = urlsplit(module.Configuration().host).path
        for file in sorted(Path(module.__file__).parent.glob("api/*.py")):
            for text in file.read_text(encoding="utf-8").split("    def "):
                if call := re.search(r"call_api\(\s*'([^']*)', '(\w+)'", text):
                    body = re.search(r"body_params = local_var_params\['(\w+)'\]", text)
                    reply = re.search(r"response_type = '([^']+)'", text)
                    found.append(
                        Operation(
                            package,
                            call[2],
                            base + re.sub(r"\{\w+\}", "{}", call[1]),
                            body and re.search(rf":type {body[1]}: (\w+)", text)[1],
                            reply and reply[1],
                            frozenset(re.findall(r"query_params.append\(\('([\w.]+)'", text)),
                        )
                    )
    # A fixed word wins over an id.
    found.sort(key=lambda operation: operation.template.count("{}"))
    return [(re.compile(operation.template.replace("{}", "[^/]+")), operation) for operation in found]


def operation_for(method, path):
    return next((it for pattern, it in operations() if it.method == method and pattern.fullmatch(path)), None)


def problems(package, kind, value, partial=False, where="body"):
    """How `value` departs from the model `kind`. With `partial`, as in a PATCH, it may leave out members."""
    if value is None:
        return
    if isinstance(kind, dict):
        for key, item in value.items():
            yield from problems(package, kind[key], item, where=f"{where}.{key}") if key in kind else [key]
    elif inner := re.fullmatch(r"list\[(.*)\]|dict\(str, (.*)\)", kind):
        if not isinstance(value, list if inner[1] else dict):
            yield f"{where} must be a {kind}"
            return
        for item in value if inner[1] else value.values():
            yield from problems(package, inner[1] or inner[2], item, where=f"{where}[]")
    elif kind == "datetime":
        datetime.fromisoformat(value)
    elif kind in _PRIMITIVES:
        if type(value) not in _PRIMITIVES[kind]:
            yield f"{where} must be a {kind}"
    else:
        yield from _model_problems(package, kind, value, partial, where)


def _model_problems(package, kind, value, partial, where):
    model = getattr(importlib.import_module(f"{package}.models"), kind)
    if not model.openapi_types:
        if value not in model.allowable_values:
            yield f"{where} must be one of {model.allowable_values}"
        return
    if not isinstance(value, dict):
        yield f"{where} must be an object"
        return
    added = _ADDED.get((package, kind), {})
    yield from (f"{where}.{key} is unknown" for key in value.keys() - {*model.attribute_map.values(), *added})
    yield from problems(package, added, {key: value[key] for key in added if key in value}, where=where)
    instance = model.__new__(model)
    instance.local_vars_configuration = configuration(package)
    for attribute, key in model.attribute_map.items():
        item = value.get(key)
        if item is None and (partial or (package, kind, key) in _WAIVED or _nullable(instance, attribute)):
            continue
        found = list(problems(package, model.openapi_types[attribute], item, where=f"{where}.{key}"))
        try:
            # The setter holds the SDK's client-side validation.
            found or setattr(instance, attribute, item)
        except ValueError as problem:
            found.append(f"{where}.{key}: {problem}")
        yield from found


def _nullable(instance, attribute):
    """A setter also refuses None for an optional enumeration, which the constructor would have skipped."""
    try:
        setattr(instance, attribute, None)
    except ValueError as problem:
        return "must not be `None`" not in str(problem)
    return True


@functools.cache
def configuration(package):
    made = importlib.import_module(package).Configuration()
    made.client_side_validation = True
    return made
