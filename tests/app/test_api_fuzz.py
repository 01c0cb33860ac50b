"""Requests generated from the OpenAPI document get no 500, and answers that fit it."""

import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import content_type_conformance, response_schema_conformance

from tests.support import CASES, case

_SETTINGS = settings(
    max_examples=12,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)


@pytest.mark.parametrize("mode", [GenerationMode.POSITIVE, GenerationMode.NEGATIVE])
@pytest.mark.slow
def test_generated_requests(mode, server):
    schema = schemathesis.openapi.from_url(f"{server.url}/openapi.json")
    body = server.post(case("stale-score")).json()
    real = {"id": body["id"], "a": body["id"], "b": body["id"], "key": "stale_score"}
    statuses = set()
    for operation in (result.ok() for result in schema.get_all_operations()):
        if mode == GenerationMode.NEGATIVE and not (operation.query or operation.body):
            continue

        @_SETTINGS
        @given(operation.as_strategy(generation_mode=mode), st.integers(0, 12))
        def ask(request, number):
            if number:
                known = {**real, "index": number - 1, "reg": number - 1, "name": "allocated"}
                generated = request.path_parameters or {}
                request.path_parameters = {
                    name: known.get(name, value) for name, value in generated.items()
                }
            if number % 2 and isinstance(request.body, dict) and "source" in request.body:
                request.body["source"] = case(CASES[number - 1])
            checks = [not_a_server_error, content_type_conformance, response_schema_conformance]
            statuses.add(request.call_and_validate(checks=checks).status_code)

        ask()
    assert 422 in statuses
    assert 200 in statuses or mode == GenerationMode.NEGATIVE
