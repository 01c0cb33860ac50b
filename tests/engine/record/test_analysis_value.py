import pickle

from rematviz_engine import analyze
from tools.differential.generator import generate


def test_an_analysis_is_a_value_that_can_cross_to_another_process():
    analysis = analyze(generate(0))
    assert pickle.loads(pickle.dumps(analysis)) == analysis
    assert analysis != analyze(generate(1))
