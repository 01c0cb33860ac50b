"""LLVM's answers for a fixed set of generated functions, recorded by tools/differential."""

import json
import lzma

import pytest

from tests.support import DATA
from tools.differential.oracles import CHECKS


@pytest.mark.parametrize("check", CHECKS)
def test_the_engine_agrees_with_llvm(check):
    answers = json.loads(lzma.decompress((DATA / "recorded" / f"{check}.json.xz").read_bytes()))
    assert len(answers) >= 200
    differing = {
        answer["seed"]: found for answer in answers if (found := CHECKS[check].differences(answer["input"], answer))
    }
    assert differing == {}
