"""What all of CloudStack's commands share: signatures, envelopes, paging and jobs."""

import base64
import hmac
import re
import threading
import uuid
from datetime import UTC, datetime
from urllib.parse import parse_qsl

from tests.support.cloudstack.commands import SYNCHRONOUS, Commands
from tests.support.cloudstack.store import LISTS, Failure, unknown
from tests.support.http_fake import Faults

KEY, SECRET = "cloudstack-key-4711", "cloudstack-secret-4711"
_COMMON = ("apiKey", "command", "response", "signature", "signatureversion", "signatureVersion", "expires")


def _as_java_encodes(text):
    return re.sub(rb"[^A-Za-z0-9.*_-]", lambda it: b"%%%02X" % it[0][0], text.encode()).decode()


class Server:
    def __init__(self):
        self.url, self.store, self.faults = None, Commands(), Faults(self._refusal)
        self.jobs = {}
        # Every command that was carried out, with its HTTP method and parameters.
        self.log = []
        # By command, what its next job fails with.
        self.failing = {}
        self._lock, self._command, self._newest = threading.Lock(), "", None

    @property
    def env(self):
        return {"CLOUDSTACK_API_URL": self.url, "CLOUDSTACK_API_KEY": KEY, "CLOUDSTACK_SECRET_KEY": SECRET}

    def answer(self, call):
        sent = call.query | dict(parse_qsl(call.body.decode(), keep_blank_values=True))
        with self._lock:
            command = self._command = sent.get("command", "error")
            if not self._is_signed(sent):
                return self._error(401, f"unable to verify user credentials and/or request signature: {sent}")
            parameters = {name: value for name, value in sent.items() if name not in _COMMON}
            lags = command == self._newest and not parameters.keys().isdisjoint(
                ("id", "ipaddressid", "aclid")
            )
            return self.faults.around(command, lambda: self._serve(call.method, command, parameters), lags)

    def finish_jobs(self):
        for job in self.jobs.values():
            self._finish(job)

    def _is_signed(self, sent):
        signed = "&".join(
            f"{name}={_as_java_encodes(sent[name])}" for name in sorted(sent) if name != "signature"
        )
        expected = base64.b64encode(hmac.digest(SECRET.encode(), signed.lower().encode(), "sha1")).decode()
        expired = "expires" in sent and datetime.strptime(
            sent["expires"], "%Y-%m-%dT%H:%M:%S%z"
        ) < datetime.now(UTC)
        return sent.get("apiKey") == KEY and sent.get("signature") == expected and not expired

    def _reply(self, data, status=200):
        return status, {}, {f"{self._command.lower()}response": data}

    def _error(self, status, text):
        return self._reply({"uuidList": [], "errorcode": status, "errortext": text}, status)

    def _refusal(self, status):
        # What is not there is left out of a list, and a role that lacks a command gets 432.
        return self._reply({}) if status == 404 else self._error(432 if status == 403 else status, "Refused")

    def _serve(self, method, command, parameters):
        self.log.append((method, command, dict(parameters)))
        try:
            if command == "queryAsyncJobResult":
                return self._reply(self._poll(parameters["jobid"]))
            if command == "listAsyncJobs":
                pending = [job for job in self.jobs.values() if not job["jobstatus"]]
                return self._reply(
                    self._page("asyncjobs", [self._poll(it["jobid"]) for it in pending], parameters)
                )
            if command in LISTS:
                return self._reply(
                    self._page(LISTS[command], self.store.search(command, parameters), parameters)
                )
            return self._reply(self._run(command, parameters))
        except Failure as failure:
            return self._error(*failure.args)

    def _page(self, member, items, parameters):
        largest = self.faults.page_size or 500
        page, size = int(parameters.get("page", 1)), int(parameters.get("pagesize", largest))
        if ("page" in parameters) != ("pagesize" in parameters) and "page" in parameters:
            raise Failure(431, '"pagesize" parameter is required when "page" is specified')
        if size > largest:
            raise Failure(431, f"Page size can't exceed max allowed page size value: {largest}")
        return {"count": len(items), member: items[(page - 1) * size : page * size]} if items else {}

    def _run(self, command, parameters):
        """A command is a generator. It yields what it makes or acts on, and the rest is its job."""
        if not hasattr(self.store, command):
            raise Failure(432, f"The given command {command} does not exist")
        steps = getattr(self.store, command)(parameters)
        kind, item, is_new = next(steps)
        job = {"jobid": str(uuid.uuid4()), "jobstatus": 0, "jobinstanceid": item["id"], "polls": 0}
        job |= {"cmd": command.replace("addNicToVirtualMachine", "AddNicToVM") + "Cmd", "steps": steps}
        job |= {"item": (kind, item, is_new), "failure": self.failing.pop(command, None)}
        if is_new or command.startswith("addNic"):
            self._newest = next(name for name, listed in LISTS.items() if listed == kind)
        if command in SYNCHRONOUS:
            self._finish(job)
            if job["jobstatus"] == 2:
                raise Failure(431, job["jobresult"]["errortext"])
            return job["jobresult"]
        self.jobs[job["jobid"]] = job
        return {"jobid": job["jobid"]} | ({"id": item["id"]} if is_new else {})

    def _poll(self, identifier):
        if not (job := self.jobs.get(identifier)):
            raise unknown("jobid", identifier)
        job["polls"] += 1
        if job["polls"] > 1:
            self._finish(job)
        return {name: value for name, value in job.items() if name.startswith(("job", "cmd"))}

    def _finish(self, job):
        if job["jobstatus"]:
            return
        kind, item, is_new = job["item"]
        try:
            if job["failure"]:
                raise Failure(530, job["failure"])
            next(job["steps"], None)
        except Failure as failure:
            job.update(
                jobstatus=2, jobresultcode=530, jobresult={"errorcode": 530, "errortext": failure.args[1]}
            )
            if is_new and kind == "virtualmachine":
                item["state"] = "Error"
            elif is_new:
                del self.store.things[kind][item["id"]]
            return
        result = {kind: item} if item["id"] in self.store.things[kind] else {"success": True}
        job.update(jobstatus=1, jobresultcode=0, jobresult=result)
