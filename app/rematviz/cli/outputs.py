"""Where `optimize` and `reduce` write. A file is replaced whole, or not at all."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from rematviz.compilers.objects import Binutils
from rematviz.inputs.kinds import Input
from rematviz.inputs.triton import OWN_ASSEMBLY, TritonKernel
from rematviz.products import Form, make_product
from rematviz_engine import InputError
from rematviz_engine.facade.optimizing import Combination, Optimization

SUFFIXES = {".s": Form.ASSEMBLY, ".o": Form.OBJECT, ".hsaco": Form.CODE_OBJECT, ".mir": Form.MIR}

_OTHER_SUFFIXES = {".amdgcn": Form.ASSEMBLY, ".asm": Form.ASSEMBLY, ".co": Form.CODE_OBJECT}

Writer = Callable[[Optimization, Combination, Binutils], str]  # It says what it wrote.


def plan_output(output: Path, input_path: str, given: Input) -> Writer:
    """Refuses now what could not be written once the work is done."""
    if output.is_dir():
        return partial(_install, _kernel_in(output, given))
    form = (SUFFIXES | _OTHER_SUFFIXES).get(output.suffix.lower())
    if form is None:
        raise InputError(f"OUT must end in {', '.join(SUFFIXES)}, and {output.name[:80]} does not.", "invalid-option")
    check_output_file(output, input_path)
    return partial(_write, output, form)


def check_output_file(output: Path, input_path: str) -> None:
    if not output.parent.is_dir():
        raise InputError(f"There is no folder {output.parent} to write to.", "invalid-option")
    if output.exists() and input_path != "-" and output.samefile(input_path):
        raise InputError("OUT is the input itself. Choose another name.", "invalid-option")


def _write(output: Path, form: Form, optimization: Optimization, combination: Combination, tools: Binutils) -> str:
    replace_file(output.resolve(), make_product(form, optimization, combination, tools))
    return str(output)


def _kernel_in(folder: Path, given: Input) -> Path:
    """Its IR, which must be the input's: Triton would run whatever it finds beside that."""
    if not isinstance(given, TritonKernel):
        raise InputError(f"{folder} is a folder. Name a file that ends in {', '.join(SUFFIXES)}.", "invalid-option")
    names = (f"{given.name}.llir", f"{given.name}.json")
    for kernel in (folder, *filter(Path.is_dir, folder.iterdir())):
        is_the_same = all(
            (kernel / name).is_file() and (kernel / name).read_bytes() == given.files[name] for name in names
        )
        if is_the_same and (kernel / f"{given.name}.hsaco").is_file():
            return kernel / names[0]
    raise InputError(f"{folder} is not this kernel's folder in Triton's cache.", "invalid-option")


def _install(ir: Path, optimization: Optimization, combination: Combination, tools: Binutils) -> str:
    """Triton's own assembly is kept beside ours, as what a later run is measured against."""
    assembly = make_product(Form.ASSEMBLY, optimization, combination, tools)
    code_object = make_product(Form.CODE_OBJECT, optimization, combination, tools)
    shown = ir.with_suffix(".amdgcn")
    kept = ir.with_suffix(OWN_ASSEMBLY)
    if shown.exists() and not kept.exists():
        replace_file(kept, shown.read_bytes())
    replace_file(ir.with_suffix(".hsaco"), code_object)
    replace_file(shown, assembly)
    return f"{ir.stem}.hsaco and {ir.stem}.amdgcn in {ir.parent}"


def replace_file(path: Path, content: bytes) -> None:
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise InputError(f"{path} cannot be written: {error.strerror}.") from None
