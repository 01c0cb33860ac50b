"""No upload makes a tool read a file that was not uploaded, unless the request carries the owner's token."""

import hashlib
import os
import re
import stat
import subprocess
import sys

import httpx2
import pytest

from rematviz import owner
from rematviz.owner import Token, owners_token
from tests.support import output_of
from tools.server import TOKEN, api_path

SECRET = "the-private-words"
EMBED = """extern "C" __device__ const char text[] = {{
#embed "{path}"
}};
extern "C" __global__ void k(char *p, int i) {{ *p = text[i]; }}
"""
KERNEL = """target triple = "amdgcn-amd-amdhsa"
define amdgpu_kernel void @k(ptr addrspace(1) %p) {{
  call void asm sideeffect "{inline}", ""()
  store i32 1, ptr addrspace(1) %p
  ret void
}}
{below}
"""
READING = {
    "incbin": {"inline": r".incbin \22PATH\22"},
    "capitals": {"inline": r".INCBIN \22PATH\22"},
    "include": {"inline": r".include \22PATH\22"},
    "irp": {"inline": r".irp x,bin\0A.inc\5Cx \22PATH\22\0A.endr"},
    "rept": {"inline": r".rept 1\0A.inc\5C()bin \22PATH\22\0A.endr"},
    "macro": {"inline": r".macro m x\0A.inc\5Cx \22PATH\22\0A.endm\0Am bin"},
    "module": {"below": r'module asm ".incbin \22PATH\22"'},
    "library": {"below": '!llvm.dependent-libraries = !{!0}\n!0 = !{!"PATH"}'},
}


@pytest.fixture
def secret(tmp_path):
    (tmp_path / "secret").write_text(SECRET)
    (tmp_path / "secret").chmod(0o600)
    return tmp_path / "secret"


@pytest.fixture
def stranger(server):
    with server.as_stranger() as visitor:
        yield visitor


def reading_ir(how, secret):
    return KERNEL.format(**{"inline": "", "below": "", **READING[how]}).replace("PATH", str(secret))


def own_code_object(server, page):
    waves = server.client.post(f"{api_path(page)}/waves")
    return waves.content + server.client.get(f"{api_path(page)}/waves/own.hsaco").content


@pytest.mark.parametrize("how", READING)
def test_a_strangers_ir_makes_neither_the_assembler_nor_the_linker_read_a_file(
    how, stranger, secret, llc
):
    page = stranger.function_path(reading_ir(how, secret), "k.ll", target="gfx900", order="auto")
    assert SECRET.encode() not in own_code_object(stranger, page)
    own = stranger.client.get(f"{api_path(page)}/waves").json()["own_build"]
    assert list(own["files"]) == ["s"]
    assert "could read this server's files" in own["withheld"]["hsaco"]


def test_the_owner_may_but_not_for_a_stranger(server, stranger, secret, llc):
    ir = reading_ir("incbin", secret)
    theirs = stranger.function_path(ir, "k.ll", target="gfx900", order="auto")
    ours = server.function_path(ir, "k.ll", target="gfx900", order="auto")
    assert SECRET.encode() in own_code_object(server, ours)
    assert SECRET.encode() not in own_code_object(server, theirs)


