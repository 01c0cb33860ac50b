"""What people paste. Each expected result is that of llc on the file's RUN line, or on the function alone."""

import subprocess

import pytest

from rematviz.compilers.discovery import find_llcs
from rematviz_engine import InputError, Options, analyze
from rematviz_engine.mir.source import find_run_lines
from tests.support import (
    DATA,
    LLVM_22,
    LLVM_24A,
    case,
    codes,
    message_of,
    mir,
    read,
    run,
    scheduled,
    stated_in,
)

GFX900 = {"target": "gfx900"}
BOTH = ["%0", "%1"]


def pasted(name):
    return read("pasted", f"{name}.")


@pytest.mark.parametrize(
    ("name", "options", "before", "after", "moved"),
    [
        ("coexec-stage-runs", {"policy": LLVM_24A}, 12, 16, BOTH),
        ("dump-past-the-stage", GFX900, 9, 9, []),
        ("several-mattrs", {"policy": LLVM_22}, 7, 8, BOTH),
        ("mir-in-a-patch", {}, 9, 10, BOTH),
        ("named-immediate", {}, 8, 8, []),
        ("newer-processor", {"policy": LLVM_24A}, 12, 16, BOTH),
        ("no-processor", {"policy": LLVM_22}, 9, 10, BOTH),
        ("other-scheduler", {"policy": LLVM_22}, 9, 9, []),
        ("subarch-on-run-line", {"policy": LLVM_24A}, 9, 10, BOTH),
        ("symbolic-inline-asm", {}, 8, 8, []),
        ("new-pass-manager", GFX900, 9, 10, BOTH),
        ("print-before-all", GFX900, 9, 10, BOTH),
    ],
)
def test_it_is_read_as_llvm_reads_it(name, options, before, after, moved):
    function = run(pasted(name), **options)
    assert (function["occupancy"]["before"], function["occupancy"]["after"]) == (before, after)
    assert (sorted(function["moved"]), codes(function)) == (moved, [])


def test_the_default_processor_is_named_as_an_assumption():
    assert run(pasted("no-processor"))["settings"][0] == {
        "name": "target",
        "value": "generic",
        "source": "assumed",
    }


def test_each_build_of_a_kernel_is_listed_and_the_hosts_functions_are_not():
    host = "# Machine code for function k: NoPHIs\n\nbb.0:\n  $eax = MOV32ri 0\n  RET 0, $eax\n\n"
    functions = analyze(pasted("same-name-twice") + host, Options(**GFX900)).functions()
    assert [(each["key"], each["occupancy"]["after"]) for each in functions] == [
        ("k", 10),
        ("k-2", 4),
    ]
    assert "build 2 of 2" in message_of(functions[1], "several-builds")


@pytest.mark.parametrize(
    ("banner", "is_past", "findings"),
    [
        ("After Register Coalescer (register-coalescer)", False, ["early-dump"]),
        ("After GCNRewritePartialRegUsesPass on done", False, []),
        ("After MachineSchedulerPass on done", True, []),
        ("Before SI Whole Quad Mode (si-wqm)", True, []),
        ("Before PostRA Machine Instruction Scheduler (postmisched)", True, []),
    ],
)
def test_a_lone_dump_goes_by_its_banner(banner, is_past, findings):
    text = pasted("dump-past-the-stage").replace(
        "After Machine Instruction Scheduler (machine-scheduler)", banner
    )
    function = run(text, **GFX900)
    assert (not function["moved"], codes(function)) == (is_past, findings)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("llc -mcpu=gfx900 -mattr=+a -mattr +b,-c --mcpu=gfx90a %s", [("gfx90a", "+a,+b,-c")]),
        (
            "llc -mcpu=gfx900 -o - %s | llc -mcpu=gfx1030 -mattr=+a",
            [("gfx900", None), ("gfx1030", "+a")],
        ),
        (
            "llc -mcpu=gfx900 \\\n# RUN:   -mattr='+a' %s 2>&1 | FileCheck -mattr=+b",
            [("gfx900", "+a")],
        ),
    ],
)
def test_each_command_is_read_whole_and_apart(line, expected):
    assert [
        (each.processor, each.features) for each in find_run_lines(f"# RUN: {line}\n")
    ] == expected


def test_one_run_line_lends_nothing_to_another():
    other = "# RUN: llc -mtriple=amdgcn-amd-amdhsa -misched gcn-max-ilp -mattr=+xnack %s\n"
    function = run(other + case("occupancy-gain"))
    assert function["moved"] == ["%2", "%3"]
    assert {"name": "triple", "value": "amdgcn", "source": "RUN line"} in function["settings"]


def as_added(text, margin=""):
    return "".join(f"{margin}+{line}\n" for line in text.splitlines())


@pytest.mark.parametrize("wrap", ["{}", "See this:\n```diff\n{}```\n"])
@pytest.mark.parametrize("margin", ["", "> "])
def test_a_quoted_diff_is_read(wrap, margin):
    assert run(wrap.format(as_added(case("occupancy-gain"), margin)))["moved"] == ["%2", "%3"]


def test_a_function_that_a_patch_shows_only_in_part_is_not_read():
    part = (
        "+++ b/old.mir\n@@ -9,3 +9,4 @@\n   bb.0:\n+    %5:vgpr_32 = V_MOV_B32_e32 1, "
        "implicit $exec\n     S_ENDPGM 0\n"
    )
    with pytest.raises(InputError, match="no whole function"):
        run(part, **GFX900)
    whole = "@@ -40,1 +41,22 @@\n ...\n" + as_added(case("occupancy-gain"))
    (function,) = analyze(part + whole, Options()).functions()
    assert (function["name"], codes(function)) == ("occupancy_gain", ["hunks-left-out"])


