"""Put a kernel into its folder in Triton's cache, where Triton runs whatever it finds."""

import io
from dataclasses import dataclass
from pathlib import Path

import msgspec

from rematviz.files import replace_file
from rematviz.inputs.kinds import read_input
from rematviz.inputs.triton import OWN_ASSEMBLY, TritonKernel, mark_of_replacing, pack_folder
from rematviz_engine import InputError
from rematviz_engine.errors import invalid_option

_OWN_CODE_OBJECT = ".own.hsaco"
_KEPT_AS = {".hsaco": _OWN_CODE_OBJECT, ".amdgcn": OWN_ASSEMBLY}


class _Group(msgspec.Struct):
    """Triton finds a kernel's files by these absolute paths, and not by its folder."""

    child_paths: dict[str, str]


@dataclass(frozen=True, slots=True)
class CachedKernel:
    ir: Path
    kernel: TritonKernel  # as the folder has it now

    def install(self, assembly: str, code_object: bytes) -> str:
        """Triton's own files are kept beside ours, as what a later run is measured against."""
        if not self.kernel.is_optimized:
            for suffix, kept in _KEPT_AS.items():
                replace_file(self.ir.with_suffix(kept), self.ir.with_suffix(suffix).read_bytes())
        mark = mark_of_replacing(self.kernel.own_assembly or "")
        replace_file(self.ir.with_suffix(".amdgcn"), (mark + assembly).encode())
        replace_file(self.ir.with_suffix(".hsaco"), code_object)
        return f"Wrote {self._files}"

    def restore(self) -> str:
        if not self.kernel.is_optimized:
            return f"Kept {self._files}"
        for suffix, kept in _KEPT_AS.items():
            try:
                self.ir.with_suffix(kept).replace(self.ir.with_suffix(suffix))
            except OSError as error:
                message = f"Triton's own {suffix} cannot be put back: {error.strerror}. Delete {self.ir.parent}."
                raise InputError(message) from None
        return f"Put back {self._files}"

    @property
    def _files(self) -> str:
        return f"{self.ir.stem}.hsaco and {self.ir.stem}.amdgcn in {self.ir.parent}"


def find_in_cache(folder: Path, given: TritonKernel) -> CachedKernel:
    """In that folder or just below it. Refuses one from which Triton would not load it."""
    for place in (folder, *filter(Path.is_dir, folder.iterdir())):
        ir = place / f"{given.name}.llir"
        if all(ir.with_suffix(suffix).is_file() for suffix in (".llir", ".json", *_KEPT_AS)):
            there = read_input(io.BytesIO(pack_folder(ir)), "")
            if isinstance(there, TritonKernel) and _is_same_kernel(there, given):
                _check_that_triton_loads(ir.with_suffix(".hsaco"))
                return CachedKernel(ir, there)
    raise invalid_option(f"{folder} is not this kernel's folder in Triton's cache.")


def _is_same_kernel(first: TritonKernel, second: TritonKernel) -> bool:
    metadata = f"{first.name}.json"
    ours, theirs = ((each.ir, each.own_assembly, each.files[metadata]) for each in (first, second))
    return ours == theirs


def _check_that_triton_loads(code_object: Path) -> None:
    index = code_object.with_name(f"__grp__{code_object.stem}.json")
    again = "Run Triton with TRITON_CACHE_DIR set to this cache, and optimize the folder that it then uses."
    try:
        paths = msgspec.json.decode(index.read_bytes(), type=_Group).child_paths
    except (OSError, msgspec.DecodeError):
        message = f"Triton would not load from {index.parent}, as {index.name} is missing or damaged. {again}"
        raise invalid_option(message) from None
    loaded = Path(paths.get(code_object.name, ""))
    if loaded.resolve() != code_object.parent.resolve() / code_object.name:
        message = (
            f"Triton would not load from {index.parent}, which was copied or moved: its {index.name} leads to "
            f"{loaded.parent}. Optimize that folder, or delete this one and have Triton compile the kernel again."
        )
        raise invalid_option(message)
    if missing := next((path for path in paths.values() if not Path(path).exists()), None):
        raise invalid_option(
            f"Triton would compile this kernel again, as {missing} is missing. {again}"
        )
