"""ministack's services inside this process, beneath botocore, so that the whole cloud can be copied."""

import copy
import functools
import importlib
import threading
from collections import Counter
from dataclasses import dataclass, field
from io import BytesIO
from unittest import mock
from urllib.parse import parse_qs, unquote, urlsplit

from botocore.awsrequest import AWSResponse

from tests.support.aws_faults import is_read

SERVICES = ("dynamodb", "ec2", "iam", "rds", "s3", "sqs", "ssm", "sts")
DATABASE_SECONDS = 100


class _Body(BytesIO):
    def stream(self, **_):
        yield self.read()


@dataclass
class Facts:
    """What the cloud knows besides its objects."""

    time: float = 0
    # Requests that made an object, by operation.
    made: Counter = field(default_factory=Counter)
    # For each database that is being made, when it is ready, and its endpoint then.
    creating: dict = field(default_factory=dict)


class InnerAws:
    def __init__(self, monkeypatch, folder):
        # With Docker, ministack would start real databases.
        monkeypatch.setenv("DOCKER_HOST", f"unix://{folder}/no-docker.sock")
        # Some services import this, and it would set up logging for every other test.
        with mock.patch("logging.basicConfig"):
            importlib.import_module("ministack.app")
        self._modules = {name: importlib.import_module(f"ministack.services.{name}") for name in SERVICES}
        for name in ("ec2", "rds"):
            monkeypatch.setattr(self._modules[name], "_get_docker", lambda: None)
        monkeypatch.setattr(self._modules["rds"], "_next_port", lambda: 5432)
        monkeypatch.setattr(self._modules["rds"], "run_offloop", _at_once)
        self._tables = {
            (service, name): table
            for service, module in self._modules.items()
            for name, table in vars(module).items()
            if type(table).__name__.endswith("ScopedDict")
        }
        self.facts = Facts()
        self.guard = threading.RLock()

    def now(self):
        return self.facts.time

    def sleep(self, seconds):
        with self.guard:
            self.facts.time += seconds

    def objects(self, service, table):
        return {key[-1]: value for key, value in self._tables[service, table]._data.items()}

    def contents(self):
        return copy.deepcopy({key: table._data for key, table in self._tables.items() if table._data})

    def copy(self):
        return copy.deepcopy(self.facts), self.contents()

    def restore(self, copied):
        self.facts, tables = copy.deepcopy(copied)
        for key, table in self._tables.items():
            table._data = tables.get(key, {})

    def serve(self, service, operation, request):
        url, body = urlsplit(request.url), request.body or b""
        body = body.read() if hasattr(body, "read") else body.encode() if isinstance(body, str) else body
        headers = {name.lower(): _text(value) for name, value in request.headers.items()}
        query = parse_qs(url.query or (body.decode() if service in ("iam", "rds", "sts") else ""), True)
        handle = functools.partial(self._modules[service].handle_request, request.method, unquote(url.path))
        with self.guard:
            self._finish_databases()
            parameters = len(self.objects("ssm", "_parameters"))
            status, reply_headers, reply = _result(
                handle({"host": url.netloc, **headers}, bytes(body), query)
            )
            if status < 300 and not is_read(operation):
                self._count(operation, query, len(self.objects("ssm", "_parameters")) > parameters)
        reply = reply.encode() if isinstance(reply, str) else reply
        return AWSResponse(request.url, status, reply_headers, _Body(reply))

    def _count(self, operation, query, new_parameter):
        if operation.startswith("Create") or new_parameter:
            self.facts.made[operation] += 1
        if operation == "CreateDBInstance":
            [name] = query["DBInstanceIdentifier"]
            database = self.objects("rds", "_instances")[name]
            self.facts.creating[name] = (self.now() + DATABASE_SECONDS, database["Endpoint"])
            database.update(DBInstanceStatus="creating", Endpoint={})

    def _finish_databases(self):
        for name, (ready_at, endpoint) in list(self.facts.creating.items()):
            if self.now() >= ready_at:
                del self.facts.creating[name]
                database = self.objects("rds", "_instances").get(name, {})
                database.update(DBInstanceStatus="available", Endpoint=endpoint)


async def _at_once(function, *arguments):
    return function(*arguments)


def _result(coroutine):
    try:
        coroutine.send(None)
    except StopIteration as end:
        return end.value
    raise AssertionError("A service waited for an event loop.")


def _text(value):
    return value.decode() if isinstance(value, bytes) else value
