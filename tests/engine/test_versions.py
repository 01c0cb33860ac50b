"""One function across LLVM's versions. The moves of each are those of the real builds."""

import pytest

from tests.support import CASES, LLVM_24B, LLVM_24C, case, codes, run


def table(name, **options):
    return run(case(name), versions=True, **options)["versions"]


def changes(versions):
    return {row["policy"]: row["changed_by"] for row in versions["rows"] if row["changed_by"]}


def test_it_says_which_version_breaks_a_function_and_which_mends_it():
    versions = table("wide-load-two-users")
    assert versions["sentence"] == (
        "llvm-24-6bc4aaf6 breaks this function (PR 214725: several users in one region). "
        "llvm-24-1cc81891 does not (PR 225209: wide scalar loads are not narrowed)."
    )
    assert [row["policy"] for row in versions["rows"] if row["errors"]] == [LLVM_24B]


@pytest.mark.parametrize(
    ("name", "policy", "patch"),
    [
        ("occupancy-gain", "llvm-21", "PR 125885"),
        ("multi-def", LLVM_24B, "PR 197580"),
        ("users-one-region", LLVM_24B, "PR 214725"),
        ("users-two-regions", LLVM_24C, "PR 215598"),
    ],
)
def test_the_first_change_names_its_patch(name, policy, patch):
    versions = table(name)
    assert versions["first_change"] == policy
    (changed_by,) = changes(versions)[policy]
    assert changed_by.startswith(patch)


def test_where_all_agree_it_says_so():
    versions = table("stale-score")
    assert (versions["first_change"], changes(versions)) == (None, {})
    assert versions["sentence"] == "Every version moves 2 registers and ends at 10 waves/EU."


@pytest.mark.parametrize("name", CASES)
def test_each_row_is_the_analysis_under_that_policy(name):
    for row in table(name, policy="llvm-22", enable=("dead-scc",))["rows"]:
        alone = run(case(name), policy=row["policy"])
        assert (row["moved"], row["outcome"], row["occupancy"]) == (
            alone["moved"],
            alone["outcome"],
            alone["occupancy"],
        )
        assert set(row["errors"]) == set(codes(alone, "error"))


def test_scheduled_code_has_no_table():
    assert table("occupancy-gain", already_scheduled=True) is None
