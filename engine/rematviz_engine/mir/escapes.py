"""How LLVM quotes a name."""

import re

_ESCAPE = re.compile(rb"\\(\\|[0-9A-Fa-f]{2})")


def unescape(quoted: str) -> str:
    """A name or a string, as IR writes it."""

    def byte_of(escape: re.Match[bytes]) -> bytes:
        return escape[1] if escape[1] == b"\\" else bytes.fromhex(escape[1].decode())

    return _ESCAPE.sub(byte_of, quoted.strip('"').encode()).decode(errors="replace")
