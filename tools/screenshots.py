"""Regenerate the screenshots in docs/images.

    python -m tools.screenshots [--review FOLDER]

With --review: every page of four kernels instead, wide and narrow, light and dark.
"""

import argparse
import tempfile
import time
from http import HTTPStatus
from itertools import product
from pathlib import Path
from typing import Literal

from playwright.sync_api import Browser

from tools.browser import open_browser
from tools.server import Server, api_path, running_server

ROOT = Path(__file__).resolve().parents[1]
DATA = ROOT / "tests" / "data"
REVIEWED = (
    "cases/01-occupancy-gain.mir",
    "corpus/attn_fwd.gfx942.mir.xz",
    "corpus/mechanism_20k.gfx900.mir.xz",
)
TOURED_POLICY = "llvm-24-6bc4aaf6"  # It has rules that a switch lifts.

TOURED = (
    "kernel",
    "line",
    "overview",
    "step",
    "region",
    "register",
    "compare",
    "versions",
    "waves",
    "diff",
    "broken-step",
    "project",
    "allocation",
    "passes",
)

Theme = Literal["light", "dark"]
HEIGHTS = {
    "diff": 340,
    "project": 640,
}  # of the pages that are shorter than the window
THEMES: tuple[Theme, ...] = ("light", "dark")


def pages_of(server: Server, file: Path) -> dict[str, str]:
    """One address for each kind of page about a function."""
    source = file.read_bytes()
    page = server.function_path(source, file.name, policy=TOURED_POLICY)
    other = server.function_path(source, file.name, policy=TOURED_POLICY, enable=["multi-region"])
    api = api_path(page)
    summary = server.client.get(api).json()
    region = server.client.get(f"{api}/regions/{summary['limiter']['region']}").json()
    rejected = next(
        (each for each in region["live"] if each["reason"] == "users-in-several-regions"),
        region["live"][0],
    )
    if (
        summary["instructions"] < 5000
    ):  # a larger function takes minutes, so its page shows the offer instead
        server.client.post(f"{api}/targets")
    return {
        "overview": page,
        "map": f"{page}/map?band={rejected['register']}",
        "step": f"{page}/steps/{summary['first_change']}",
        "split": f"{page}/steps/{summary['first_change']}?view=split",
        "rejection": f"{page}/steps/2",
        "last-step": f"{page}/steps/{summary['step_count']}",
        "region": f"{page}/regions/{region['region']['index']}",
        "register": f"{page}/regs/{rejected['register']}",
        "source": f"{page}/source",
        "choose": f"{page}/compare",
        "compare": f"/compare/{page.split('/')[2]}/{other.split('/')[2]}",
        "targets": f"{page}/targets",
        "versions": f"{page}/versions",
    }


def source_pages(server: Server) -> dict[str, str]:
    """Of the bundled HIP kernel."""
    analysis = server.client.get("/examples/source").headers["location"]
    while server.client.get(analysis).status_code == HTTPStatus.ACCEPTED:
        time.sleep(0.1)
    page = f"{analysis}/f/lbm"
    region = server.client.get(api_path(page)).json()["peak"]["region"]
    return {
        "kernel": page,
        **_waves_pages(server, page),
        "file": f"{page}/code",
        "line": f"{page}/code?line=50",
        "by-line": f"{page}/regions/{region}",
        "by-register": f"{page}/regions/{region}?group=register",
        "given": f"{page}/phases/given",
        "assembly": f"{page}/phases/allocated",
    }


def _waves_pages(server: Server, page: str) -> dict[str, str]:
    """With no compiler there is only the offer."""
    plans = server.client.post(f"{api_path(page)}/waves").json().get("builds_of_options", [])
    overviews = (plan["steps"].removeprefix(server.url).removesuffix("/steps") for plan in plans)
    return {"waves": f"{page}/waves", **dict(zip(["plan"], overviews, strict=False))}


