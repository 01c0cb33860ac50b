"""A switch is offered for a rejection only if trying it lets that rule pass."""

from collections import defaultdict

import pytest

from rematviz_engine import Options, analyze
from rematviz_engine.options.options import AUTO_POLICY
from rematviz_engine.remat.events import Rejected
from rematviz_engine.remat.policy_table import POLICIES
from rematviz_engine.remat.rules.registry import reasons
from tests.support import LLVM_22, LLVM_24A, LLVM_24B, case, kernel, read
from tools.differential.generator import generate


def rejections(source, **options):
    steps = analyze(source, Options(**options)).records[0].steps
    return {step.register.name: step for step in steps if isinstance(step, Rejected)}


def offers(source, policy):
    offered = defaultdict(list)
    for rejection in rejections(source, policy=policy).values():
        switch = reasons()[rejection.reason].switch_for(rejection.evidence)
        if switch and switch not in POLICIES[policy].switches:
            offered[switch].append(rejection)
    return offered


def check_offers(source, policy):
    """Gives the number of switches that were offered."""
    by_switch = offers(source, policy)
    for switch, offered in by_switch.items():
        tried = rejections(
            source,
            policy=policy if switch in POLICIES[policy].takes else AUTO_POLICY,
            enable=(switch,),
        )
        still = [
            each
            for each in offered
            if each.register.name in tried and tried[each.register.name].reason == each.reason
        ]
        assert still == [], switch
    return len(by_switch)


@pytest.mark.parametrize("policy", [LLVM_22, LLVM_24A, LLVM_24B, "proposed"])
def test_on_generated_functions(policy):
    assert sum(check_offers(generate(seed), policy) for seed in range(20))


@pytest.mark.parametrize("policy", [LLVM_22, LLVM_24B])
@pytest.mark.parametrize("name", ["chem", "attn_fwd_d64", "raymarch", "stencil", "hash"])
def test_on_real_kernels(name, policy):
    assert check_offers(kernel(name), policy)


def test_chains_is_offered_where_the_input_can_be_recomputed_and_nowhere_else():
    assert "chains" in offers(kernel("attn_fwd_d64"), LLVM_24B)
    assert "chains" not in offers(case("operand-unavailable"), LLVM_24B)
    assert "chains" not in offers(read("edits", "input-changed"), LLVM_24B)
