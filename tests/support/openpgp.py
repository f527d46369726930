"""RSA keys and signatures made straight from RFC 4880, at any date, and by no code that verifies them."""

import base64
import functools
import hashlib
import time

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa

DAY = 86400
_HASHES = {"sha1": (2, hashes.SHA1()), "sha256": (8, hashes.SHA256())}
_CERTIFY, _SIGN = b"\x01", b"\x02"


@functools.cache
def _secret(name):
    return rsa.generate_private_key(65537, 2048)


def _ago(days):
    return int(time.time() - days * DAY).to_bytes(4)


def _number(value):
    return value.bit_length().to_bytes(2) + value.to_bytes((value.bit_length() + 7) // 8)


def _packet(tag, body):
    return bytes([0xC0 | tag, 255]) + len(body).to_bytes(4) + body


def _subpacket(kind, body):
    return b"\xff" + (len(body) + 1).to_bytes(4) + bytes([kind]) + body


class Key:
    """Made 100 days ago. Keys of one name share their secret."""

    def __init__(self, name="author"):
        self._secret = _secret(name)
        public = self._secret.public_key().public_numbers()
        self._body = b"\x04" + _ago(100) + b"\x01" + _number(public.n) + _number(public.e)
        self._framed = b"\x99" + len(self._body).to_bytes(2) + self._body
        self._id = hashlib.sha1(self._framed).digest()[-8:]
        self.id = self._id.hex().upper()

    def _signature(self, kind, data, days_ago, extra=b"", digest="sha256"):
        number, algorithm = _HASHES[digest]
        hashed = _subpacket(2, _ago(days_ago)) + _subpacket(16, self._id) + extra
        head = bytes([4, kind, 1, number]) + len(hashed).to_bytes(2) + hashed
        signed = data + head + b"\x04\xff" + len(head).to_bytes(4)
        value = int.from_bytes(self._secret.sign(signed, padding.PKCS1v15(), algorithm))
        return head + b"\0\0" + hashlib.new(digest, signed).digest()[:2] + _number(value)

    def sign(self, document, days_ago=50, digest="sha256", kind=0):
        return _packet(2, self._signature(kind, document, days_ago, digest=digest))

    def armored(self, life=None, certified=100, digest="sha256", revoked=False, subkey=None, signs=True):
        """`life` is in days from its making, and `certified` in days ago. `signs` is of the subkey."""
        name = b"Test <test@example.com>"
        flags = _subpacket(27, _CERTIFY if subkey else b"\x03")
        extra = flags + (_subpacket(9, (life * DAY).to_bytes(4)) if life else b"")
        named = self._framed + b"\xb4" + len(name).to_bytes(4) + name
        data = _packet(6, self._body)
        if revoked:
            data += _packet(2, self._signature(0x20, self._framed, 1))
        data += _packet(13, name) + _packet(2, self._signature(0x13, named, certified, extra, digest))
        if subkey:
            both = self._framed + subkey._framed
            consent = _subpacket(32, subkey._signature(0x19, both, 100))
            binding = self._signature(0x18, both, 100, _subpacket(27, _SIGN if signs else b"\x0c") + consent)
            data += _packet(14, subkey._body) + _packet(2, binding)
        begin, end = (f"-----{it} PGP PUBLIC KEY BLOCK-----\n" for it in ("BEGIN", "END"))
        return f"{begin}\n{base64.encodebytes(data).decode()}={_crc24(data)}\n{end}"


def _crc24(data):
    crc = 0xB704CE
    for byte in data:
        crc ^= byte << 16
        for _ in range(8):
            crc = (crc << 1) ^ (0x1864CFB if crc & 0x800000 else 0)
    return base64.b64encode(crc.to_bytes(3)).decode()
