"""A kernel's folder in Triton's cache: its IR, its assembly and its launch. No Python is ever run."""

import hashlib
import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from rematviz.inputs.archives import pack_files
from rematviz_engine import InputError, Options
from rematviz_engine.options.options import parse_target
from rematviz_engine.scan.result import Specialization

SUFFIXES = (".llir", ".json", ".amdgcn", ".ttir", ".py")
OWN_ASSEMBLY = ".own.amdgcn"  # Triton's, once `rematviz optimize` has replaced it
HOW_TO_FIND = (
    "Run it once with TRITON_CACHE_DIR set to an empty folder, and give the folder in there "
    "that holds NAME.llir."
)

_FOLDERS_NAMED = 5
_LOCATION = re.compile(r'\n(#loc\d*) = loc\("([^"\n]+)":(\d{1,9}):\d+')
_NAMED_LOCATION = re.compile(r'loc\("(\w+)"\((#loc\d*)\)\)')
_SHARE_THAT_MUST_MATCH = 0.75
_ANY_LOCATION = re.compile(r" loc\((?:[^()]|\([^()]*\))*\)|^#loc.*", re.M)
_SIGNATURE = re.compile(r"tt\.func public @[^(\n]*\((.*)\)")
_TENSOR = re.compile(r"tensor<((?:\d+x)+)")
# Those of a launch that change the code, with the values that go without saying.
_OPTIONS = {
    "num_warps": None,
    "num_stages": None,
    "waves_per_eu": 0,
    "matrix_instr_nonkdim": 0,
    "kpack": 1,
    "enable_fp_fusion": True,
}


class _Target(msgspec.Struct):
    backend: str
    arch: str | int


class _Metadata(msgspec.Struct):
    target: _Target
    shared: int
    arch: str = ""  # TRITON_OVERRIDE_ARCH changes this one alone.
    triton_version: str = ""
    enable_fp_fusion: bool = True


@dataclass(frozen=True, slots=True, kw_only=True)
class TritonKernel:
    name: str  # of its files
    files: Mapping[str, bytes]  # all that is used of the folder, by name
    ir: str
    assembly: str | None  # of the binary that Triton loads
    own_assembly: str | None  # Triton's, which is another once `rematviz optimize` has replaced it
    compiler: str
    processor: str
    dynamic_lds_bytes: int
    fuses_multiply_add: bool

    @property
    def is_optimized(self) -> bool:
        return self.assembly != self.own_assembly

    @property
    def metadata(self) -> dict[str, Any]:
        return msgspec.json.decode(_text(self.files[f"{self.name}.json"]), type=dict[str, Any])

    @property
    def specialization(self) -> Specialization:
        """Constants are folded into the code, and those that matter show as its shapes."""
        code = _ANY_LOCATION.sub("", _text(self.files.get(f"{self.name}.ttir", b""))).strip()
        metadata = self.metadata
        shapes = {shape.rstrip("x") for shape in _TENSOR.findall(code)}
        return Specialization(
            options={
                name: str(metadata[name])[:40]
                for name, usual in _OPTIONS.items()
                if metadata.get(name, usual) != usual
            },
            arguments=self.processor
            + "".join(f"({each})" for each in _SIGNATURE.findall(code)[:1]),
            blocks=sorted(shape for shape in shapes if "1" not in shape.split("x")),
            digest=hashlib.sha256(code.encode()).hexdigest()[:8],
        )

    def is_retargeted_by(self, options: Options) -> bool:
        is_same_processor = parse_target(options.target or self.processor) == parse_target(
            self.processor
        )
        changes = (options.triple, options.features, options.wave_size, options.work_group_size)
        return not is_same_processor or any(changes)

    def python_file(self, path: str) -> bytes | None:
        """One that was uploaded along with the folder."""
        return self.files.get(posixpath.basename(path))

    def was_compiled_from(self, path: str, content: bytes) -> bool:
        """Triton keeps no checksum, but names values after their variables. Those must still be on their lines."""
        ttir = "".join(_text(data) for name, data in self.files.items() if name.endswith(".ttir"))
        numbers = {
            key: int(line)
            for key, file, line in _LOCATION.findall(ttir)
            if posixpath.normpath(file) == path
        }
        lines = dict(enumerate(_text(content).splitlines(), 1))
        found = [
            name in lines.get(numbers[key], "")
            for name, key in _NAMED_LOCATION.findall(ttir)
            if key in numbers
        ]
        return sum(found) >= _SHARE_THAT_MUST_MATCH * len(found)


