"""Build the code that the runner's functions run. All of them share one bundle.

`sam build` runs `python -m infra.bundle FOLDER` for each function, which gives the release bundle: our
source and its dependencies for Lambda's Python. The local stack takes the source alone, because its
functions run on this interpreter and find the dependencies there.
"""

import fcntl
import hashlib
import io
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from pathlib import Path

from infra.local import toolchain
from infra.local.errors import LocalStackError

PACKAGES = ("engine", "providers", "functions")
ROOT = Path(__file__).resolve().parent.parent
# Lambda's python3.13 runs on Amazon Linux 2023, with glibc 2.34. pip wants each older tag spelled out.
_PLATFORMS = (*(f"manylinux_2_{minor}_x86_64" for minor in range(34, 16, -1)), "manylinux2014_x86_64")


def build_release(target: Path) -> None:
    """Fill `target`. Dependencies are installed once beside it, and linked into each of its siblings."""
    python = toolchain.program("python", "python3.13")
    requirements = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    digest = hashlib.sha256(repr(requirements).encode()).hexdigest()[:12]
    dependencies = target.parent / f".dependencies-{digest}"
    target.mkdir(parents=True, exist_ok=True)
    with (target.parent / ".dependencies.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # for `sam build --parallel`
        if not dependencies.exists():
            with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
                staged = Path(scratch, "site")
                _install(requirements, staged, python)
                staged.rename(dependencies)
    shutil.copytree(dependencies, target, copy_function=os.link, dirs_exist_ok=True)
    _copy_source(target, python)


def host_zip() -> bytes:
    """Return the source as a function's zip file for this interpreter. Needs no checkout and no network."""
    archive = io.BytesIO()
    with tempfile.TemporaryDirectory() as scratch, zipfile.ZipFile(archive, "w") as bundle:
        _copy_source(Path(scratch), Path(sys.executable))
        for path in sorted(Path(scratch).rglob("*")):
            bundle.write(path, path.relative_to(scratch))
    return archive.getvalue()


def _install(requirements: list[str], target: Path, python: Path) -> None:
    # pip judges `python_version` markers by the interpreter that it runs on, whatever it installs for.
    _run(
        f"install the dependencies for {python.name}",
        *(sys.executable, "-m", "pip", "--python", str(python), "install", "--quiet", "--no-compile"),
        *("--disable-pip-version-check", "--target", str(target), "--only-binary=:all:"),
        *(f"--platform={platform}" for platform in _PLATFORMS),
        *requirements,
    )
    shutil.rmtree(target / "bin", ignore_errors=True)
    _compile(target, [target], python)


def _copy_source(target: Path, python: Path) -> None:
    for package in PACKAGES:
        shutil.copytree(ROOT / package, target / package, ignore=shutil.ignore_patterns("__pycache__"))
    _compile(target, [target / package for package in PACKAGES], python)


def _compile(root: Path, folders: list[Path], python: Path) -> None:
    # Lambda's code folder is read-only, so every cold start would compile whatever is not compiled here.
    # Zip files round their timestamps, which rules out the usual check for stale bytecode.
    _run(
        "compile the bundle",
        *(str(python), "-I", "-m", "compileall", "-q", "--invalidation-mode=unchecked-hash"),
        *("-s", str(root), "-p", "/var/task"),
        *folders,
    )


def _run(purpose: str, *command: str | Path) -> None:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise LocalStackError(f"Could not {purpose}:\n{done.stdout}{done.stderr}")


if __name__ == "__main__":
    try:
        build_release(Path(sys.argv[1]).resolve())
    except LocalStackError as error:
        sys.exit(str(error))
