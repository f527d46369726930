"""A web server on loopback that serves set answers, and the archives, repositories and registry behind it."""

import contextlib
import io
import json
import os
import ssl
import subprocess
import tarfile
import threading
import zipfile
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

GIT_ENV = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_TERMINAL_PROMPT": "0",
    # git refuses submodules on the local disk otherwise.
    "GIT_ALLOW_PROTOCOL": "file:http:ssh",
    **{f"GIT_{who}_{what}": "test" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")},
}


def says(text):
    return f'output "says" {{ value = "{text}" }}\n'


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def git(folder, *arguments):
    done = subprocess.run(["git", *arguments], cwd=folder, env=os.environ | GIT_ENV, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode().strip()


def commit(folder, files):
    write_files(folder, files)
    git(folder, "init", "--initial-branch=main")
    git(folder, "add", ".")
    git(folder, "commit", "--message=change")
    return git(folder, "rev-parse", "HEAD")


def packed(files, kind="zip"):
    data = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, text in files.items():
                archive.writestr(name, text)
    else:
        with tarfile.open(fileobj=data, mode=f"w:{kind}") as archive:
            for name, text in files.items():
                entry = tarfile.TarInfo(name)
                entry.size = len(text.encode())
                archive.addfile(entry, io.BytesIO(text.encode()))
    return data.getvalue()


def self_signed(path):
    """Writes a certificate for loopback, and its key, to one file."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "loopback")])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False)
        .add_extension(x509.BasicConstraints(True, None), True)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(certificate.public_bytes(pem) + secret)
    return path


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers.get("Authorization")))
        answers = self.server.answers.get(self.path.partition("?")[0], [(404, {}, b"", None)])
        status, headers, body, login = answers.pop(0) if len(answers) > 1 else answers[0]
        if login and self.headers.get("Authorization") != login:
            status, headers, body = 401, {"WWW-Authenticate": 'Basic realm="test"'}, b""
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


class Host(ThreadingHTTPServer):
    def __init__(self, certificate):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.name = f"127.0.0.1:{self.server_port}"
        self.url = f"{'https' if certificate else 'http'}://{self.name}"
        self.answers, self.requests = {}, []
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)

    def serve(self, path, body=b"", status=200, headers=None, login=None, then=False):
        """With `then`, this follows the answers that the path already has. The last one repeats."""
        if isinstance(body, dict):
            body, headers = json.dumps(body).encode(), {"Content-Type": "application/json"}
        earlier = self.answers[path] if then else []
        self.answers[path] = [*earlier, (status, headers or {}, body, login)]
        return self.url + path

    def publish(self, name, locations, login=None, as_json=False):
        """Becomes a registry, with a module whose versions are at `locations`."""
        self.serve("/.well-known/terraform.json", {"modules.v1": "/v1/modules/"})
        listing = {"modules": [{"versions": [{"version": version} for version in locations]}]}
        self.serve(f"/v1/modules/{name}/versions", listing, login=login)
        for version, location in locations.items():
            path = f"/v1/modules/{name}/{version}/download"
            if as_json:
                self.serve(path, {"location": location}, login=login)
            else:
                self.serve(path, status=204, headers={"X-Terraform-Get": location}, login=login)
        return f"{self.name}/{name}"


@contextlib.contextmanager
def hosting(certificate=None):
    with Host(certificate) as host:
        threading.Thread(target=host.serve_forever, args=(0.005,)).start()
        try:
            yield host
        finally:
            host.shutdown()
