"""The checker must be able to fail: each test breaks the rematerializer on purpose."""

from rematviz_engine.remat import rematerializer
from rematviz_engine.remat.rematerializer import Rematerializer
from tests.support import case, codes, message_of, run


def test_a_copy_with_another_constant_is_caught(monkeypatch):
    rewrite = Rematerializer.rewrite

    def with_another_constant(self, row, slots, index=None, text=None):
        return rewrite(self, row, slots, index, text and text.replace("10", "99"))

    monkeypatch.setattr(Rematerializer, "rewrite", with_another_constant)
    assert codes(run(case("occupancy-gain")), "error") == ["different-instruction"]


def test_a_user_left_on_the_deleted_register_is_caught(monkeypatch):
    placement = rematerializer.Placement
    monkeypatch.setattr("rematviz_engine.remat.stage.Placement", lambda users: placement(users[:1]))
    monkeypatch.setattr(Rematerializer, "_is_unused", lambda *_: True)
    assert codes(run(case("users-one-region")), "error") == ["value-changed"]


def test_a_rollback_that_forgets_an_instruction_is_caught(monkeypatch):
    def forgetful(self, *, to_region_end):
        user = self.moves[0].edit.removed[0]
        changed = [row for row in self.program.changes.values() if row]
        return self.program.apply(changed, [user])

    monkeypatch.setattr(Rematerializer, "roll_back", forgetful)
    function = run(case("rollback"))
    assert set(codes(function, "error")) == {"rollback-incomplete", "value-changed"}
    assert "did not give back the same instructions" in message_of(function, "rollback-incomplete")


def test_a_rollback_that_leaves_the_user_on_the_copy_is_caught(monkeypatch):
    def restores_the_def_only(self, *, to_region_end):
        edit = self.moves[0].edit
        copy, _user = edit.added
        _user, original = edit.removed
        return self.program.apply([copy], [original])

    monkeypatch.setattr(Rematerializer, "roll_back", restores_the_def_only)
    assert message_of(run(case("rollback")), "rollback-incomplete") == "Line 18 was not restored."
