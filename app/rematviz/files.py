"""Files: naming one, and writing one whole or not at all."""

import os
from pathlib import Path

from rematviz_engine import InputError
from rematviz_engine.errors import invalid_option


def replace_file(path: Path, content: bytes) -> None:
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise InputError(f"{path} cannot be written: {error.strerror}.") from None


def check_output_file(output: Path, input_path: str, name: str = "OUT") -> None:
    if not output.parent.is_dir():
        raise invalid_option(f"There is no folder {output.parent} to write to.")
    if output.exists() and input_path != "-" and output.samefile(input_path):
        raise invalid_option(f"{name} is the input itself. Choose another name.")


def readable_name(name: str) -> str:
    """A file's name need not be UTF-8, but JSON must be."""
    return os.fsencode(name).decode(errors="backslashreplace")
