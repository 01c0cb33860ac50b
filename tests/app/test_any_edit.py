"""One random edit of any field is named by Compare and by `diff`, and no edit is no difference."""

import random
import re

import pytest

from tests.support import DATA, form

BASE = (DATA / "edits" / "compare-base.mir").read_text()
COMPILED = form("stop-before")

# Each is a pattern, what a match becomes, and a word of how the edit is named.
OF_A_LINE = "of MIR"
EDITS = [
    (r"(V_MOV_B32_e32 )\d+", r"\g<1>77", OF_A_LINE),
    (r"V_MOV_B32_e32", "V_NOT_B32_e32", OF_A_LINE),
    (r"(?<=    )(%\d+:vgpr_32 = )", r"early-clobber \1", OF_A_LINE),
    (r"(?<=    )(%\d+:vgpr_32 = )", r"dead \1", OF_A_LINE),
    (r"(?<=S_NOP 0, implicit )(%\d+)", r"killed \1", OF_A_LINE),
    (r"(?<=S_NOP 0, implicit )(%\d+)", r"undef \1", OF_A_LINE),
    (r"(%5):sreg_32_xm0_xexec", r"\1:sreg_32_xm0", OF_A_LINE),
    (r"nofpexcept ", "", OF_A_LINE),
    (r", implicit \$mode", "", OF_A_LINE),
    (r"align \d+,", "align 64,", OF_A_LINE),
    (r"invariant load", "load", OF_A_LINE),
    (r"addrspace 4", "addrspace 1", OF_A_LINE),
    (r"(    liveins: )", r"\1$vgpr9, ", OF_A_LINE),
    (r"\n    S_ENDPGM", r"\n    S_NOP 7\g<0>", OF_A_LINE),
    (r"(    S_NOP 0, implicit %2\n)(    S_NOP 0, implicit %3\n)", r"\2\1", OF_A_LINE),
    (r"(bb\.1):", r"\1 (align 16):", OF_A_LINE),
    (r"(successors: %bb\.\d+\()0x\w+(\), )", r"\g<1>0x12345678\2", OF_A_LINE),
    (r"(machineFunctionInfo:\n)(?=  isEntry)", r"\1  occupancy: 8\n", "occupancy"),
    (r"(machineFunctionInfo:\n)(?=  isEntry)", r"\1  mode: { ieee: false }\n", "mode.ieee"),
    (r"(machineFunctionInfo:\n)(?=  isEntry)", r"\1  ldsSize: 4\n", "ldsSize"),
    (r"(ieee: +)true", r"\1false", "mode.ieee"),
    (r"(alignment: +)1\n", r"\g<1>8\n", "alignment"),
    (r"(hasCalls: +)false", r"\1true", "hasCalls"),
    (
        r"(tracksRegLiveness: true\n)(?=machineF)",
        r"\1exposesReturnsTwice: true\n",
        "exposesReturnsTwice",
    ),
    (r"(preferred-register: )''", r"\1'$vgpr3'", "preferred registers"),
    (r"-mcpu=gfx900", "-mcpu=gfx906", "target"),
    (r"(attributes #0 = \{ )", r'\1"amdgpu-num-vgpr"="64" ', "amdgpu-num-vgpr"),
]


def one_edit(seed):
    chance = random.Random(seed)
    pattern, replacement, words = EDITS[seed % len(EDITS)]
    places = [(text, found) for text in (BASE, COMPILED) for found in re.finditer(pattern, text)]
    in_mir = [
        (text, found)
        for text, found in places
        if "attributes" in pattern or found.start() > text.find("\nname:") or "mcpu" in pattern
    ]
    text, found = chance.choice(in_mir)
    return text, text[: found.start()] + found.expand(replacement) + text[found.end() :], words


def compared(server, old, new):
    ids = [
        server.post(text, name).raise_for_status().json()["id"]
        for text, name in ((old, "a.mir"), (new, "b.mir"))
    ]
    comparison = server.client.get(f"/api/v1/compare/{ids[0]}/{ids[1]}").json()
    body = {"files": {"k.mir": new}, "base_files": {"k.mir": old}, "both": {"order": "as-is"}}
    return comparison, server.client.post("/api/v1/diffs", json=body).raise_for_status().json()


@pytest.mark.parametrize("seed", range(2 * len(EDITS)))
def test_the_edit_is_named(seed, server):
    old, new, words = one_edit(seed)
    comparison, diff = compared(server, old, new)

    assert any(words in pair["difference"] for pair in comparison["functions"])
    assert "They agree" not in comparison["message"]
    assert any(words in entry["summary"] for entry in diff["changed"])


@pytest.mark.parametrize("text", [BASE, COMPILED], ids=["by hand", "compiled"])
@pytest.mark.parametrize(
    "resaved",
    [
        str,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: f"# a remark\n{text}".replace("S_ENDPGM 0", "S_ENDPGM  0 ; done"),
    ],
    ids=["as it is", "CRLF", "comments"],
)
def test_an_unedited_pair_has_no_difference(text, resaved, server):
    comparison, diff = compared(server, text, resaved(text))
    assert not any(pair["differs"] for pair in comparison["functions"])
    assert diff["message"].startswith("Nothing changes")
