"""A reduced test through the API."""

import pytest

from tests.support import LLVM_24A, case, kernel, moves, poll, run
from tools.server import api_path


def test_a_test_is_made_on_request_and_keeps_its_move(server):
    moved = moves(run(kernel("poly_f32"), policy=LLVM_24A, goal=6))[0]
    address = (
        api_path(server.function_path(kernel("poly_f32"), policy=LLVM_24A, goal=6)) + "/reduction"
    )
    keep = {"keep": f"moved:{moved}"}
    assert server.client.get(address, params=keep).status_code == 404
    accepted = server.client.post(address, params=keep, headers={"Prefer": "respond-async"})
    reduction = poll(server, accepted.headers["location"]).raise_for_status().json()
    assert (
        server.client.get(f"{address}/mir", params={"keep": f"moved:{moved[1:]}"}).text
        == reduction["mir"]
    )
    assert (
        reduction["register"]
        in run(reduction["mir"], policy=LLVM_24A, goal=reduction["goal"])["moved"]
    )
    assert "poly" not in reduction["mir"]


@pytest.mark.parametrize(
    ("keep", "words"), [("everything", "What to keep must be"), ("rolled-back", "roll")]
)
def test_what_cannot_be_kept_is_refused(server, keep, words):
    address = api_path(server.function_path(case("occupancy-gain")))
    response = server.client.post(f"{address}/reduction", params={"keep": keep})
    assert response.status_code == 422
    assert words in response.json()["detail"]
