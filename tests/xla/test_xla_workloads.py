"""Each benchmark workload is one XLA program, which also lowers for CUDA. None is compiled or run here."""

import sys
from pathlib import Path

import pytest

import eddyflow.v1 as tf
from eddyflow.compiler.backends.xla.program import XlaProgram
from eddyflow.plan.signature import ArrayType
from eddyflow.runtime.compiling import cell_types
from eddyflow.runtime.offload.parts import DevicePart

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
NAMES = """concat_filter depth_filter row_update nested_experts gru_stream kalman_gradient ode_gradient viterbi
    collatz_map lstm_train mlp_train cnn_train tiny_run conjugate_gradient particle_filter time_warping
    attention_decoder sinkhorn_gradient resnet50_infer mobilenet_infer bert_infer bert_train resnet20_train
    unrolled_rnn_train speech_ctc_train recommender_train gaussian_process_train""".split()


@pytest.fixture
def built(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS / "workloads")
    before = set(sys.modules)
    monkeypatch.setitem(sys.modules, "tensorflow", tf)
    import graphs
    import models

    yield lambda name: getattr(graphs, name)() if hasattr(graphs, name) else (getattr(models, name)(feed := {}), feed)
    for name in {"graphs", "models", "parts", "inputs"} - before:
        del sys.modules[name]


@pytest.mark.parametrize("name", NAMES)
def test_it_is_one_program_for_cuda(name, built, monkeypatch):
    monkeypatch.setattr(XlaProgram, "compile", lambda self, capacities: None)
    fetches, feed = built(name)
    session = tf.Session()
    engine = session._engine
    runner = engine.runner(fetches, list(feed))
    part, plan = runner.offloaded.root, runner.plan
    assert isinstance(part, DevicePart)
    values = dict(zip(plan.feeds, feed.values()))
    types = [ArrayType(plan.tensors[slot].dtype.numpy, values[slot].shape) for slot in part.plan.feeds]
    variables = {op: kind._replace(is_set=True) for op, kind in cell_types(engine, plan, plan.steps).items()}
    exported = part._prepare(variables, types, ()).program.exported("cuda")
    assert exported.platforms == ("cuda",) and "callback" not in exported.mlir_module()
