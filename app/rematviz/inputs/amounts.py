"""Numbers as people type them."""

import re

_BYTES = re.compile(r"(?P<number>\d{1,10}|\d{1,3}(?:[,_ ]\d{3}){1,2}) *(?:(?P<kilo>k(?:i?b)?)|b|bytes)?", re.I | re.A)


def parse_bytes(text: str) -> int:
    """K is 1,024, as in every GPU's manual."""
    found = _BYTES.fullmatch(text.strip())
    if not found:
        raise ValueError("give a number of bytes, such as 32768 or 32K")
    return int(re.sub(r"\D", "", found["number"])) * (1024 if found["kilo"] else 1)
