"""Where `optimize` and `reduce` write."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from rematviz.cli.triton_cache import find_in_cache
from rematviz.compilers.objects import Binutils
from rematviz.files import check_output_file, replace_file
from rematviz.inputs.kinds import Input
from rematviz.inputs.triton import TritonKernel
from rematviz.jobs.optimize import Form, make_product
from rematviz_engine import InputError
from rematviz_engine.optimizer.module import Combination
from rematviz_engine.pipeline.optimizing import Optimization

SUFFIXES = {".s": Form.ASSEMBLY, ".o": Form.OBJECT, ".hsaco": Form.CODE_OBJECT, ".mir": Form.MIR}

_OTHER_SUFFIXES = {".amdgcn": Form.ASSEMBLY, ".asm": Form.ASSEMBLY, ".co": Form.CODE_OBJECT}

Writer = Callable[[Optimization, Combination, Binutils], str]  # It says what it did, as the start of a sentence.


def plan_output(output: Path, input_path: str, given: Input) -> Writer:
    """Refuses now what could not be written once the work is done."""
    if output.is_dir():
        if not isinstance(given, TritonKernel):
            raise InputError(f"{output} is a folder. Name a file that ends in {', '.join(SUFFIXES)}.", "invalid-option")
        find_in_cache(output, given)
        return partial(_install, output, given)
    form = (SUFFIXES | _OTHER_SUFFIXES).get(output.suffix.lower())
    if form is None:
        raise InputError(f"OUT must end in {', '.join(SUFFIXES)}, and {output.name[:80]} does not.", "invalid-option")
    check_output_file(output, input_path)
    return partial(_write, output, form)


def _write(output: Path, form: Form, optimization: Optimization, combination: Combination, tools: Binutils) -> str:
    replace_file(output.resolve(), make_product(form, optimization, combination, tools))
    return f"Wrote {output}"


def _install(
    folder: Path, kernel: TritonKernel, optimization: Optimization, combination: Combination, tools: Binutils
) -> str:
    assembly = optimization.assembly(combination)
    if assembly == kernel.own_assembly:
        return find_in_cache(folder, kernel).restore()
    code_object = make_product(Form.CODE_OBJECT, optimization, combination, tools)
    return find_in_cache(folder, kernel).install(assembly, code_object)  # Triton may have compiled it meanwhile.
