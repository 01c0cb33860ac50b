"""The checker must be able to fail: each test breaks the rematerializer on purpose."""

from rematviz_engine.remat import def_use, rematerializer
from rematviz_engine.remat.rematerializer import Rematerializer
from rematviz_engine.remat.rollback import Rollback
from tests.support import case, codes, message_of, run


def test_a_copy_with_another_constant_is_caught(monkeypatch):
    with_registers = rematerializer.with_registers

    def with_another_constant(row, slots, registers, index=None, text=None):
        return with_registers(
            row, slots, registers, index=index, text=text and text.replace("10", "99")
        )

    monkeypatch.setattr(rematerializer, "with_registers", with_another_constant)
    assert codes(run(case("occupancy-gain")), "error") == ["different-instruction"]


def test_a_user_left_on_the_deleted_register_is_caught(monkeypatch):
    whole = def_use.Placement
    monkeypatch.setattr(def_use, "Placement", lambda users: whole(users[:1]))
    monkeypatch.setattr(Rematerializer, "_is_unused", lambda *_: True)
    assert codes(run(case("users-one-region")), "error") == ["value-changed"]


def test_a_rollback_that_forgets_an_instruction_is_caught(monkeypatch):
    def forgetful(self):
        user = self._moves[0].edit.removed[0]
        changed = [row for row in self._program.changes.values() if row]
        return self._program.apply(changed, [user])

    monkeypatch.setattr(Rollback, "undo", forgetful)
    function = run(case("rollback"))
    assert set(codes(function, "error")) == {"rollback-incomplete", "value-changed"}
    assert "did not give back the same instructions" in message_of(function, "rollback-incomplete")


def test_a_rollback_that_leaves_the_user_on_the_copy_is_caught(monkeypatch):
    def restores_the_def_only(self):
        edit = self._moves[0].edit
        copy, _user = edit.added
        _user, original = edit.removed
        return self._program.apply([copy], [original])

    monkeypatch.setattr(Rollback, "undo", restores_the_def_only)
    assert message_of(run(case("rollback")), "rollback-incomplete") == "Line 18 was not restored."