def test_only_the_owner_has_source_compiled(server, stranger, secret, clang):
    source = EMBED.format(path=secret)
    page = server.function_path(source, "embed.hip", target="gfx900", order="auto")
    refusals = [
        stranger.post(source, "embed.hip", target="gfx900", order="auto"),
        stranger.client.post(
            f"/api/v1/analyses/{page.split('/')[2]}/reruns", json={"target": "gfx90a"}
        ),
        stranger.client.post(f"{api_path(page)}/waves"),
        stranger.client.post(f"{api_path(page)}/reduction?keep=rolled-back"),
    ]
    assert [each.json()["code"] for each in refusals] == ["source-not-compiled"] * 4
    diff = {
        "files": {"embed.hip": source},
        "old": {"target": "gfx900"},
        "new": {"target": "gfx90a"},
    }
    (failure,) = stranger.client.post("/api/v1/diffs", json=diff).json()["failed"]
    assert "only its owner may compile it" in failure["message"]
    assert SECRET.encode() in own_code_object(server, page)


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "127.0.0.1"},
        {"Host": "localhost"},
        {"Authorization": "Bearer "},
        {"Authorization": f"Basic {TOKEN}"},
    ],
)
def test_no_header_but_the_token_proves_who_is_asking(headers, stranger, secret, clang):
    headers = {name: value.strip() for name, value in headers.items()}
    body = {"source": EMBED.format(path=secret), "target": "gfx900"}
    assert (
        stranger.client.post("/api/v1/analyses", json=body, headers=headers).json()["code"]
        == "source-not-compiled"
    )


def test_a_path_in_debug_information_is_read_for_the_owner_alone(server, stranger, clang, tmp_path):
    text = f"__kernel void k(__global int *p) {{ *p = 1; }} // {SECRET}\n"
    (tmp_path / "k.cl").write_text(text)
    device = [
        "--target=amdgcn-amd-amdhsa",
        "-mcpu=gfx900",
        "-nogpulib",
        "-O3",
        "-g",
        "-S",
        "-emit-llvm",
    ]
    ir = output_of(clang, *device, "-o", "-", tmp_path / "k.cl")
    assert hashlib.md5(text.encode()).hexdigest() in ir

    def shown_to(visitor):
        return visitor.client.get(
            f"{visitor.function_path(ir, 'k.ll', order='auto', function='k')}/code"
        ).text

    assert SECRET in shown_to(server)
    assert SECRET not in shown_to(stranger)


def test_the_printed_link_makes_a_browser_the_owners_and_leaves_the_address(clang, tmp_path):
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith("REMATVIZ_")
    }
    environment["XDG_STATE_HOME"] = str(tmp_path)
    program = [sys.executable, "-m", "rematviz"]
    command = [*program, "serve", "--port", "0", "--database", str(tmp_path / "db")]
    upload = {"source": "__kernel void k(__global int *p) { *p = 1; }", "target": "gfx900"}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            link = re.search(r"http://\S+", process.stdout.readline())[0]
            base, _, token = link.partition("/?token=")
            with httpx2.Client(base_url=base, trust_env=False, timeout=60) as browser:
                browser.get(f"{link}x")
                assert browser.post("/api/v1/analyses", json=upload).status_code == 422
                landed = browser.get(link)
                assert landed.headers["location"] == "/"
                assert (
                    "HttpOnly" in landed.headers["set-cookie"]
                    and token not in landed.headers["set-cookie"]
                )
                assert browser.post("/api/v1/analyses", json=upload).status_code == 201
        finally:
            process.terminate()
    assert subprocess.check_output([*program, "token"], env=environment, text=True).strip() == token
    assert stat.S_IMODE((tmp_path / "rematviz" / "token").stat().st_mode) == 0o600


def test_a_link_with_a_token_leads_to_no_other_site(server):
    for path in ("//other.example/", "/%5Cother.example"):
        location = server.client.get(f"{server.url}{path}?token=x&q=1").headers["location"]
        assert re.fullmatch(r"/(%5C)?other\.example\?q=1", location)


def test_a_ticket_expires_and_cannot_be_prolonged(monkeypatch):
    token = Token("t")
    ticket = token.new_ticket()
    expiry, _, signature = ticket.partition(".")
    assert token.is_in_link(ticket) and not Token("u").is_in_link(ticket)
    assert not token.is_in_link(f"{int(expiry) + 1}.{signature}")
    monkeypatch.setattr(owner.time, "time", lambda: int(expiry) + 1)
    assert not token.is_in_link(ticket)


def test_with_no_place_to_keep_it_the_token_lasts_for_one_run(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "file"))
    assert len({owners_token(None).text, owners_token(None).text, ""}) == 3
