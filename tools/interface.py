"""Print all that a program can rely on: flags, routes, JSON keys and Python names, each seen at
work.

    PYTHONPATH=RELEASE/app:RELEASE/engine python -m tools.interface > tests/data/released/COMMIT.txt

RELEASE is a checkout of that commit. A test holds each later version to every line.
"""

import dataclasses
import inspect
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import rematviz_engine
from tools.server import Server, api_path, running_server

_CASES = Path(__file__).parents[1] / "tests" / "data" / "cases"
_SHOWN = ("01-occupancy-gain.mir", "03-rollback.mir", "16-wide-load-two-users.mir")
_POLICY = "llvm-24-6bc4aaf6"
_VIEWS = ("", "/steps", "/steps/1", "/steps/2", "/regions/0", "/regs/2", "/source", "/targets")
_FLAGS = (
    "--target gfx906 --triple amdgcn-amd-amdhsa --features +xnack --wave-size 64 --lds 1024",
    "--work-group-size 64 --waves-per-eu 1,10 --goal 10 --function occupancy_gain --fail-under 1",
    "--enable multi-region --disable multi-def --force %4 --forbid %2",
    "--already-scheduled",
    "--emit-mir",
    "--markdown",
)


def key_paths(value: object, above: str = "") -> Iterator[str]:
    """A key that is a register's name is data, and no part of the interface."""
    if isinstance(value, dict):
        for key, inner in value.items():
            path = f"{above}.{'%' if key.startswith('%') else key}"
            yield path
            yield from key_paths(inner, path)
    elif isinstance(value, list):
        for inner in value:
            yield from key_paths(inner, f"{above}[]")


def _run(*words: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [sys.executable, "-m", "rematviz", *words], capture_output=True, text=True, check=False
    )


def _command_line() -> Iterator[str]:
    for command in ("analyze", "serve", "delete"):
        flags = re.findall(r"^  (?:-\w, )?(--[\w-]+)", _run(command, "--help").stdout, re.M)
        yield from (f"flag {command} {flag}" for flag in flags)
    shared = ("--order", "as-is", "--policy", _POLICY)
    for flags_given in _FLAGS:
        finished = _run("analyze", str(_CASES / _SHOWN[0]), *shared, *flags_given.split())
        yield f"exit {finished.returncode} with {flags_given}"
    for name in _SHOWN:
        finished = _run("analyze", str(_CASES / name), *shared, "--json", "--pressure")
        yield f"exit {finished.returncode} on {name}"
        yield from (f"key --json {path}" for path in key_paths(json.loads(finished.stdout)))


def _routes(server: Server) -> Iterator[str]:
    document = server.client.get("/openapi.json").json()
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            yield f"route {method} {path}"
            yield from (
                f"parameter {method} {path} {each['name']}"
                for each in operation.get("parameters", ())
            )
            for media_type, body in operation.get("requestBody", {}).get("content", {}).items():
                yield from (
                    f"field {path} {media_type} {name}" for name in body["schema"]["properties"]
                )
    yield from _answer(server, "/api/v1/catalog", "catalog")
    yield from _answer(server, "/api/v1/analyses/0", "problem")
    for page in ("/", "/help", "/docs", "/healthz", "/robots.txt", "/examples/wave"):
        yield f"page {page} {server.client.get(page, follow_redirects=True).is_success}"
    for name in _SHOWN:
        yield from _of_an_analysis(
            server, server.function_path((_CASES / name).read_bytes(), policy=_POLICY)
        )


def _of_an_analysis(server: Server, page: str) -> Iterator[str]:
    function = api_path(page)
    analysis = function.partition("/functions/")[0]
    server.client.post(f"{function}/targets")
    other = server.client.post(f"{analysis}/reruns", json={"policy": "llvm-22"}).json()["id"]
    comparison = f"/compare/{page.split('/')[2]}/{other}"
    change = server.client.get(function).json()["first_change"]
    yield from _answer(server, analysis, "analysis")
    yield from _answer(server, f"/api/v1{comparison}", "comparison")
    yield from _answer(server, f"{function}/steps/{change}", "change")
    for view in _VIEWS:
        yield from _answer(server, function + view, f"function{view}")
    for view in (*_VIEWS, "/compare", "/find?q=%252"):
        yield f"page function{view} {server.client.get(page + view, follow_redirects=True).status_code}"
    texts = {"mir": f"{function}/mir", "upload": f"{analysis}/upload", "comparison": comparison}
    yield from (
        f"page {name} {server.client.get(path).status_code}" for name, path in texts.items()
    )


def _answer(server: Server, path: str, name: str) -> Iterator[str]:
    response = server.client.get(path)
    yield f"status {name} {response.status_code}"
    yield from (f"key {name} {key}" for key in key_paths(response.json()))


def _python() -> Iterator[str]:
    engine = rematviz_engine
    yield from (f"name {name}" for name in engine.__all__)
    yield from (f"option {field.name}" for field in dataclasses.fields(engine.Options))
    for function in (
        engine.analyze,
        engine.Analysis.functions,
        engine.Analysis.mir,
        engine.InputError,
    ):
        for place, parameter in enumerate(inspect.signature(function).parameters.values()):
            is_named = parameter.kind is parameter.KEYWORD_ONLY
            yield f"argument {function.__name__} {'*' if is_named else place} {parameter.name}"
    analysis = engine.analyze(
        (_CASES / _SHOWN[0]).read_text(encoding="utf-8"), engine.Options(policy=_POLICY)
    )
    yield from (f"key functions() {path}" for path in key_paths(analysis.functions(pressure=True)))


def interface(server: Server) -> set[str]:
    return {*_command_line(), *_routes(server), *_python()}


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as scratch,
        running_server(Path(scratch, "interface.db")) as running,
    ):
        print("\n".join(sorted(interface(running))))