def diff_page(server: Server) -> str:
    files = [
        ("file", (f"cases/{path.name}", path.read_bytes())) for path in (DATA / "cases").iterdir()
    ]
    sides = {
        "both.order": "as-is",
        "both.policy": "llvm-24-b010a18d",
        "new.enable": "multi-user",
    }
    return f"/diffs/{server.client.post('/api/v1/diffs', files=files, data=sides).json()['id']}"


def broken_step(server: Server) -> str:
    source = (DATA / "cases" / "16-wide-load-two-users.mir").read_bytes()
    page = server.function_path(source, policy="llvm-24-b010a18d", enable=["multi-user"])
    return f"{page}/steps/5"


def built_pages(server: Server) -> dict[str, str]:
    source = (DATA / "builds" / "top-k.hip").read_bytes()
    spilling = server.function_path(source, "top-k.hip", order="auto", target="gfx942")
    ir = (DATA / "ir" / "chem.gfx90a.ll.xz").read_bytes()
    traced = server.function_path(ir, "chem.ll.xz", order="auto", passes="true")
    return {"allocation": f"{spilling}/allocation", "passes": f"{traced}/passes"}


def project_page(server: Server) -> str:
    kernels = [
        *sorted((DATA / "source").glob("*.hip")),
        *sorted((DATA / "builds").glob("[at]*.hip")),
    ]
    files = [("file", (f"kernels/{path.name}", path.read_bytes())) for path in kernels]
    answer = server.client.post("/api/v1/scans", files=files, data={"target": "gfx942"})
    return f"/scans/{answer.raise_for_status().json()['id']}"


def shoot(
    browser: Browser, url: str, file: Path, width: int = 1440, theme: Theme = "light"
) -> None:
    page = browser.new_page(
        viewport={"width": width, "height": HEIGHTS.get(file.stem, 900)}, color_scheme=theme
    )
    page.goto(url)
    page.screenshot(path=file)
    page.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--review", type=Path, metavar="FOLDER")
    review = parser.parse_args().review
    folder = review or ROOT / "docs" / "images"
    folder.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory() as scratch,
        running_server(Path(scratch, "tour.db")) as server,
        open_browser() as browser,
    ):
        if not review:
            pages = pages_of(server, DATA / "corpus" / "attn_fwd_d64.gfx942.mir.xz")
            pages |= source_pages(server)
            pages["versions"] = server.function_path(
                (DATA / "cases" / "16-wide-load-two-users.mir").read_bytes()
            )
            pages["diff"] = diff_page(server)
            pages["broken-step"] = broken_step(server)
            pages |= built_pages(server)
            pages["project"] = project_page(server)
            hero = browser.new_page(viewport={"width": 1440, "height": 900})
            hero.goto(server.url)
            hero.locator(".hero").screenshot(path=folder / "map.png")
            for name in TOURED:
                theme: Theme = "dark" if name == "region" else "light"
                shoot(browser, server.url + pages[name], folder / f"{name}.png", theme=theme)
            return
        lit_test = server.function_path(
            (DATA / "forms" / "03-lit-test.mir").read_bytes(), "03-lit-test.mir"
        )
        groups = {
            "site": {
                "landing": "/",
                "help": "/help",
                "manual": "/manual/review",
                "diff-form": "/diff",
                "diff": diff_page(server),
                "scan-form": "/scan",
                "project": project_page(server),
                "api": "/docs",
                "functions": lit_test.partition("/f/")[0],
                "missing": "/a/0",
            }
        }
        groups["built"] = built_pages(server)
        groups["lbm"] = source_pages(server)
        groups |= {
            Path(name).name.split(".")[0]: pages_of(server, DATA / name) for name in REVIEWED
        }
        for group, pages in groups.items():
            for (name, path), width, theme in product(pages.items(), (1440, 1280, 390), THEMES):
                shoot(
                    browser,
                    server.url + path,
                    folder / f"{group}.{name}.{width}.{theme}.png",
                    width,
                    theme,
                )


if __name__ == "__main__":
    main()
