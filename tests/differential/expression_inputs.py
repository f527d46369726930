"""The written cases, the cases derived from them, and the files that they read."""

import random
import re
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

TABLES = sorted((Path(__file__).parent / "expression_cases").glob("*.txt"))

_CASE = re.compile(r"^\(\n.*?^\)$|^[^#\n][^\n]*", re.MULTILINE | re.DOTALL)
_CALL = re.compile(r"([\w:]+)\((.*)\)")
_TOKEN = re.compile(r'"(?:\\.|[^"\\])*"|-?[\d.]+|\w+|.')


def written_cases(table):
    """One on each line, or several lines between a "(" and a ")" that stand alone. "#" begins a comment."""
    return _CASE.findall(table.read_text(encoding="utf-8"))


def _arguments(text):
    """None unless `text` is a whole list of arguments."""
    arguments, depth = [""], 0
    for token in _TOKEN.findall(text):
        depth += (token in "([{") - (token in ")]}")
        if depth < 0:
            return None
        if token == "," and not depth:
            arguments.append("")
        else:
            arguments[-1] += token
    return [argument.strip() for argument in arguments if argument.strip()]


def calls():
    """The name and arguments of every written case that is a single call."""
    for table in TABLES:
        for case in written_cases(table):
            if (call := _CALL.fullmatch(case)) and (arguments := _arguments(call[2])) is not None:
                yield call[1], arguments


def _kind(source):
    if source.startswith(("[", "tolist", "{", "tomap")):
        return "list" if source.startswith(("[", "tolist")) else "map"
    return "bool" if source in ("true", "false") else "number" if source[-1].isdigit() else "string"


def _stand_ins(source):
    typed = f"unknown.{_kind(source)}"
    typed_null = f"(true ? null : {source})"
    return ["null", typed_null, typed, "unknown.any", f"sensitive({source})", f"sensitive({typed})"]


def _variants(argument):
    yield from _stand_ins(argument)
    yield f"[for value in [{argument}] : value if var.ephemeral != null][0]"
    if _kind(argument) in ("list", "map"):
        elements = list(re.finditer(r'"[^"]*"|\b\d+\b|true|false', argument))
        for element in elements[-1:]:
            for stand_in in _stand_ins(element[0]):
                yield argument[: element.start()] + stand_in + argument[element.end() :]


def derived_cases(calls_per_function=2):
    """Each function's first calls, with each argument in turn null, unknown, sensitive or ephemeral."""
    by_name = {}
    for name, arguments in calls():
        if not any(argument.endswith("...") for argument in arguments):
            by_name.setdefault(name, []).append(arguments)
    cases = []
    for name, examples in by_name.items():
        for arguments in examples[:calls_per_function]:
            for at, argument in enumerate(arguments):
                for variant in _variants(argument):
                    call = f"{name}({', '.join([*arguments[:at], variant, *arguments[at + 1 :]])})"
                    cases.append(f"ephemeralasnull({call})" if "var.ephemeral" in call else call)
    return list(dict.fromkeys(cases))


def write_files(folder):
    chance = random.Random(0)
    words = ["".join(chance.choices("etaoinshrdlu", k=chance.randint(1, 9))) for _ in range(900)]
    key = rsa.generate_private_key(65537, 2048)
    key_formats = {"pem": "TraditionalOpenSSL", "pkcs8": "PKCS8", "openssh": "OpenSSH"}
    files = {
        "hello.txt": "Hello, wörld\n",
        "windows.txt": "\ufeffone\r\ntwo\r\n",
        "binary.bin": bytes(range(256)),
        # Long enough for several of gzip's blocks and windows.
        "prose.txt": " ".join(chance.choices(words, k=30_000)),
        "greeting.tftpl": "Hi ${name}!\n%{ for item in items ~}\n- ${upper(item)}\n%{ endfor ~}\n",
        "value.tftpl": "${value}",
        "broken.tftpl": "%{ if true }",
        # A conditional could not end this recursion: OpenTofu evaluates both of its results.
        "countdown.tftpl": '${n}%{for m in range(n)} ${templatefile("countdown.tftpl", {n = m})}%{endfor}',
        "secret.bin": key.public_key().encrypt("pässword".encode(), padding.PKCS1v15()),
        **{
            f"key.{suffix}": key.private_bytes(
                serialization.Encoding.PEM,
                getattr(serialization.PrivateFormat, name),
                serialization.NoEncryption(),
            )
            for suffix, name in key_formats.items()
        },
        **{
            f"tree/{name}": ""
            for name in ["a.txt", "b.md", ".hidden", "[x].txt", "é.txt", "sub/b.txt", "sub/deep/c.json"]
        },
    }
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
