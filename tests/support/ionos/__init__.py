"""A stateful IONOS Cloud on loopback: `with running_ionos() as cloud`, then give a process `cloud.env`."""

import contextlib

from tests.support.http_fake import serving
from tests.support.ionos.cloud import Cloud


@contextlib.contextmanager
def running_ionos(tls=None):
    cloud = Cloud()
    with serving(cloud.answer, tls) as cloud.url:
        yield cloud
    assert not cloud.violations, cloud.violations
