"""A stack's way to its state and its resources. Only the runner's own bucket is reached as the function."""

import os
import re
from collections.abc import Collection, Mapping
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import boto3

from engine.diagnostics import error
from engine.ports.provider import Providers
from engine.ports.store import StateStore
from functions.stores.models import Stack
from functions.stores.modules import RemoteModules
from providers.aws_session import explaining
from providers.backends.registry import open_backend
from providers.backends.s3 import S3Backend, S3Settings, Timing
from providers.registry import ProviderRegistry

if TYPE_CHECKING:
    from functions.handlers.deployment import Deployment

# Never the function's credentials.
_PASSED_ON = (
    "AWS_REGION",
    "AWS_DEFAULT_REGION",
    "AWS_ENDPOINT_URL",
    "AWS_EC2_METADATA_DISABLED",
    "SSL_CERT_FILE",
)


def state_key(repository: str, stack: Stack) -> str:
    folder = "" if stack.name == "." else f"{stack.name}/"
    return f"state/{repository}/{folder}{stack.workspace}.tfstate"


class AwsCloud:
    """Lasts for one invocation, which is shorter than the hour that an assumed role lasts."""

    def __init__(
        self,
        bucket: str,
        lock_table: str,
        plan_role: str,
        apply_role: str | None,
        environ: Mapping[str, str],
        timing: Timing | None = None,
        module_hosts: Collection[str] = (),
    ) -> None:
        self._bucket = bucket
        self._lock_table = lock_table
        self._roles = {False: plan_role, True: apply_role}
        self._environ = {
            **{name: environ[name] for name in _PASSED_ON if name in environ},
            **dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"), os.devnull),
        }
        self._timing = timing
        self._module_hosts = module_hosts
        self._sessions: dict[tuple[str, bool], Any] = {}

    @classmethod
    def of(cls, deployment: "Deployment", environ: Mapping[str, str]) -> Self:
        return cls(
            deployment.bucket,
            deployment.lock_table,
            deployment.plan_role,
            deployment.apply_role or None,
            environ,
            module_hosts=deployment.module_hosts,
        )

    def store(
        self, repository: str, stack: Stack, backend: Mapping[str, Any] | None, write: bool
    ) -> StateStore:
        if backend is None:
            settings = S3Settings(self._bucket, state_key(repository, stack), dynamodb_table=self._lock_table)
            return S3Backend(settings, boto3.client("s3"), boto3.client("dynamodb"), self._timing).store(
                "default"
            )
        if backend.get("bucket") == self._bucket or backend.get("dynamodb_table") == self._lock_table:
            raise error(
                "The backend points at the runner's own storage",
                "That holds other stacks' states. To keep this stack's state there, declare no backend.",
            )
        opened = open_backend(
            "s3",
            backend,
            Path(),
            self._environ,
            confined=True,
            aws_session=lambda: self._session(repository, write),
        )
        return opened.store(stack.workspace)

    def providers(self, repository: str, write: bool) -> Providers:
        return ProviderRegistry(
            self._environ, confined=True, aws_session=lambda: self._session(repository, write)
        )

    def modules(self, repository: str) -> closing[RemoteModules]:
        return closing(
            RemoteModules(self._module_hosts, self._environ, lambda: self._session(repository, write=False))
        )

    def _session(self, repository: str, write: bool) -> Any:
        if (repository, write) not in self._sessions:
            role = self._roles[write]
            # The same for every run: `aws_caller_identity` shows it, and plans must compare equal.
            name = re.sub(r"[^\w.-]", ".", f"mergeform-{repository}")[:64]
            with explaining(f"Cannot assume the role {role}"):
                keys = (
                    boto3.Session()
                    .client("sts")
                    .assume_role(RoleArn=role, RoleSessionName=name)["Credentials"]
                )
            self._sessions[repository, write] = boto3.Session(
                keys["AccessKeyId"], keys["SecretAccessKey"], keys["SessionToken"]
            )
        return self._sessions[repository, write]
