from urllib.parse import urljoin

import pytest

from tests.browser.waiting import wait_for_htmx
from tests.support import path_of
from tools.screenshots import pages_of
from tools.server import TOKEN


@pytest.fixture
def open_page(browser):
    """Pages that must end with no console error, and no request to another host."""
    contexts, complaints = [], []

    def open_page(url, expects_errors=False, is_owner=True, **options):
        context = browser.new_context(**{"viewport": {"width": 1440, "height": 900}, **options})
        contexts.append(context)
        if is_owner:
            context.request.get(urljoin(url, f"/?token={TOKEN}"))
        page = context.new_page()
        page.set_default_timeout(20_000)
        page.on("pageerror", complaints.append)
        page.on(
            "request",
            lambda request: (
                request.url.startswith("http://127.0.0.1:") or complaints.append(request.url)
            ),
        )
        if not expects_errors:
            page.on(
                "console",
                lambda message: message.type == "error" and complaints.append(message.text),
            )
        page.goto(url)
        if options.get("java_script_enabled", True):
            wait_for_htmx(page)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert complaints == []


@pytest.fixture(scope="session")
def attention(server):
    return {
        name: server.url + path
        for name, path in pages_of(server, path_of("corpus", "attn_fwd_d64")).items()
    }
