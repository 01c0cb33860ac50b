import pytest

from rematviz_engine.explain.text import join, line, references_of, region, register, say
from rematviz_engine.record.codec import to_builtins
from tests.support import CASES, case, mir, run


def named(text, references):
    return [
        (each["kind"], each["target"], text[each["start"] : each["end"]])
        for each in to_builtins(references)
    ]


def test_references_keep_their_words_through_nested_sentences():
    inner = say("{register} in {region}", register=register("%5~1"), region=region(12))
    text = join(["First.", "", say("Then {inner}, at {line}.", inner=inner, line=line(7))])
    assert text == "First. Then %5~1 in R12, at line 7."
    assert named(text, references_of(text)) == [
        ("register", "5~1", "%5~1"),
        ("region", "12", "R12"),
        ("line", "7", "line 7"),
    ]


def test_a_value_is_never_read_as_a_template_or_a_reference():
    text = say("It is {name}.", name="{oops} R2 %3")
    assert text == "It is {oops} R2 %3."
    assert not references_of(text)


def test_an_opcode_that_looks_like_a_region_is_no_reference():
    (finding,) = run(mir("bb.0:\n  %0:vgpr_32 = R7 0\n  S_ENDPGM 0"))["findings"]
    assert "no opcode R7" in finding["message"]
    assert finding["references"] == []


@pytest.mark.parametrize("name", CASES)
def test_each_reference_of_a_verdict_spells_its_target(name):
    function = run(case(name))
    spellings = {"register": "%{}", "region": "R{}", "step": "step {}", "line": "line {}"}
    for key in ("verdict", "explanation"):
        for kind, target, words in named(function[key], function[f"{key}_references"]):
            assert words == spellings[kind].format(target)
