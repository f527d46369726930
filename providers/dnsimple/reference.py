"""Writes the reference pages: `python -m providers.dnsimple.reference docs/dnsimple`."""

import sys

from providers.dnsimple.provider import TYPES
from providers.sdk.reference import pages_from_docstrings, write_pages


def pages() -> dict[str, str]:
    return pages_from_docstrings("DNSimple", TYPES)


if __name__ == "__main__":
    write_pages(pages(), sys.argv[1])
