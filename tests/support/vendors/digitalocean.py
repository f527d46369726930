"""Droplets, domains and records, after DigitalOcean's OpenAPI description of API v2."""

import itertools
import uuid

from tests.support.vendors.api import Api, Refusal, now, route

TOKEN = "made-up-digitalocean-token"
_SIZE = {
    "slug": "s-1vcpu-1gb",
    "description": "Basic",
    "memory": 1024,
    "vcpus": 1,
    "disk": 25,
    "transfer": 1.0,
    "price_monthly": 6.0,
    "price_hourly": 0.00893,
    "regions": ["fra1"],
    "available": True,
}
_REGION = {"slug": "fra1", "name": "Frankfurt 1", "features": [], "available": True, "sizes": [_SIZE["slug"]]}
_RECORD = {"ttl": 1800} | dict.fromkeys(("priority", "port", "weight", "flags", "tag"))


def _invalid(message):
    return Refusal(422, {"id": "unprocessable_entity", "message": message})


def _find(objects, key):
    if key not in objects:
        raise Refusal(404, {"id": "not_found", "message": "The resource was not found."})
    return objects[key]


class DigitalOcean(Api):
    def __init__(self):
        super().__init__()
        self.droplets, self.domains = {}, {}
        self._ids = itertools.count(3_000_001)

    def authenticate(self, headers):
        if headers["Authorization"] != f"Bearer {TOKEN}":
            raise Refusal(401, {"id": "unauthorized", "message": "Unable to authenticate you."})

    @route("POST", "/v2/droplets", 202)
    def create_droplet(self, body):
        if (body["size"], body["region"]) != (_SIZE["slug"], _REGION["slug"]):
            raise _invalid("That size is not available in that region.")
        number = next(self._ids)
        droplet = self.droplets[str(number)] = {
            "id": number,
            "name": body["name"],
            **{name: _SIZE[name] for name in ("memory", "vcpus", "disk")},
            "locked": False,
            "status": "new",
            "created_at": now(),
            "features": [name for name in ("backups", "ipv6", "monitoring") if body.get(name)],
            "backup_ids": [],
            "next_backup_window": None,
            "snapshot_ids": [],
            "image": {"id": 1001, "slug": body["image"]},
            "volume_ids": [],
            "size": _SIZE,
            "size_slug": _SIZE["slug"],
            "networks": {"v4": [], "v6": []},
            "region": _REGION,
            "tags": body.get("tags") or [],
            "vpc_uuid": str(uuid.uuid4()),
        }
        return {"droplet": droplet, "links": {"actions": []}}

    @route("GET", "/v2/droplets/*")
    def read_droplet(self, number):
        droplet = _find(self.droplets, number)
        # It has no address until it has booted.
        if droplet["status"] == "new":
            droplet["status"] = "active"
            address = f"203.0.113.{2 + droplet['id'] % 250}"
            droplet["networks"]["v4"].append(
                {
                    "ip_address": address,
                    "netmask": "255.255.255.0",
                    "gateway": "203.0.113.1",
                    "type": "public",
                }
            )
        return {"droplet": droplet}

    @route("POST", "/v2/droplets/*/actions", 201)
    def act_on_droplet(self, body, number):
        droplet = _find(self.droplets, number)
        assert body["type"] == "rename", "The fake has no other action."
        droplet["name"] = body["name"]
        return {
            "action": {
                "id": next(self._ids),
                "status": "in-progress",
                "type": body["type"],
                "started_at": now(),
                "completed_at": None,
                "resource_id": droplet["id"],
                "resource_type": "droplet",
                "region": _REGION,
                "region_slug": _REGION["slug"],
            }
        }

    @route("DELETE", "/v2/droplets/*", 204)
    def delete_droplet(self, number):
        _find(self.droplets, number)
        del self.droplets[number]

    @route("POST", "/v2/domains", 201)
    def create_domain(self, body):
        name = body["name"]
        if name in self.domains:
            raise _invalid("Name already exists")
        self.domains[name] = {}
        if body.get("ip_address"):
            self.create_record({"type": "A", "name": "@", "data": body["ip_address"]}, name)
        return {"domain": {"name": name, "ttl": None, "zone_file": None}}

    @route("GET", "/v2/domains/*")
    def read_domain(self, name):
        _find(self.domains, name)
        return {"domain": {"name": name, "ttl": 1800, "zone_file": f"$ORIGIN {name}.\n$TTL 1800\n"}}

    @route("DELETE", "/v2/domains/*", 204)
    def delete_domain(self, name):
        _find(self.domains, name)
        del self.domains[name]

    @route("POST", "/v2/domains/*/records", 201)
    def create_record(self, body, domain):
        records = _find(self.domains, domain)
        if not all(body.get(name) for name in ("type", "name", "data")):
            raise _invalid("A record needs a type, a name and data.")
        number = next(self._ids)
        records[str(number)] = {"id": number, **_RECORD}
        return self.update_record(body, domain, str(number))

    @route("GET", "/v2/domains/*/records/*")
    def read_record(self, domain, number):
        return {"domain_record": _find(_find(self.domains, domain), number)}

    @route("PUT", "/v2/domains/*/records/*")
    def update_record(self, body, domain, number):
        reply = self.read_record(domain, number)
        # The fields that a type does not use stay null, though the client sends zeros.
        reply["domain_record"] |= {name: value for name, value in body.items() if value}
        return reply

    @route("DELETE", "/v2/domains/*/records/*", 204)
    def delete_record(self, domain, number):
        self.read_record(domain, number)
        del self.domains[domain][number]
