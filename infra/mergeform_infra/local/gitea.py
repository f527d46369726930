"""A real Gitea on loopback, with its users and repositories."""

import contextlib
import os
import pwd
import secrets
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import httpx

from mergeform_infra.local import toolchain
from mergeform_infra.local.errors import LocalStackError
from mergeform_infra.local.git import Checkout
from mergeform_infra.local.process import LOOPBACK, Server, free_port, serve, wait_for

_SETTINGS = """\
RUN_USER = {account}
RUN_MODE = prod
WORK_PATH = {work}
[server]
HTTP_ADDR = {host}
HTTP_PORT = {port}
ROOT_URL = http://{host}:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
LFS_START_SERVER = true
[database]
DB_TYPE = sqlite3
PATH = {work}/gitea.db
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
[service]
DISABLE_REGISTRATION = true
[webhook]
ALLOWED_HOST_LIST = loopback
; Gitea never sends a delivery again, and an emulated function starts slowly on a busy machine.
DELIVER_TIMEOUT = 60
[queue]
; The default queue is on disk, and is looked at only every two seconds when idle.
TYPE = channel
[cron.update_checker]
ENABLED = false
[picture]
DISABLE_GRAVATAR = true
ENABLE_FEDERATED_AVATAR = false
[actions]
ENABLED = false
[mirror]
ENABLED = false
[repository]
DISABLE_MIGRATIONS = true
[log]
LEVEL = Warn
"""
# Continues the section above.
_REQUEST_LOG = """\
logger.access.MODE = requests
ACCESS_LOG_TEMPLATE = {{.Identity}} {{.Ctx.Req.Method}} {{.Ctx.Req.URL.Path}}
[log.requests]
MODE = file
LEVEL = Info
FLAGS = none
FILE_NAME = requests.log
LOG_ROTATE = false
"""


@dataclass(frozen=True)
class User:
    name: str
    password: str = field(repr=False)
    token: str = field(repr=False)


class Gitea:
    def __init__(self, http: httpx.Client, server: Server, work: Path, admin: User) -> None:
        self.url = f"http://{http.base_url.netloc.decode()}"
        self.server = server
        self.admin = admin
        self._http = http
        self._work = work

    def request(self, method: str, path: str, body: Any = None, user: User | None = None) -> httpx.Response:
        """Call `path` under /api/v1, as the administrator unless `user` is given."""
        headers = {"Authorization": f"Bearer {(user or self.admin).token}"}
        return self._http.request(method, path, json=body, headers=headers)

    def api(self, method: str, path: str, body: Any = None, user: User | None = None) -> Any:
        """Like `request`, but return the decoded answer and raise on a refusal."""
        return _decode(self.request(method, path, body, user))

    def add_user(self, name: str) -> User:
        password = secrets.token_hex(8)
        account = {"username": name, "password": password, "email": f"{name}@example.invalid"}
        self.api("POST", "/admin/users", {**account, "must_change_password": False})
        # Gitea issues tokens only against a password.
        request = {"name": "local", "scopes": ["all"]}
        token = _decode(self._http.post(f"/users/{name}/tokens", json=request, auth=(name, password)))
        return User(name, password, token["sha1"])

    def add_repository(self, name: str, *, private: bool = True) -> "Repository":
        """Create a repository of the administrator's, with one commit on `main`."""
        options = {"name": name, "auto_init": True, "default_branch": "main", "private": private}
        self.api("POST", "/user/repos", options)
        return Repository(self, self.admin, name)

    def requests_by(self, user: User) -> list[tuple[str, str]]:
        """The method and path of each so far. Needs `log_requests`."""
        lines = (self._work / "log/requests.log").read_text().splitlines()
        return [(words[1], words[2]) for words in map(str.split, lines) if words[:1] == [user.name]]

    def scratch_folder(self) -> Path:
        """Return an empty folder that is removed along with the server."""
        return Path(tempfile.mkdtemp(dir=self._work))


