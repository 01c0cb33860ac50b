"""Comparing two uploads shows exactly the edit."""

import random
import re

import pytest

from rematviz_engine import Options, analyze
from rematviz_engine.compare.alignment import align
from tests.support import case, kernel, read
from tools.differential.generator import generate

INSERTIONS = {
    "instruction": ["    %added:vgpr_32 = V_MOV_B32_e32 1, implicit $exec"],
    "barrier": ["    SCHED_BARRIER 0"],
    "block": ["  bb.9000:", "    S_ENDPGM 0"],
}


def renumbered(source, chance):
    """As a compile of other source would leave it."""
    head, _, body = source.partition("\nbody:")
    if "registers:" in head:
        return source
    names = sorted(set(re.findall(r"%(\d+)", body)))
    others = dict(zip(names, chance.sample(names, len(names)), strict=True))
    body = re.sub(r'%(\d+)\b(?!")', lambda found: "%" + others[found[1]], body)
    return (
        head
        + "\nbody:"
        + re.sub(r"\bbb\.([1-9]\d*)", lambda found: f"bb.{int(found[1]) + 7}", body)
    )


def places_for(kind, lines):
    body = range(lines.index("body: |") + 2, len(lines))
    if kind == "block":
        return [at + 1 for at in body if re.match(r" +S_(BRANCH|ENDPGM)", lines[at])]
    in_bundle = {
        at for at in body if "".join(lines[:at]).count("{\n") > "".join(lines[:at]).count("  }\n")
    }
    return [
        at
        for at in body
        if re.match(r"    (undef )?%\S+ = (?!.*_term)", lines[at]) and at not in in_bundle
    ]


@pytest.mark.parametrize("seed", range(90))
def test_a_random_insertion_is_the_only_edit(seed):
    chance = random.Random(seed)
    kind = list(INSERTIONS)[seed % 3]
    source = generate(seed)
    lines = source.splitlines()
    ended = [f"{line}\n" if line != "body: |" else line for line in lines]
    at = chance.choice(places_for(kind, ended))
    edited = "\n".join([*lines[:at], *INSERTIONS[kind], *lines[at:]]) + "\n"
    a, b = (
        analyze(text, Options()).records[0]
        for text in (source, renumbered(edited, chance) if seed % 2 else edited)
    )
    alignment = align(a, b)
    assert [edit.kind for edit in alignment.edits] == ["added"] * len(INSERTIONS[kind])
    opcodes = [re.findall(r"bb\.|[A-Z]\w+", text)[0] for text in INSERTIONS[kind]]
    assert sorted(
        re.findall(r"bb\.|[A-Z]\w+", b.rows[edit.b].text)[0] for edit in alignment.edits
    ) == sorted(opcodes)
    assert len(alignment.regions) == len(a.summary.regions)


def compare(server, a, b, **options):
    ids = [server.post(a).json()["id"], server.post(b, **options).json()["id"]]
    assert server.client.get("/compare/{}/{}".format(*ids)).status_code == 200
    return server.client.get("/api/v1/compare/{}/{}".format(*ids)).json()


@pytest.mark.parametrize(
    ("name", "added", "new_registers", "new_regions"),
    [
        ("fma", ["%900", "S_NOP"], ["900"], 0),
        ("barrier", ["SCHED_BARRIER"], [], 1),
        ("block", ["bb.0", "S_NOP"], [], 1),
    ],
)
def test_an_edit_of_a_real_kernel(name, added, new_registers, new_regions, server):
    detail = compare(server, kernel("chem"), read("edits", f"chem-added-{name}"))["function"]
    assert [(edit["kind"], re.split("[: ]", edit["b"]["text"])[0]) for edit in detail["edits"]] == [
        ("added", word) for word in added
    ]
    assert [pair["b"]["register"] for pair in detail["registers"] if not pair["a"]] == new_registers
    assert detail["unmatched_registers"] == len(new_registers)
    assert sum(region["a"] is None for region in detail["regions"]) == new_regions
    assert detail["agreeing_regions"] >= 3


def test_a_changed_operand_is_an_edit_and_a_changed_name_is_none(server):
    source = case("occupancy-gain")
    assert compare(server, source, source.replace("%2", "%ten"))["function"]["edits"] == []
    (edit,) = compare(server, source, source.replace("e32 10,", "e32 12,"))["function"]["edits"]
    assert (edit["kind"], "12" in edit["b"]["text"]) == ("changed", True)


def test_each_function_in_a_list_says_what_differs(server):
    fuller = case("rollback").replace(
        "    S_ENDPGM", "    S_NOP 1, implicit-def %fuller:vreg_1024\n    S_ENDPGM"
    )
    comparison = compare(
        server, case("occupancy-gain") + case("rollback"), case("occupancy-gain") + fuller
    )
    assert comparison["message"] == "1 of 2 functions differs."
    assert re.match(
        r"B adds 1 line of MIR\..* 1 region ends at another pressure",
        comparison["functions"][0]["difference"],
    )
    assert comparison["label_a"] != comparison["label_b"]


def test_two_outputs_for_one_input_are_told_apart(server):
    before = read("edits", "pair-before")
    outputs = [read("edits", "pair-after-broken"), before]
    files = [{"file": ("k", before), "after": ("o", output)} for output in outputs]
    ids = [
        server.client.post("/api/v1/analyses", files=each, data={"target": "gfx900"}).json()["id"]
        for each in files
    ]
    comparison = server.client.get("/api/v1/compare/{}/{}".format(*ids)).json()
    assert comparison["differs_in"] == ["compiler's output"]
    assert comparison["label_a"] != comparison["label_b"]


def test_the_same_moves_are_no_disagreement(server):
    ids = [
        server.post(kernel("poly_f32"), policy="llvm-24-6bc4aaf6", enable=each).json()["id"]
        for each in ([], ["multi-region"])
    ]
    message = server.client.get("/api/v1/compare/{}/{}".format(*ids)).json()["message"]
    assert "The moves are the same" in message
    assert "disagree" not in message


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("implicit %4", "implicit undef %4", "B changes 1 line"),
        (
            "isEntryFunction: true",
            "isEntryFunction: true\n  ldsSize: 32768",
            "LDS bytes (0 in A, 32768 in B)",
        ),
    ],
)
def test_an_edit_of_a_flag_or_a_setting_is_named(old, new, words, server):
    assert (
        words
        in compare(server, case("occupancy-gain"), case("occupancy-gain").replace(old, new))[
            "message"
        ]
    )
