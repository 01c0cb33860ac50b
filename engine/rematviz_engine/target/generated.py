"""The tables that `tools/tables` dumped from LLVM."""

import gzip
import json
from importlib.resources import files
from typing import Any


def load_table(name: str) -> Any:
    packed = (files(__package__) / "data" / f"{name}.json.gz").read_bytes()
    return json.loads(gzip.decompress(packed))