def test_a_series_that_changes_its_own_file_again_is_refused():
    first = "+++ b/k.mir\n@@ -0,0 +1,22 @@\n" + as_added(case("occupancy-gain"))
    second = "+++ b/k.mir\n@@ -20,1 +20,1 @@\n-    S_ENDPGM 0\n+    S_ENDPGM 1\n"
    assert codes(run(first)) == []
    with pytest.raises(InputError, match="Several commits"):
        run(first + second)


def test_a_processor_in_a_substitution_is_found_or_asked_for():
    test = case("occupancy-gain").replace("gfx900", "%{cpu}")
    assert run("# DEFINE: %{cpu} = gfx1030\n" + test)["target"] == "gfx1030"
    with pytest.raises(InputError, match="names no processor"):
        run(test)


def test_a_second_command_in_a_comment_is_mentioned():
    code = case("occupancy-gain").partition("\n")[2]
    comment = f"With llc -mcpu=gfx900:\n```\n{code}```\nand with llc -mcpu=gfx90a it differs.\n"
    assert "-mcpu=gfx90a" in message_of(run(comment), "other-run-line")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("k:\n\ts_load_dword s0, s[4:5], 0x0\n\ts_endpgm\n", "This is assembly"),
        (
            "k.hip:3:1: remark:     VGPRs: 186 [-Rpass-analysis=kernel-resource-usage]\n",
            "These are remarks",
        ),
    ],
)
def test_what_comes_out_of_a_compile_is_told_what_to_upload(text, words):
    with pytest.raises(InputError, match=f"{words}.*Upload the kernel's source"):
        run(text)


def test_more_lds_than_a_work_group_can_have_is_refused():
    assert run(mir("bb.0:\n  S_ENDPGM 0, implicit undef %0:vgpr_32", cpu="gfx950"), lds=163_840)[
        "occupancy"
    ]["after"]
    with pytest.raises(InputError, match="at most 65,536 bytes"):
        run(case("occupancy-gain"), lds=65_537)


@pytest.fixture(scope="module")
def compiler(llc):
    return find_llcs([llc])[0]


def printed(llc, target, *flags):
    command = [llc, f"-mcpu={target}", *flags, "-o", "-", DATA / "pasted" / "mixed.ll"]
    return subprocess.run(command, capture_output=True, text=True, check=True)


def pressures(text, target):
    return {
        each["name"]: each["pressure"]
        for each in analyze(text, Options(target=target)).functions(pressure=True)
    }


@pytest.mark.parametrize(
    "flags",
    [
        "-print-before=machine-scheduler",
        "-print-after-all",
        "-print-before-all",
        "-enable-new-pm -print-after-all",
    ],
)
def test_every_kind_of_dump_has_the_pressures_of_the_mir(flags, llc):
    expected = pressures(
        printed(llc, "gfx1250", "-stop-before=machine-scheduler").stdout, "gfx1250"
    )
    assert pressures(printed(llc, "gfx1250", *flags.split()).stderr, "gfx1250") == expected


@pytest.mark.parametrize("target", ["gfx803", "gfx942", "gfx1100"])
def test_a_dump_reaches_the_compiler(target, llc, compiler):
    functions = scheduled(
        printed(llc, target, "-print-before=machine-scheduler").stderr, compiler, target=target
    )
    assert [each["order"] for each in functions] == ["llc", "llc"]


def test_a_dumped_kernel_is_built_as_one(llc, compiler):
    ir = read("ir", "chem.")
    command = [llc, "-mcpu=gfx90a", "-print-before=machine-scheduler"]
    direct = subprocess.run(command, input=ir, capture_output=True, text=True, check=True)
    (function,) = scheduled(direct.stderr, compiler, target="gfx90a", work_group_size=256)
    assert function["built"]["occupancy"] == stated_in(direct.stdout)["occupancy"]


@pytest.mark.parametrize("name", ["named-immediate", "symbolic-inline-asm"])
def test_newer_spellings_reach_an_older_compiler(name, compiler):
    assert scheduled(pasted(name), compiler)[0]["order"] == "llc"


def test_one_function_of_several_reaches_the_compiler(compiler):
    (function,) = scheduled(pasted("function-left-out"), compiler, function="launcher")
    assert (function["order"], function["built"]["vgprs"], codes(function)) == ("llc", 228, [])


def test_two_halves_share_a_vgpr_in_what_is_built(compiler):
    (function,) = scheduled(pasted("true16-halves"), compiler)
    assert (function["built"]["vgprs"], function["built"]["occupancy"]) == (96, 16)


def test_a_compiler_that_lacks_the_processor_builds_nothing(compiler):
    (function,) = scheduled(pasted("newer-processor"), compiler)
    assert function["built"] is None
    assert "does not know the processor gfx1170" in message_of(function, "compiler-failed")


def test_an_error_in_ir_has_the_uploads_line(compiler):
    with pytest.raises(InputError) as refusal:
        scheduled(
            pasted("mixed").replace("fadd float %x, %v", "fadd float %x, %w"),
            compiler,
            target="gfx942",
        )
    assert pasted("mixed").split("\n")[refusal.value.line - 1].strip() == "%r = fadd float %x, %v"
    assert refusal.value.excerpt[refusal.value.column - 1 :] == "%w"


def test_ir_is_compiled_for_the_chosen_target(compiler):
    (function,) = scheduled(read("forms", "14-"), compiler, target="gfx1100")
    assert (function["built"]["occupancy"], "retargeted" in codes(function)) == (16, False)
