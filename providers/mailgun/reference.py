"""Writes the reference pages: `python -m providers.mailgun.reference docs/mailgun`."""

import sys

from providers.mailgun.provider import TYPES
from providers.sdk.reference import pages_from_docstrings, write_pages


def pages() -> dict[str, str]:
    return pages_from_docstrings("Mailgun", TYPES)


if __name__ == "__main__":
    write_pages(pages(), sys.argv[1])
