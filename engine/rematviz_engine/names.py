"""A function's name as its author wrote it."""

import pycxxfilt

_LONGEST_TITLE = 2000


def demangled(name: str) -> str:
    """With its parameters. Any other than a C++ name comes back as it is.

    A short name can stand for gigabytes, so a server calls this only in its capped workers.
    """
    if not name.startswith("_Z"):
        return name
    try:
        return (pycxxfilt.demangle(name) or name)[:_LONGEST_TITLE]
    except ValueError:
        return name


def short_title(name: str, title: str) -> str:
    """Without a kernel's return type and its parameters. An older result has no `title`."""
    if title in ("", name):
        return name
    depth = 0
    for at in reversed(range(title.rfind(")") + 1)):
        depth += (title[at] == ")") - (title[at] == "(")
        if not depth:
            return title[:at].removeprefix("void ") or title
    return title
