"""Pair the kernels of two of Triton's caches. A folder is named by a hash, which any edit changes.

One function is compiled once for each specialization: its arguments' types and hints, its constants, and the options
of its launch. Kernels of one name are paired by as much of that as tells them apart, and never by a guess.
"""

import posixpath
import re
from collections.abc import Callable, Hashable, Mapping

import msgspec

from rematviz.inputs.triton import TritonKernel

_LOCATION = re.compile(r" loc\((?:[^()]|\([^()]*\))*\)|^#loc.*", re.M)
_SIGNATURE = re.compile(r"tt\.func public .*")
_TENSOR = re.compile(r"tensor<((?:\d+x)+)")
_OPTIONS = ("arch", "num_warps", "num_stages", "waves_per_eu", "matrix_instr_nonkdim", "kpack", "enable_fp_fusion")

Kernels = Mapping[str, TritonKernel]  # by folder


def _code(kernel: TritonKernel) -> str:
    return _LOCATION.sub("", kernel.files.get(f"{kernel.name}.ttir", b"").decode(errors="replace")).strip()


def _arguments(kernel: TritonKernel) -> Hashable:
    return kernel.processor, *_SIGNATURE.findall(_code(kernel))


def _blocks(kernel: TritonKernel) -> Hashable:
    """Constants are folded into the code, and those that matter show as its shapes."""
    return frozenset(_TENSOR.findall(_code(kernel)))


def _options(kernel: TritonKernel) -> Hashable:
    metadata = msgspec.json.decode(kernel.files[f"{kernel.name}.json"].decode("utf-8-sig", errors="replace"))
    return tuple(str(metadata.get(option)) for option in _OPTIONS)


_STRICTEST_FIRST: tuple[tuple[Callable[[TritonKernel], Hashable], ...], ...] = (
    (_code, _options),
    (_arguments, _blocks, _options),
    (_code,),
    (_arguments, _blocks),
)


def pair_kernels(old: Kernels, new: Kernels) -> dict[str, str]:
    """For a folder of the old cache, that of the new one."""
    partners = _unique_matches(old, new, ())  # A function that is compiled once on each side
    for traits in _STRICTEST_FIRST:
        old = {folder: kernel for folder, kernel in old.items() if folder not in partners}
        new = {folder: kernel for folder, kernel in new.items() if folder not in partners.values()}
        partners |= _unique_matches(old, new, traits)
    return partners


def _unique_matches(
    old: Kernels, new: Kernels, traits: tuple[Callable[[TritonKernel], Hashable], ...]
) -> dict[str, str]:
    groups: dict[Hashable, tuple[list[str], list[str]]] = {}
    for side, kernels in enumerate((old, new)):
        for folder, kernel in kernels.items():
            key = (posixpath.dirname(folder), kernel.name, *(trait(kernel) for trait in traits))
            groups.setdefault(key, ([], []))[side].append(folder)
    return {ours[0]: theirs[0] for ours, theirs in groups.values() if len(ours) == len(theirs) == 1}
