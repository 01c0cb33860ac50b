"""The owner's token. Only a request that carries it can make the server read a file that was not
uploaded.

Neither a loopback address nor a Host header says who is asking: other users and proxies have both.
"""

import hmac
import os
import secrets
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from platformdirs import user_state_path

LINK_PARAMETER = "token"

_TICKET_SECONDS = 120
_TOKEN_BYTES = 24


@dataclass(frozen=True, slots=True)
class Token:
    text: str = field(repr=False)

    @property
    def cookie_name(self) -> str:
        """Servers on one host share their cookies, whatever their ports."""
        return f"rematviz-{self._signed('name')[:8]}"

    @property
    def cookie(self) -> str:
        return self._signed("cookie")

    @property
    def salt(self) -> str:
        """Part of the owner's ids, so that the same upload does not lead others to them."""
        return self._signed("id")

    def new_ticket(self) -> str:
        """Stands for the token in a link, briefly. Any user can read a browser's command."""
        return self._ticket(str(int(time.time()) + _TICKET_SECONDS))

    def is_in_link(self, given: str) -> bool:
        expiry = given.partition(".")[0]
        is_ticket = _is_equal(given, self._ticket(expiry)) and time.time() < int(expiry)
        return is_ticket or _is_equal(given, self.text)

    def is_in_request(self, authorization: str, cookie: str) -> bool:
        scheme, _, bearer = authorization.partition(" ")
        has_header = scheme.lower() == "bearer" and _is_equal(bearer.strip(), self.text)
        return has_header or _is_equal(cookie, self.cookie)

    def _ticket(self, expiry: str) -> str:
        return f"{expiry}.{self._signed(f'ticket {expiry}')}"

    def _signed(self, purpose: str) -> str:
        return hmac.digest(os.fsencode(self.text), os.fsencode(purpose), "sha256").hex()


def _is_equal(given: str, secret: str) -> bool:
    return hmac.compare_digest(os.fsencode(given), os.fsencode(secret))


def owners_token(chosen: str | None) -> Token:
    """The chosen one, or else this user's own. That is kept, so that cookies outlast a restart."""
    if chosen:
        return Token(chosen)
    kept = user_state_path("rematviz") / "token"
    fresh = secrets.token_urlsafe(_TOKEN_BYTES)
    with suppress(OSError):
        _write_unless_there(kept, fresh)
    with suppress(OSError, ValueError):
        return Token(kept.read_text(encoding="ascii").strip() or fresh)
    return Token(fresh)


def _write_unless_there(path: Path, text: str) -> None:
    """Whole, and for this user's eyes alone. Of two servers that start together, the first wins."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:
        draft.write(text)
        draft.flush()
        os.link(draft.name, path)
