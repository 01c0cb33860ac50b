"""What a build leaves gives the figures that llvm-readelf and the assembly state."""

import json
import random
import re
import subprocess

import pytest

from rematviz_engine.binary.code_object import read_binary
from rematviz_engine.errors import InputError
from tests import projects
from tests.app.commands import only_function, rematviz
from tests.projects import HOST_WORDS, SPILLS, TARGETS, build, figures_of
from tests.support import BUILDS

DEVICE = "--cuda-device-only"
BARE = (DEVICE, "--no-gpu-bundle-output", "-c")


def scanned(*arguments):
    return json.loads(rematviz("scan", "--json", *arguments).stdout)


def by_target(kernels):
    return {(each["target"], each["name"]): figures_of(each) for each in kernels}


@pytest.fixture(scope="module")
def folder(clang, linker, tmp_path_factory):
    folder = projects.write_project(tmp_path_factory.mktemp("project"), SPILLS)
    (folder / "all.hip").write_text(projects.ROWS + projects.TILES.partition("\n")[2])
    for target in TARGETS:
        build(folder, "all.hip", f"{target}.hsaco", *BARE, targets=[target])
    return folder


@pytest.fixture(scope="module")
def stated(folder):
    return {
        (target, name): figures
        for target in TARGETS
        for name, figures in projects.stated_by_readelf(folder / f"{target}.hsaco").items()
    }


@pytest.fixture(scope="module")
def forms(folder):
    library = projects.build_library(folder)
    (folder / "main.c").write_text("void _start(void) {}")
    for command in (
        "llvm-ar-22 rc libk.a rows.o tiles.o",
        "clang-22 -c main.c",
        "ld.lld-22 --unresolved-symbols=ignore-all -s main.o rows.o tiles.o -o program",
    ):
        subprocess.run(command.split(), cwd=folder, check=True)
    compress = "--offload-compress"
    return {
        "code objects": [folder / f"{target}.hsaco" for target in TARGETS],
        "assembly": [build(folder, "all.hip", "all.s", DEVICE, "-S", "--gpu-bundle-output")],
        "bundle": [build(folder, "all.hip", "all.hipfb", DEVICE, "-c")],
        "compressed bundle": [build(folder, "all.hip", "z.hipfb", DEVICE, "-c", compress)],
        "objects": [folder / "rows.o", folder / "tiles.o"],
        "compressed object": [build(folder, "all.hip", "z.o", "-c", *HOST_WORDS, compress)],
        "archive": [folder / "libk.a"],
        "library": [library],
        "stripped program": [folder / "program"],
    }


def test_every_form_has_the_figures_of_readelf(forms, stated):
    assert len(stated) == 4 * len(TARGETS)
    for form, paths in forms.items():
        scan = scanned(*paths)
        assert (by_target(scan["kernels"]), scan["skipped"]) == (stated, []), form


def test_a_binarys_waves_are_those_of_its_assembly(forms):
    (assembly,) = forms["assembly"]
    comments = re.findall(r"; Occupancy: (\d+)", assembly.read_text())
    from_text, from_binary = (
        {(each["target"], each["name"]): each["built"] for each in scanned(*forms[form])["kernels"]}
        for form in ("assembly", "library")
    )
    assert sorted(each["compiler_occupancy"] for each in from_text.values()) == sorted(
        map(int, comments)
    )
    assert {key: each["occupancy"] for key, each in from_binary.items()} == {
        key: each["occupancy"] for key, each in from_text.items()
    }
    assert {each["compiler_occupancy"] for each in from_binary.values()} == {None}
    # Two groups of 24 KiB fit a CU, and each puts one wave on each of its four EUs.
    tile = from_binary["gfx942", "_Z4tileILi24EEvPfi"]
    assert (tile["occupancy"], tile["limit"]["resource"]) == (2, "lds")


def test_the_worst_come_first_and_are_demangled(forms):
    kernels = scanned(*forms["library"], "--target", "gfx942")["kernels"]
    titles = [each["title"] for each in kernels]
    assert titles[:2] == ["grows", "void tile<24>(float*, int)"]
    assert len(titles) == 4


def test_analyze_gates_a_code_object(clang, linker, tmp_path):
    built = build(tmp_path, str(BUILDS / "late.hip"), "k.hsaco", *BARE, targets=["gfx942"])
    figures = only_function("analyze", built)["built"]
    assert (figures["vgprs"] + figures["agprs"], figures["vgpr_spills"]) == (128, 34)
    assert figures["scratch_bytes"] == 140
    assert rematviz("analyze", built, "--fail-on-spill").exit_code == 1
    assert "source" in rematviz("analyze", built).stdout


def test_a_bad_file_is_listed_and_stops_no_other(forms, tmp_path):
    whole = forms["library"][0].read_bytes()
    (tmp_path / "good.so").write_bytes(whole)
    (tmp_path / "cut.so").write_bytes(whole[: len(whole) // 2])
    (tmp_path / "notes.txt").write_text("not an input")
    scan = scanned(tmp_path)
    assert len(scan["kernels"]) == 12
    assert [each["file"] for each in scan["skipped"]] == [str(tmp_path / "cut.so")]
    assert rematviz("scan", tmp_path).exit_code == 0
    assert rematviz("scan", tmp_path, "--fail-under", 1).exit_code == 2


def test_code_that_is_not_linked_has_no_figures(folder):
    unlinked = build(folder, "rows.hip", "rdc.o", "-c", "-fgpu-rdc", *HOST_WORDS)
    result = rematviz("scan", unlinked)
    assert result.exit_code == 2
    assert "Give the linked program" in result.stdout


def test_a_bundle_past_the_limit_is_refused_before_it_is_unpacked(forms):
    with pytest.raises(InputError, match="limit"):
        list(read_binary(forms["compressed bundle"][0].read_bytes(), 1000))


@pytest.mark.parametrize("form", ["code objects", "bundle", "compressed object", "archive"])
def test_a_damaged_binary_gives_figures_or_a_clear_error(forms, form):
    whole = forms[form][0].read_bytes()
    chance = random.Random(form)
    refused = 0
    for _ in range(250):
        data = bytearray(whole[: chance.choice([len(whole)] * 4 + [chance.randrange(len(whole))])])
        for _ in range(chance.choice([1, 4, 30]) if data else 0):
            # Headers and tables lie at both ends.
            place = int(chance.betavariate(0.25, 0.25) * (len(data) - 1))
            data[place : place + 4] = chance.choice([b"\xff" * 4, bytes(4), chance.randbytes(4)])
        try:
            found = [each for _, each in read_binary(bytes(data), 2**24)]
            refused += not all(getattr(each, "built", None) for each in found)
        except InputError:
            refused += 1
    assert refused > 25
