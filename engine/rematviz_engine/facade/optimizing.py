"""To get more waves, and to word their price."""

from rematviz_engine.explain.summary import Identity
from rematviz_engine.explain.waves import ADDED_WORK, NOT_A_SPEED_UP, WHOSE_FIGURES, percent, trade_verdict
from rematviz_engine.optimizer.module import Combination
from rematviz_engine.optimizer.ranking import DEFAULT_MAX_ADDED_WORK, Wish
from rematviz_engine.pipeline.optimizing import Optimization
from rematviz_engine.record.waves import OptimizedFunction, Trade, WavesOption
