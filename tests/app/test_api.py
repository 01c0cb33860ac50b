import msgspec
import pytest

from rematviz.web.api import AnalysisBody
from rematviz_engine import analyze
from tests.support import CORPUS, LLVM_24B, case, form, mir, path_of, poll
from tools.server import api_path


@pytest.mark.parametrize("name", CORPUS)
def test_every_corpus_kernel_is_analysed(name, server):
    file = path_of("corpus", f"{name}.")
    response = server.post(file.read_bytes(), file.name)
    assert response.status_code in (200, 201)
    for function in msgspec.json.decode(response.content, type=AnalysisBody).functions:
        assert (function.status, function.target, function.errors) == (
            "analysed",
            file.name.split(".")[1],
            [],
        )


def test_the_same_request_has_the_same_id_as_json_or_as_a_file(server):
    source = case("occupancy-gain") + "# same id\n"
    created = server.client.post(
        "/api/v1/analyses", json={"source": source, "filename": "kernel.mir", "order": "as-is"}
    )
    again, other = server.post(source), server.post(source, policy="llvm-22")
    assert (created.status_code, again.status_code, other.status_code) == (201, 200, 201)
    assert created.json() == again.json() == server.client.get(created.headers["location"]).json()
    assert len(created.json()["id"]) * 4 >= 128
    assert created.json()["id"] != other.json()["id"]


def test_stored_steps_are_the_engines(server):
    steps, address = [], api_path(server.function_path(case("stale-score"))) + "/steps?limit=4"
    while address:
        page = server.client.get(address).json()
        steps, address = steps + page["items"], page["next"]
    assert steps == analyze(case("stale-score")).functions()[0]["steps"]


def test_a_step_has_liveness_and_pressure_before_and_after(server):
    function = api_path(server.function_path(case("occupancy-gain")))
    move = server.client.get(f"{function}/steps", params={"kind": "rematerialize"}).json()["items"][
        0
    ]
    step = server.client.get(f"{function}/steps/{move['index']}").json()
    assert (step["before"]["pressure"]["arch_vgpr"], step["after"]["pressure"]["arch_vgpr"]) == (
        26,
        25,
    )
    assert (len(step["before"]["liveness"]["%2"]), step["after"]["liveness"]["%2"]) == (1, [])
    assert [row["change"] for row in step["listing"]["rows"] if row["change"]] == [
        "removed",
        "added",
        "changed",
    ]
    assert (
        server.client.get(f"{function}/mir", params={"step": move["index"]}).text.count("%5") == 2
    )


@pytest.mark.parametrize(
    ("name", "options", "register", "fate", "reason"),
    [
        ("occupancy-gain", {}, "2", "rematerialized", None),
        ("occupancy-gain", {}, "4", "not-needed", None),
        ("occupancy-gain", {}, "5", "copy", None),
        ("occupancy-gain", {}, "exec", "physical", None),
        ("occupancy-gain", {"policy": "llvm-22"}, "2~copy1", "copy", None),
        ("occupancy-gain", {"target": "gfx90a"}, "2", "not-considered", None),
        ("rollback", {}, "0", "rolled-back", None),
        ("stale-score", {}, "1", "outranked", None),
        ("users-two-regions", {"policy": LLVM_24B}, "2", "rejected", "users-in-several-regions"),
        ("untouched-region", {"policy": "llvm-22"}, "2", "plan-dropped", None),
        ("score-loop-order", {"policy": "best"}, "2", "not-chosen", None),
    ],
)
def test_every_register_has_an_answer(name, options, register, fate, reason, server):
    page = f"{server.function_path(case(name), **options)}/regs/{register}"
    answer = server.client.get(api_path(page)).json()
    assert (answer["fate"], answer["reason"]) == (fate, reason)
    assert server.client.get(page).status_code == 200


def test_the_register_that_the_comment_asks_about_was_not_needed(server):
    page = server.function_path(form("github-comment"), policy="llvm-22")
    assert (
        "goal was already met by moving %50"
        in server.client.get(f"{api_path(page)}/regs/125").json()["message"]
    )


@pytest.mark.parametrize(
    ("name", "register", "switch"),
    [
        ("users-two-regions", "2", "multi-region"),
        ("scc-dead", "5", "dead-scc"),
        ("convergent-def", "3", None),
    ],
)
def test_a_rejection_names_the_switch_that_lifts_it(name, register, switch, server):
    function = api_path(server.function_path(case(name), policy=LLVM_24B))
    assert server.client.get(f"{function}/regs/{register}").json()["switch"] == switch


def test_who_is_live_at_the_peak_adds_up(server):
    region = server.client.get(
        f"{api_path(server.function_path(case('occupancy-gain')))}/regions/0"
    ).json()
    assert [(each["register"], each["live"]) for each in region["live"]] == [
        ("0", 16),
        ("1", 7),
        ("2", 1),
        ("3", 1),
        ("4", 1),
    ]
    assert region["by_opcode"] == [
        {"opcode": "S_NOP", "registers": 23},
        {"opcode": "V_MOV_B32_e32", "registers": 3},
    ]