class Repository:
    """A repository on a local Gitea. Its owner acts, unless a method is given another `user`."""

    def __init__(self, gitea: Gitea, owner: User, name: str) -> None:
        self.gitea = gitea
        self.owner = owner
        self.name = name
        self.full_name = f"{owner.name}/{name}"
        self.url = f"{gitea.url}/{self.full_name}"
        self._checkouts: dict[User, Checkout] = {}

    def api(self, method: str, path: str, body: Any = None, user: User | None = None) -> Any:
        return self.gitea.api(method, f"/repos/{self.full_name}{path}", body, user or self.owner)

    def clone_url(self, user: User | None = None) -> str:
        """Return an address for git that carries the user's login."""
        user = user or self.owner
        return f"{self.url}.git".replace("://", f"://{user.name}:{user.token}@", 1)

    def checkout(self, user: User | None = None) -> Checkout:
        user = user or self.owner
        if user not in self._checkouts:
            checkout = Checkout(self.gitea.scratch_folder(), user.name)
            checkout.git("clone", "--quiet", self.clone_url(user), ".")
            self._checkouts[user] = checkout
        return self._checkouts[user]

    def add_collaborator(self, user: User, permission: str) -> None:
        self.api("PUT", f"/collaborators/{user.name}", {"permission": permission})

    def add_webhook(self, url: str, secret: str) -> None:
        config = {"url": url, "content_type": "json", "secret": secret}
        events = ["push", "pull_request", "issue_comment"]
        self.api("POST", "/hooks", {"type": "gitea", "active": True, "events": events, "config": config})

    def fork(self, user: User) -> "Repository":
        self.api("POST", "/forks", {}, user)
        return Repository(self.gitea, user, self.name)

    def push(
        self, branch: str, files: Mapping[str, str | None], message: str = "Change", user: User | None = None
    ) -> str:
        """Push one commit, and return it once the API knows of it. See `Checkout.push`."""
        commit = self.checkout(user).push(branch, files, message)

        def is_visible() -> bool:
            answer = self.gitea.request("GET", f"/repos/{self.full_name}/branches/{branch}")
            return answer.is_success and answer.json()["commit"]["id"] == commit

        wait_for(f"Gitea to show the push to {branch}", is_visible)
        return commit

    def open_pull(self, head: str, title: str, base: str = "main", user: User | None = None) -> int:
        """Open a pull request and return its number. A fork's branch is written `OWNER:BRANCH`."""
        return int(self.api("POST", "/pulls", {"title": title, "head": head, "base": base}, user)["number"])

    def approve(self, number: int, user: User) -> None:
        self.api("POST", f"/pulls/{number}/reviews", {"event": "APPROVED"}, user)

    def merge(self, number: int, style: str = "merge", user: User | None = None) -> None:
        def merged() -> bool:
            path = f"/repos/{self.full_name}/pulls/{number}/merge"
            answer = self.gitea.request("POST", path, {"Do": style}, user or self.owner)
            # Gitea looks for conflicts in the background, and refuses to merge until it has.
            if answer.status_code == 405 and "try again later" in answer.text.lower():
                return False
            _decode(answer)
            return True

        wait_for(f"Gitea to merge pull request {number}", merged, 300)

    def comments(self, number: int) -> list[dict[str, Any]]:
        return list(self.api("GET", f"/issues/{number}/comments"))


@contextlib.contextmanager
def start_gitea(admin: str = "owner", *, log_requests: bool = False) -> Iterator[Gitea]:
    """Run a new, empty Gitea until the block ends."""
    if not shutil.which("git"):
        raise LocalStackError("Gitea needs git, which is not on PATH.")
    binary = toolchain.program("gitea")
    port = free_port()
    with tempfile.TemporaryDirectory(prefix="mergeform-gitea-", ignore_cleanup_errors=True) as folder:
        work = Path(folder)
        account = pwd.getpwuid(os.geteuid())
        identity: dict[str, Any] = {}
        if account.pw_uid == 0:
            # Gitea refuses to run as root, and no other user can reach root's cache.
            account = pwd.getpwnam("nobody")
            identity = {"user": account.pw_uid, "group": account.pw_gid}
            binary = Path(shutil.copy(binary, work))
        settings = work / "app.ini"
        text = _SETTINGS.format(account=account.pw_name, work=work, host=LOOPBACK, port=port)
        settings.write_text(text + _REQUEST_LOG * log_requests)
        if identity:
            for path in (work, settings, binary):
                shutil.chown(path, **identity)
        env = {
            "PATH": os.environ.get("PATH", os.defpath),
            "USER": account.pw_name,
            **dict.fromkeys(("HOME", "TMPDIR", "GITEA_WORK_DIR"), folder),
        }
        command = [str(binary), "--config", str(settings)]

        def manage(*args: str) -> str:
            done = subprocess.run(
                [*command, *args], cwd=work, env=env, capture_output=True, text=True, **identity
            )
            if done.returncode:
                raise LocalStackError(f"gitea {args[0]} failed:\n{done.stdout}{done.stderr}")
            return str(done.stdout)

        manage("migrate")
        password = secrets.token_hex(8)
        manage(
            *("admin", "user", "create", "--admin", "--must-change-password=false"),
            *("--username", admin, "--password", password, "--email", f"{admin}@example.invalid"),
        )
        token = manage("admin", "user", "generate-access-token", "--username", admin, "--scopes=all", "--raw")
        with (
            serve([*command, "web"], port=port, log=work / "gitea.log", env=env, **identity) as server,
            httpx.Client(base_url=f"http://{LOOPBACK}:{port}/api/v1", timeout=120, trust_env=False) as http,
        ):
            yield Gitea(http, server, work, User(admin, password, token.split()[-1]))


def _decode(answer: httpx.Response) -> Any:
    if not answer.is_success:
        call = f"{answer.request.method} {answer.request.url.path}"
        raise LocalStackError(f"Gitea answered {answer.status_code} to {call}: {answer.text.strip()}")
    return answer.json() if answer.content else None
