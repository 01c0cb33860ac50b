import pytest

from rematviz_engine import Options, analyze
from tests.support import SMALL_CORPUS, kernel
from tools.differential.generator import generate


@pytest.mark.parametrize("seed", range(60))
def test_printing_what_was_parsed_gives_the_text_back(seed):
    source = generate(seed)
    analysis = analyze(source)
    assert analysis.preamble + analysis.timelines[0].mir(0) == source


@pytest.mark.parametrize("name", SMALL_CORPUS)
def test_a_compiled_kernel_is_printed_back_unchanged(name):
    source = kernel(name)
    assert analyze(source, Options(already_scheduled=True)).mir() == source
