import re

import pytest

from tests.support import mir, program_of
from tools.differential.generator import generate
from tools.differential.oracles import run_llc


@pytest.mark.parametrize(
    ("successors", "frequencies"),
    [
        (["%bb.1", "%bb.2(0x04000000), %bb.1(0x7c000000)", ""], [2**49, 2**54, 2**49]),
        (["%bb.3, %bb.1", "%bb.1, %bb.3", "%bb.3", ""], [2**54, 2**54 - 1, 0, 2**54]),
    ],
)
def test_block_frequencies_to_the_last_integer(successors, frequencies):
    body = "".join(
        f"bb.{number}:\n  successors: {listed}\n" for number, listed in enumerate(successors)
    )
    assert program_of(mir(body)).frequencies == frequencies


def test_block_frequencies_equal_llvms_on_generated_graphs(llc):
    for source in map(generate, range(40)):
        log = run_llc(llc, source, "-passes=print<machine-block-freq>", "-filetype=null")[1]
        assert program_of(source).frequencies == [
            int(number) for number in re.findall(r"int = (\d+)", log)
        ]
