"""What there is to choose from, and every code that a result can have."""

from rematviz_engine.explain.catalog import FATE_LABELS, SWITCH_MEANINGS
from rematviz_engine.explain.finding_codes import FINDING_CODES
from rematviz_engine.policy_table import NEWEST, POLICIES
from rematviz_engine.remat.rules.registry import reasons
from rematviz_engine.remat.switches import UNCONFIRMED_SWITCHES, Switch, switches_needing
from rematviz_engine.setup.options import AUTO_POLICY, DEFAULT_POLICY
from rematviz_engine.target.processors import PROCESSORS
from rematviz_engine.target.registers import physical_register
