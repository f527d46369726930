"""A stateful CloudStack on loopback: `with running_cloudstack() as cloud`, then use `cloud.env`."""

import contextlib

from tests.support.cloudstack.server import Server
from tests.support.http_fake import serving


@contextlib.contextmanager
def running_cloudstack():
    server = Server()
    with serving(server.answer) as address:
        server.url = f"{address}/client/api"
        yield server
