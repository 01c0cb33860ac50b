"""An id is 128 bits of a hash. It is the only thing that keeps an analysis private."""

import hashlib
import re

_ID = re.compile(r"\b[0-9a-f]{32}\b")


def make_id(*pieces: bytes) -> str:
    digests = b"".join(hashlib.blake2b(piece).digest() for piece in pieces)
    return hashlib.blake2b(digests, digest_size=16).hexdigest()


def is_id(text: str) -> bool:
    return bool(_ID.fullmatch(text))


def find_id(link: str) -> str | None:
    found = _ID.search(link)
    return found[0] if found else None