def test_an_excess_is_quoted_in_the_registers_own_bank(server):
    # 10 waves allow 24 VGPRs. The 26 here are 2 too many, and the SGPR has nothing to do with that.
    source = mir("""
        bb.0:
          S_NOP 0, implicit-def %0:vreg_512, implicit-def %1:sreg_32
          S_NOP 0, implicit-def %2:vreg_320, implicit %1
        bb.1:
          S_NOP 0, implicit %0""")
    function = api_path(server.function_path(source))
    scalar, defined_at_peak = (server.client.get(f"{function}/regs/{name}").json() for name in "12")
    assert [(each["at_peak"], each["over_goal"]) for each in scalar["passages"]] == [(1, 0)]
    assert (
        "It holds 10 VGPRs at the peak of R0, which began 2 over" in defined_at_peak["explanation"]
    )
    messages = [
        server.client.get(f"{function}/regions/0?bank={bank}").json()["message"]
        for bank in ("sgpr", "arch_vgpr")
    ]
    assert ["2 over the goal" in message for message in messages] == [False, True]


def test_a_fold_shows_a_register_that_is_live_in_a_part_of_it(server):
    early, filler = "S_NOP 0\n" * 20, "S_NOP 0\n" * 80
    source = mir(
        f"bb.0:\n%0:vreg_64 = IMPLICIT_DEF\n{early}%1:vgpr_32 = IMPLICIT_DEF\nS_NOP 0, implicit %1\n{filler}"
    )
    listing = server.client.get(f"{api_path(server.function_path(source))}/steps/1?pin=1").json()[
        "listing"
    ]
    assert (listing["rows"][-1]["row"] < 20, listing["last_fold"]["before"]) == (True, [1])


def test_a_step_does_not_offer_a_switch_that_is_on(server):
    def why(**options):
        function = api_path(
            server.function_path(case("users-two-regions"), policy=LLVM_24B, **options)
        )
        step = server.client.get(f"{function}/regs/2").json()["step"]
        return server.client.get(f"{function}/steps/{step}").json()["why"]

    assert "multi-region lifts it" in why()
    assert "lifts it" not in why(enable="multi-region")


def rerun(server, analysis, **changes):
    return server.client.post(f"/api/v1/analyses/{analysis}/reruns", json=changes).json()["id"]


def test_a_comparison_finds_the_first_decision_that_differs(server):
    first = server.post(case("score-loop-order")).json()["id"]
    comparison = server.client.get(
        f"/api/v1/compare/{first}/{rerun(server, first, policy='llvm-22')}"
    ).json()
    assert (comparison["differs_in"], comparison["function"]["differing_registers"]) == (
        ["policy"],
        2,
    )
    assert comparison["message"] == (
        "Both reach 10 waves/EU. Each moves 1 register. "
        "A counts less for the same code: an input that dies does not count beside the result. "
        "They first disagree about %2."
    )


def test_two_uploads_are_matched_whatever_their_register_numbers(server):
    first, second = (
        server.post(text).json()["id"]
        for text in (case("occupancy-gain"), case("occupancy-gain").replace("%2", "%77"))
    )
    comparison = server.client.get(f"/api/v1/compare/{first}/{second}").json()
    assert (comparison["differs_in"], comparison["function"]["registers"]) == (["upload"], [])


def test_which_functions_a_switch_changes(server):
    first = server.post(
        case("occupancy-gain") + case("users-two-regions") + case("rollback"), policy=LLVM_24B
    ).json()["id"]
    second = rerun(server, first, enable=["multi-region"])
    pairs = server.client.get(f"/api/v1/compare/{first}/{second}").json()["functions"]
    assert [pair["name"] for pair in pairs if pair["differs"]] == ["users_two_regions"]


def test_the_table_of_all_targets_is_computed_on_request(server):
    address = f"{api_path(server.function_path(case('spill-reduction')))}/targets"
    assert server.client.get(address).status_code == 404
    waves = {
        row["target"]: row["occupancy"]["after"]
        for row in server.client.post(address).json()["items"]
    }
    assert (len(waves), waves["gfx900"], waves["gfx90a"], waves["gfx1010"]) == (65, 10, 8, 20)


@pytest.mark.parametrize(
    ("source", "status"), [(case("occupancy-gain") + "# async\n", 200), ("not MIR at all", 422)]
)
def test_an_asynchronous_request_gets_an_address_to_poll(source, status, server):
    accepted = server.post(source, wait=False)
    answer = poll(server, accepted.headers["location"]) if accepted.status_code == 202 else accepted
    assert answer.status_code == status


def test_an_input_error_is_a_problem_with_line_and_column(server):
    response = server.post(case("occupancy-gain").replace("11, implicit", "11 implicit"))
    assert (response.status_code, response.headers["content-type"]) == (
        422,
        "application/problem+json",
    )
    assert (response.json()["line"], response.json()["column"]) == (14, 35)


@pytest.mark.parametrize(
    ("request_", "status"),
    [
        ({"json": {}}, 422),
        ({"json": {"source": "x", "polcy": "best"}}, 422),
        ({"json": {"source": 1}}, 422),
        ({"content": "{", "headers": {"content-type": "application/json"}}, 400),
        ({"content": "text"}, 415),
    ],
)
def test_a_malformed_request_is_a_problem(request_, status, server):
    response = server.client.post("/api/v1/analyses", **request_)
    assert (response.status_code, response.json()["status"]) == (status, status)


@pytest.mark.parametrize("tail", ["/steps/0", "/steps/99", "/regions/9", "/regs/99", "x"])
def test_what_is_not_there_is_a_404(tail, server):
    page = server.function_path(case("occupancy-gain")) + tail
    assert [server.client.get(path).status_code for path in (page, api_path(page))] == [404, 404]
