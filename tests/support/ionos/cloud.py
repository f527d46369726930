"""The fake's HTTP side. It serves only operations that the vendor's SDKs have, and holds every request and
reply against their models.
"""

import base64
import json
import threading
from urllib.parse import unquote

from tests.support.http_fake import Faults
from tests.support.ionos.description import operation_for, problems
from tests.support.ionos.kinds import CLOUD, KINDS, TEMPLATES
from tests.support.ionos.store import Refusal, Store
from tests.support.ionos.writes import Writes

TOKEN, USER, PASSWORD = "fake-ionos-token", "ops@example.test", "fake-ionos-password"
_ACCEPTED = (f"Bearer {TOKEN}", "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode())
AUTHORITY = "-----BEGIN CERTIFICATE-----\nZmFrZQ==\n-----END CERTIFICATE-----\n"


def refusal(status, message="Refused by the test"):
    headers = {"Retry-After": "7"} if status == 429 else {}
    return status, headers, {"httpStatus": status, "messages": [{"errorCode": "100", "message": message}]}


class Cloud(Store):
    def __init__(self):
        super().__init__()
        self.url = None
        self.faults = Faults(refusal)
        self.calls = []
        # Departures from the vendor's models, by a client or by this fake.
        self.violations = []
        self.logs_headers = True
        # Whether all work is done by the time that a client which got no reply comes back.
        self.finishes_unanswered = True
        self.lock = threading.RLock()

    @property
    def env(self):
        return {"IONOS_API_URL": self.url, "IONOS_TOKEN": TOKEN}

    def answer(self, call):
        with self.lock:
            self.calls.append(call)
            if call.headers["Authorization"] not in _ACCEPTED:
                return refusal(401, "Unauthorized")
            if (operation := operation_for(call.method, call.path)) is None:
                self.violations.append(f"there is no {call.method} {call.path}")
                return refusal(405)
            can_lag = call.method == "GET" and operation.template.endswith(("/status", "{}"))
            try:
                reply = self.faults.around(operation.name, lambda: self._checked(operation, call), can_lag)
            except Refusal as refused:
                return refusal(refused.status, refused.message)
            except Exception as bug:
                self.violations.append(f"{operation.name}: {bug!r}")
                raise
            if reply is None and self.finishes_unanswered:
                self.finish_all()
            return reply

    def _checked(self, operation, call):
        body = json.loads(call.body) if call.body else None
        found = [f"unknown parameter {name}" for name in call.query.keys() - operation.query]
        if bool(operation.request) != (body is not None):
            found.append("the body is missing or unexpected")
        elif body is not None:
            partial = call.method == "PATCH" and operation.package == "ionoscloud"
            found += problems(operation.package, operation.request, body, partial)
        if found:
            self.violations += [f"{operation.name}: {problem}" for problem in found]
            raise Refusal(422, "; ".join(found))
        if call.method == "GET":
            status, headers, data = 200, {}, self._read(operation, unquote(call.path), call.query)
        else:
            thing, work = Writes(self, operation, call, body).run()
            headers = {"Location": f"{self.url}{CLOUD}/requests/{work.id}/status"} if work.logged else {}
            status, data = 202, operation.reply and self._shown(thing)
        if operation.reply != "str":
            found = problems(operation.package, operation.reply, data)
            self.violations += [f"reply to {operation.name}: {problem}" for problem in found]
        return status, headers, data

    def _read(self, operation, path, query):
        template = operation.template.removeprefix(CLOUD)
        parent, _, last = path.rpartition("/")
        if template == "/requests/{}/status":
            if (work := self.work.get(parent.rpartition("/")[2])) is None:
                raise Refusal(404, "Resource does not exist")
            self.look(work.thing)
            return self._status(work)
        if template == "/templates/{}":
            return _template(last)
        if template == "/k8s/{}/kubeconfig":
            return _kubeconfig(self.at(parent))
        if template == "/datacenters/{}/servers/{}/volumes/{}":
            attached = [it for it in self.at(parent.rpartition("/")[0]).members if it.endswith(last)]
            return self._shown(self.at(attached[0] if attached else path))
        if template.endswith("{}"):
            self.look(self.at(path))
            return self._shown(self.at(path))
        if template.count("{}"):
            self.at(parent)
        return self._page(operation, path, query, self._members(operation, path, query))

    def _members(self, operation, path, query):
        parent = path.rpartition("/")[0]
        if operation.template in KINDS:
            return [self._shown(thing) for thing in self.within(path)]
        if path == CLOUD + "/templates":
            return [_template(name) for name in TEMPLATES]
        if path == CLOUD + "/requests":
            return [
                self._request(work)
                for work in self.work.values()
                if work.logged
                and all(query.get(f"filter.{name}", "") in work.logged[name] for name in ("method", "url"))
                and work.created.replace("T", " ") > query.get("filter.createdAfter", "")
            ]
        if operation.template == CLOUD + "/um/users/{}/groups":
            groups = [group for group in self.of_type("group") if parent in group.members]
            return [{"id": it.id, "properties": {"name": it.properties["name"]}} for it in groups]
        return [self._shown(self.at(member)) for member in self.at(parent).members]

    def _page(self, operation, path, query, items):
        if operation.package == "ionoscloud" and int(query.get("depth", 0)) == 0:
            raise Refusal(422, "At depth 0 IONOS lists only references, and this fake nothing")
        if "offset" not in operation.query or operation.reply == "UsersList":
            return {"id": path, "type": "collection", "items": items}
        start = int(query.get("offset", 0))
        limit = min(int(query.get("limit", 100)), self.faults.page_size or 100)
        links = {"next": f"{self.url}{path}?offset={start + limit}"} if start + limit < len(items) else {}
        old_style = operation.package != "ionoscloud" and operation.reply == "ClusterList"
        page = {"id": path, "type": "collection", "items": items[start : start + limit]}
        page |= {"offset": start, "limit": limit, "links" if old_style else "_links": links}
        return page if old_style else page | {"href": self.url + path}

    def _shown(self, thing):
        properties = {name: it for name, it in thing.properties.items() if name not in thing.kind.hidden}
        shown = {"type": thing.kind.type, "properties": properties}
        mongo = "/mongodb/" in thing.path
        if not (mongo and thing.kind.type == "user"):
            shown["id"] = thing.id
        if not mongo and not ("/postgresql/" in thing.path and thing.kind.type == "cluster"):
            shown["href"] = self.url + thing.path
        if "/um/groups/" not in thing.path:
            state = {"state": self.state(thing)} if thing.kind.ready else {}
            shown["metadata"] = {"createdDate": thing.created, **state}
        return shown

    def _status(self, work):
        target = {"id": work.thing.id, "type": work.thing.kind.type, "href": self.url + work.thing.path}
        metadata = {
            "status": work.status,
            "message": work.failure if work.status == "FAILED" else "Request has been accepted",
            "targets": [{"target": target, "status": work.status}],
        }
        return {"id": f"{work.id}/status", "type": "request-status", "metadata": metadata}

    def _request(self, work):
        metadata = {"createdDate": work.created, "requestStatus": self._status(work)}
        properties = work.logged if self.logs_headers else work.logged | {"headers": {}}
        return {"id": work.id, "type": "request", "metadata": metadata, "properties": properties}


def _template(template_id):
    if template_id not in TEMPLATES:
        raise Refusal(404, "Resource does not exist")
    sizes = {"cores": 1, "ram": 1024, "storageSize": 30, "category": "Cubes"}
    return {"id": template_id, "type": "template", "properties": {"name": TEMPLATES[template_id], **sizes}}


def _kubeconfig(thing):
    cluster = {
        "server": f"https://{thing.id}.example.test",
        "certificate-authority-data": base64.b64encode(AUTHORITY.encode()).decode(),
    }
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": thing.properties["name"], "cluster": cluster}],
        "users": [{"name": "cluster-admin", "user": {"token": f"kube-token-{thing.id}"}}],
    }
