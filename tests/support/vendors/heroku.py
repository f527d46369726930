"""Apps with their add-ons, domains, drains and certificates, after the schema of Heroku's Platform API v3.

SSL endpoints are as the schema had them in 2020. Heroku has since retired them.
"""

import base64
import uuid
from collections import defaultdict

from tests.support.vendors.api import Api, Refusal, now, route

EMAIL, KEY = "owner@example.com", "made-up-heroku-key"


def _refusal(status, kind, message):
    return Refusal(status, {"id": kind, "message": message})


def _new(**fields):
    return {"id": str(uuid.uuid4()), "created_at": now(), "updated_at": now(), **fields}


def _named(name):
    return {"id": str(uuid.uuid5(uuid.NAMESPACE_DNS, name)), "name": name}


def _find(objects, identity):
    for it in objects:
        if identity in (it["id"], it.get("name"), it.get("hostname")):
            return it
    raise _refusal(404, "not_found", "Couldn't find that.")


class App:
    def __init__(self, fields):
        self.fields, self.config = fields, {}
        # By their name in a path: addons, domains, log-drains, releases, ssl-endpoints.
        self.parts = defaultdict(list)

    def add(self, kind, /, **fields):
        self.parts[kind].append(part := _new(**fields))
        return part

    @property
    def reference(self):
        return {name: self.fields[name] for name in ("id", "name")}


class Heroku(Api):
    def __init__(self):
        super().__init__()
        self.apps = {}

    def authenticate(self, headers):
        if headers["Accept"] != "application/vnd.heroku+json; version=3":
            raise _refusal(406, "not_acceptable", "Ask for version 3.")
        if headers["Authorization"] != "Basic " + base64.b64encode(f"{EMAIL}:{KEY}".encode()).decode():
            raise _refusal(401, "unauthorized", "Invalid credentials provided.")

    def app(self, identity):
        return self.apps[_find([it.fields for it in self.apps.values()], identity)["id"]]

    @route("POST", "/apps", 201)
    def create_app(self, body):
        name, stack = body["name"], _named(body.get("stack", "heroku-24"))
        if any(it.fields["name"] == name for it in self.apps.values()):
            raise _refusal(422, "invalid_params", f"Name {name} is already taken")
        fields = _new(
            name=name,
            region=_named(body.get("region", "us")),
            stack=stack,
            build_stack=stack,
            acm=False,
            maintenance=False,
            git_url=f"https://git.heroku.com/{name}.git",
            web_url=f"https://{name}.herokuapp.com/",
            owner={"id": _named(EMAIL)["id"], "email": EMAIL},
            **dict.fromkeys(("archived_at", "buildpack_provided_description", "internal_routing", "space")),
            **dict.fromkeys(("organization", "team", "released_at", "repo_size", "slug_size")),
        )
        self.apps[fields["id"]] = App(fields)
        return fields

    @route("GET", "/apps/*")
    def read_app(self, app):
        return self.app(app).fields

    @route("PATCH", "/apps/*")
    def update_app(self, body, app):
        assert not body, "The fake can neither rename an app nor change its stack."
        return self.read_app(app)

    @route("DELETE", "/apps/*")
    def delete_app(self, app):
        return self.apps.pop(self.read_app(app)["id"]).fields

    @route("GET", "/apps/*/buildpack-installations")
    def list_buildpacks(self, app):
        return self.app(app).parts["buildpack-installations"]

    @route("GET", "/apps/*/config-vars")
    def read_config(self, app):
        return self.app(app).config

    @route("PATCH", "/apps/*/config-vars")
    def update_config(self, body, app):
        app = self.app(app)
        app.config = {name: value for name, value in (app.config | body).items() if value is not None}
        app.add(
            "releases",
            app=app.reference,
            version=len(app.parts["releases"]) + 1,
            status="pending",
            description="Set config vars",
            current=False,
            addon_plan_names=[it["plan"]["name"] for it in app.parts["addons"]],
            user=app.fields["owner"],
            slug=None,
            output_stream_url=None,
        )
        return app.config

    @route("GET", "/apps/*/releases")
    def list_releases(self, app):
        """In the order that the provider's Range header asks for."""
        return self.app(app).parts["releases"][::-1]

    @route("POST", "/apps/*/addons", 201)
    def create_addon(self, body, app):
        app, service = self.app(app), body["plan"].partition(":")[0]
        variable = f"{service.rpartition('-')[2].upper()}_URL"
        app.config[variable] = f"{service}://user:{uuid.uuid4().hex}@addon.example.com"
        return app.add(
            "addons",
            app=app.reference,
            name=body.get("name") or f"{service}-{uuid.uuid4().hex[:5]}",
            addon_service=_named(service),
            plan=_named(body["plan"]),
            config_vars=[variable],
            provider_id=uuid.uuid4().hex,
            state="provisioning",
            actions=[],
            billing_entity=app.reference | {"type": "app"},
            billed_price=None,
            web_url=None,
        )

    @route("GET", "/addons/*")
    def read_addon(self, identity):
        return _find([it for app in self.apps.values() for it in app.parts["addons"]], identity)

    @route("PATCH", "/apps/*/addons/*")
    def update_addon(self, body, app, identity):
        addon = self.read_part(app, "addons", identity)
        addon |= {"plan": _named(body["plan"]), "name": body.get("name", addon["name"]), "updated_at": now()}
        return addon

    @route("POST", "/apps/*/domains", 201)
    def create_domain(self, body, app):
        app = self.app(app)
        return app.add(
            "domains",
            app=app.reference,
            hostname=body["hostname"],
            kind="custom",
            cname=f"{uuid.uuid4().hex}.herokudns.com",
            status="succeeded",
            acm_status=None,
            acm_status_reason=None,
        )

    @route("POST", "/apps/*/log-drains", 201)
    def create_drain(self, body, app):
        return self.app(app).add("log-drains", url=body["url"], token=f"d.{uuid.uuid4()}", addon=None)

    @route("POST", "/apps/*/ssl-endpoints", 201)
    def create_certificate(self, body, app):
        app, name = self.app(app), f"tokyo-{uuid.uuid4().hex[:4]}"
        if not (body.get("certificate_chain") and body.get("private_key")):
            raise _refusal(422, "invalid_params", "Both a certificate chain and a private key are required.")
        return app.add(
            "ssl-endpoints",
            app=app.reference,
            name=name,
            cname=f"{name}.herokussl.com",
            certificate_chain=body["certificate_chain"],
        )

    @route("PATCH", "/apps/*/ssl-endpoints/*")
    def update_certificate(self, body, app, identity):
        endpoint = self.read_part(app, "ssl-endpoints", identity)
        endpoint |= {"certificate_chain": body["certificate_chain"], "updated_at": now()}
        return endpoint

    @route("GET", "/apps/*/*/*")
    def read_part(self, app, kind, identity):
        part = _find(self.app(app).parts[kind], identity)
        # What was under way has finished by the time that it is asked for.
        if kind == "addons":
            part["state"] = "provisioned"
        if kind == "releases":
            part["status"] = "succeeded"
        return part

    @route("DELETE", "/apps/*/*/*")
    def delete_part(self, app, kind, identity):
        part = self.read_part(app, kind, identity)
        self.app(app).parts[kind].remove(part)
        for variable in part.get("config_vars", ()):
            del self.app(app).config[variable]
        return part
