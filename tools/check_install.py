"""Install rematviz outside the checkout, from its wheel and from its git URL, and do the main job with each."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from tools.server import running_server

ROOT = Path(__file__).resolve().parents[1]
KERNEL = ROOT / "static" / "examples" / "occupancy-gain.mir"


def run(*command: str | Path, cwd: Path) -> str:
    return subprocess.run(command, cwd=cwd, stdout=subprocess.PIPE, text=True, check=True).stdout


def check(requirement: str, folder: Path) -> None:
    run(sys.executable, "-m", "venv", folder, cwd=folder.parent)
    program = folder / "bin" / "rematviz"
    run(
        folder / "bin" / "pip",
        "install",
        "--quiet",
        "--constraint",
        ROOT / "constraints.txt",
        requirement,
        cwd=folder,
    )
    function = json.loads(
        run(program, "analyze", KERNEL, "--order", "as-is", "--json", cwd=folder)
    )["functions"][0]
    if function["moved"] != ["%2", "%3"]:
        sys.exit(f"{requirement}: analyze moved {function['moved']}")
    source = ROOT / "static" / "examples" / "lbm.hip"
    for_target = (source, "--target", "gfx90a", "--json")
    (kernel,) = json.loads(run(program, "scan", *for_target, cwd=folder))["kernels"]
    (found,) = json.loads(run(program, "optimize", *for_target, cwd=folder))["functions"]
    if not found["result"]["occupancy"] > kernel["built"]["occupancy"]:
        sys.exit(f"{requirement}: optimize gains no wave")
    with running_server(folder / "check.db", program=[str(program)]) as server:
        page = server.function_path(KERNEL.read_bytes())
        for path in (
            "/",
            "/docs",
            "/static/htmx.min.js",
            "/examples/attention",
            page,
            f"{page}/steps",
        ):
            server.client.get(path, follow_redirects=True).raise_for_status()
    print(f"{requirement}: analyze, scan, optimize and serve work")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        run(
            sys.executable,
            "-m",
            "pip",
            "wheel",
            "--quiet",
            "--no-deps",
            "--wheel-dir",
            scratch,
            ROOT,
            cwd=scratch,
        )
        check(str(next(scratch.glob("*.whl"))), scratch / "from-wheel")
        check(f"git+{ROOT.as_uri()}", scratch / "from-git")


if __name__ == "__main__":
    main()
