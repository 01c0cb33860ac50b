from rematviz_engine import analyze
from tests.engine.generated import SETUPS, each_seed
from tests.support import codes, run
from tools.differential.generator import generate


@each_seed("options", SETUPS)
def test_the_checker_passes_where_no_copied_bug_is_in_play(seed, options):
    assert codes(analyze(generate(seed), options).functions()[0], "error") == []


@each_seed("policy", ["proposed", "best"])
def test_loads_that_llvm_would_narrow_are_safe_with_the_fix(seed, policy):
    assert codes(run(generate(seed, narrows_loads=True), policy=policy), "error") == []