def mark_of_replacing(own_assembly: str) -> str:
    """The first line of our assembly. When Triton compiles again it goes, and the kept copy no longer counts."""
    digest = hashlib.sha256(own_assembly.encode()).hexdigest()
    return (
        f"; rematviz optimize wrote this, in the place of Triton's own with the SHA-256 {digest}\n"
    )


def is_in_a_cache(path: Path) -> bool:
    """Then the files beside this IR belong to it."""
    return path.suffix == ".llir" and path.with_suffix(".json").is_file()


def pack_folder(folder: Path) -> bytes:
    """A folder above a single kernel's will do too, and so will the kernel's IR."""
    kernels = (
        [folder]
        if folder.is_file()
        else sorted(folder.glob("[!.]*.llir")) or sorted(folder.glob("*/[!.]*.llir"))
    )
    _check_one_kernel([str(path) for path in kernels])
    (ir,) = kernels
    beside = (path for path in ir.parent.iterdir() if path.suffix in SUFFIXES and path.is_file())
    own = (path for path in beside if path.name.startswith(f"{ir.stem}.") or path.suffix == ".py")
    return pack_files({path.name: path.read_bytes() for path in own})


def read_kernel(files: Mapping[str, bytes]) -> TritonKernel:
    kernels = [path for path in files if path.endswith(".llir")]
    _check_one_kernel(kernels)
    stem = kernels[0].removesuffix(".llir")
    metadata = _read_metadata(f"{stem}.json", files)
    assembly = _text(files.get(f"{stem}.amdgcn", b""))
    kept = _text(files.get(stem + OWN_ASSEMBLY, b""))
    used = (path for path in files if path.startswith(f"{stem}.") or path.endswith(".py"))
    return TritonKernel(
        name=posixpath.basename(stem),
        files={posixpath.basename(path): files[path] for path in used},
        ir=_text(files[kernels[0]]),
        assembly=assembly or None,
        own_assembly=kept
        if kept and assembly.startswith(mark_of_replacing(kept))
        else assembly or None,
        compiler=f"Triton {re.sub(r'[^0-9A-Za-z.+]', '', metadata.triton_version)[:40]}".strip(),
        processor=metadata.arch or str(metadata.target.arch),
        dynamic_lds_bytes=metadata.shared,
        fuses_multiply_add=metadata.enable_fp_fusion,
    )


def _text(content: bytes) -> str:
    return content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")


def _check_one_kernel(paths: list[str]) -> None:
    if not paths:
        raise InputError(
            f"There is no .llir here, so this is no Triton kernel. {HOW_TO_FIND}", "no-kernel"
        )
    if len(paths) > 1:
        named = ", ".join(path[-200:] for path in paths[:_FOLDERS_NAMED])
        more = ", and more" if len(paths) > _FOLDERS_NAMED else ""
        raise InputError(
            f"There are {len(paths):,} kernels here. Scan them, or give the folder of one: {named}{more}.",
            "no-kernel",
        )


def _read_metadata(path: str, files: Mapping[str, bytes]) -> _Metadata:
    name = posixpath.basename(path)[:100]
    if path not in files:
        raise InputError(
            f"{name} is missing. It has the kernel's processor and its LDS.", "no-kernel"
        )
    try:
        metadata = msgspec.json.decode(_text(files[path]), type=_Metadata)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{name} is not Triton's metadata: {error}.", "no-kernel") from None
    if metadata.target.backend != "hip":
        raise InputError(
            f"Triton compiled this kernel for {metadata.target.backend[:20]}, not for an AMD GPU.",
            "no-kernel",
        )
    if not 0 <= metadata.shared < 2**32:
        raise InputError(f"{name} gives no possible size for `shared`.", "no-kernel")
    return metadata
