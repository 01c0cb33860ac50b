import os
import shutil
import subprocess
import sys
from importlib.util import find_spec

import pytest
from platformdirs import user_data_path

from rematviz.compilers.rocm import is_installed
from tests.support import SOURCE
from tools.browser import find_chromium, open_browser
from tools.server import running_server

PROGRAMS = {"llc", "browser", "triton", "postgres_url"}  # the fixtures that need one


def pytest_collection_modifyitems(items):
    for item in items:
        if not PROGRAMS.isdisjoint(item.fixturenames) or "postgresql" in item.name:
            item.add_marker(pytest.mark.slow)


def require(found, what):
    """Skip where a program is missing; in CI that is a failure."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")
    return found


@pytest.fixture(scope="session", autouse=True)
def users_folders(tmp_path_factory):
    """No test sees what its user has set up or cached, unless it asks. Gives the real data folder."""
    installed = user_data_path("rematviz").parent
    with pytest.MonkeyPatch.context() as patch:
        for name in ("XDG_DATA_HOME", "XDG_CACHE_HOME"):
            patch.setenv(name, str(tmp_path_factory.mktemp("user")))
        patch.setenv("REMATVIZ_TRACEBACK", "1")
        yield installed


@pytest.fixture
def rocm(clang, users_folders, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(users_folders))
    require(is_installed(), "HIP's headers and the device libraries (rematviz setup)")


@pytest.fixture(scope="session")
def llc():
    return require(shutil.which("llc-22"), "llc-22 (Debian: llvm-22)")


@pytest.fixture(scope="session")
def clang(llc):
    return require(shutil.which("clang-22"), "clang-22")


@pytest.fixture(scope="session")
def linker(llc):
    return require(shutil.which("ld.lld-22"), "ld.lld-22 (Debian: lld-22)")


@pytest.fixture(scope="session")
def triton():
    require(find_spec("triton"), "the extra `triton` (make triton)")


@pytest.fixture(scope="session")
def triton_cache(triton, tmp_path_factory):
    """The folder that Triton leaves for data/source/softmax_rows.py. A copy of that file lies two levels above it."""
    folder = tmp_path_factory.mktemp("triton")
    script = shutil.copy(SOURCE / "softmax_rows.py", folder)
    subprocess.run(
        [sys.executable, script],
        env={**os.environ, "TRITON_CACHE_DIR": str(folder / "cache")},
        check=True,
    )
    (kernel,) = folder.glob("cache/*/*.llir")
    return kernel.parent


@pytest.fixture(scope="session")
def postgres_url():
    return require(
        os.environ.get("TEST_POSTGRES_URL"), "a PostgreSQL server, named by TEST_POSTGRES_URL"
    )


@pytest.fixture(scope="session")
def browser():
    require(find_chromium(), "Chromium")
    with open_browser() as opened:
        yield opened


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with running_server(tmp_path_factory.mktemp("shared") / "test.db") as running:
        yield running
