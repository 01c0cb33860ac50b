"""Programs written against a release keep working. `tools.interface` recorded each release by running it."""

from tests.support import DATA
from tools.interface import interface


def test_all_that_a_release_offered_is_still_there(server):
    released = {
        line for path in (DATA / "released").iterdir() for line in path.read_text().splitlines()
    }
    assert "flag analyze --emit-mir" in released
    assert sorted(released - interface(server)) == []
