import gzip
import os

import pytest

from rematviz.owner import Token
from rematviz.settings import Settings
from rematviz.store.database import open_database
from rematviz.store.repository import Store
from rematviz.web import app
from tests.support import case
from tools.server import running_server

PUBLIC = "https://tools.example.com/remat"


def test_responses_carry_a_strict_policy_and_forbid_indexing(server):
    headers = server.client.get("/").headers
    assert "default-src 'none'" in headers["content-security-policy"]
    assert "unsafe" not in headers["content-security-policy"]
    assert "noindex" in headers["x-robots-tag"]


def test_by_default_a_server_is_local_and_its_limits_are_above_real_use(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    settings = Settings()
    assert (settings.host, settings.is_local) == ("127.0.0.1", True)
    assert (settings.max_upload_bytes, settings.max_unpacked_bytes, settings.max_instructions) == (
        2**26,
        2**30,
        10**6,
    )


def test_head_is_answered_as_get_without_the_body(server):
    for path in ("/healthz", server.function_path(case("occupancy-gain"))):
        response = server.client.head(path)
        assert (response.status_code, response.content) == (200, b"")


def test_analyses_cannot_be_listed(server):
    assert [server.client.get(path).status_code for path in ("/api/v1/analyses", "/a", "/a/")] == [
        405,
        404,
        404,
    ]


def test_another_site_cannot_drive_a_local_server(server):
    def post(**headers):
        return server.client.post(
            "/api/v1/analyses",
            json={"source": case("occupancy-gain"), "order": "as-is"},
            headers=headers,
        )

    assert post(Origin=server.url).is_success
    assert (
        post(Origin="https://other.example").status_code == post(Origin="null").status_code == 403
    )
    assert post(**{"Sec-Fetch-Site": "cross-site"}).status_code == 403
    assert server.client.get("/", headers={"Host": "other.example"}).status_code == 400


@pytest.mark.parametrize(
    ("settings", "searches"),
    [
        ({}, True),
        ({"host": "0.0.0.0"}, False),
        ({"public_url": PUBLIC}, False),
        ({"host": "0.0.0.0", "llc": "llc"}, True),
    ],
)
def test_a_shared_server_runs_a_compiler_only_when_given_one(
    settings, searches, tmp_path, monkeypatch
):
    asked = []
    monkeypatch.setattr(app, "find_llcs", lambda paths, beside=(): asked.append(paths) or ())
    monkeypatch.setattr(app, "find_clangs", lambda path, beside: ())
    store = Store(open_database(str(tmp_path / "db")))
    app.create_app(Settings(**settings), store, Token("t"))  # built, but never listening
    store.close()
    assert bool(asked) == searches


@pytest.fixture(scope="module")
def proxied(tmp_path_factory):
    limits = {
        "max_upload_bytes": 20_000,
        "max_text_bytes": 50_000,
        "max_unpacked_bytes": 5_000_000,
        "max_instructions": 100,
    }
    with running_server(
        tmp_path_factory.mktemp("proxied") / "db", public_url=PUBLIC, **limits
    ) as running:
        yield running


def test_links_are_right_behind_a_proxy_and_under_a_prefix(proxied):
    body = proxied.post(case("occupancy-gain")).json()
    assert body["permalink"] == f"{PUBLIC}/a/{body['id']}"
    for prefix in ("", "/remat"):
        page = proxied.client.get(
            f"{prefix}/a/{body['id']}", headers={"Host": "tools.example.com"}
        ).text
        assert f"[Open in rematviz]({body['permalink']})" in page
        assert '="/' not in page.replace('="/remat/', "").replace('value="/f/', "")
        assert proxied.client.get(f"{prefix}/static/style.css").is_success
    posted = proxied.client.post(
        "/analyses",
        files={"file": ("kernel.mir", case("occupancy-gain"))},
        headers={"Origin": "https://tools.example.com"},
    )
    assert posted.headers["location"] == f"/remat/a/{body['id']}"


@pytest.mark.parametrize(
    ("upload", "words"),
    [
        (b"#" * 20_001, "larger than 20,000 bytes"),
        (b"#" * 200_000, "larger than 20,000 bytes"),
        (gzip.compress(b"#\n" * 30_000), "anything but a scheduler log"),
        (
            gzip.compress(
                b"Before MISched:\n# End machine code for function f.\n" + b"noise\n" * 1_000_000
            ),
            "once unpacked",
        ),
        (gzip.compress(b"#" * 2_000_000), "line is longer"),
        (
            case("occupancy-gain")
            .replace("    S_ENDPGM", "    S_NOP 0\n" * 100 + "    S_ENDPGM")
            .encode(),
            "more than 100 instructions",
        ),
    ],
    ids=["upload", "announced size", "text", "unpacked", "line", "instructions"],
)
def test_past_a_limit_the_refusal_names_it(upload, words, proxied):
    response = proxied.post(upload)
    assert (response.status_code, words in response.json()["detail"]) == (413, True)


def test_a_body_of_unannounced_size_is_cut_off_too(proxied):
    chunks = iter([b'{"source": "', *[b"#" * 10_000] * 10, b'"}'])
    response = proxied.client.post(
        "/api/v1/analyses", content=chunks, headers={"content-type": "application/json"}
    )
    assert response.status_code == 413
