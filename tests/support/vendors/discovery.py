"""Google's discovery document for Compute Engine v1, as google-api-python-client ships it."""

import functools
import json
import re
from importlib.resources import files

_TYPES = {
    "string": str,
    "boolean": bool,
    "integer": int,
    "number": int | float,
    "array": list,
    "object": dict,
}


@functools.cache
def _document():
    return json.loads((files("googleapiclient") / "discovery_cache/documents/compute.v1.json").read_bytes())


def find_method(verb, path, resources):
    """The description of the method, among those of `resources`, that serves a request."""
    for resource in resources:
        for method in _document()["resources"][resource]["methods"].values():
            pattern = "/" + _document()["servicePath"] + re.sub(r"\{\w+\}", "[^/]+", method["flatPath"])
            if method["httpMethod"] == verb and re.fullmatch(pattern, path):
                return method
    raise LookupError("The discovery document has no such method.")


def unknown_parameters(method, query):
    for name in set(query) - set(method["parameters"]) - set(_document()["parameters"]):
        yield f"{method['id']} has no parameter {name}"


def mismatches(value, schema, where, *, request=False):
    """Google reads a 64-bit integer from a number too, but always writes it as a string."""
    if "$ref" in schema:
        schema = _document()["schemas"][schema["$ref"]]
    if request and type(value) is int and schema.get("format", "").endswith("int64"):
        return
    if not isinstance(value, _TYPES[schema["type"]]) or value not in schema.get("enum", [value]):
        yield f"{where} cannot be {value!r}"
    elif isinstance(value, list):
        for item in value:
            yield from mismatches(item, schema["items"], f"{where}[]", request=request)
    elif isinstance(value, dict):
        for name, item in value.items():
            if field := schema.get("properties", {}).get(name) or schema.get("additionalProperties"):
                yield from mismatches(item, field, f"{where}.{name}", request=request)
            else:
                yield f"{where} has no field {name}"
