"""To tell what changes in a function between two analyses."""

from rematviz_engine.explain.changes import change_sentence, diff_message, lone_sentence
from rematviz_engine.record.changes import Basis, Change, Direction, ending_of
