"""The name tables, the private paths, and the names that we lack."""

import json
import runpy
from collections import defaultdict
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import eddyflow.v1 as tf
from eddyflow.v1 import missing
from eddyflow.v1 import names as tables
from eddyflow.v1.names import TABLE
from eddyflow.v1.namespaces import resolve


def test_every_exported_name_loads():
    for path, names in TABLE.items():
        for name in names if not path.startswith("keras") else ():
            assert not isinstance(resolve(f"{path}.{name}"), missing.Missing), (path, name)


def test_every_name_of_tensorflow_imports(command):
    done = command(
        "run",
        "main.py",
        files={
            "main.py": """
        import importlib
        from eddyflow.v1 import catalogue, missing, names, namespaces
        for path in [path for path in catalogue.modules() if "applications.resnet" not in path]:
            try:
                module = importlib.import_module(f"tensorflow.{path}".rstrip("."))
            except ImportError as error:
                print(path, error)
            if module.__name__ == f"eddyflow.v1.{path}".rstrip("."):
                for name in catalogue.names_in(path):
                    getattr(module, name)
    """
        },
    )
    assert (done.returncode, done.stdout) == (0, ""), done.stderr


@pytest.mark.parametrize(
    "private, public",
    [
        ("python.ops.math_ops.reduce_sum", "reduce_sum"),
        ("python.ops.nn_ops.conv2d", "nn.conv2d"),
        ("python.ops.rnn_cell_impl.GRUCell", "nn.rnn_cell.GRUCell"),
        ("python.framework.dtypes.int32", "int32"),
        ("python.ops.init_ops.Constant", "constant_initializer"),
        ("python.platform.tf_logging.info", "logging.info"),
        ("python.framework.errors_impl.NotFoundError", "errors.NotFoundError"),
        ("python.training.saver.Saver", "train.Saver"),
        ("core.framework.graph_pb2.GraphDef", "GraphDef"),
        ("python.ops.losses.losses_impl.log_loss", "losses.log_loss"),
        ("contrib.layers.python.layers.layers.batch_norm", "contrib.slim.batch_norm"),
        ("contrib.slim.python.slim.learning.train", "contrib.slim.learning.train"),
        ("contrib.seq2seq.python.ops.helper.TrainingHelper", "contrib.seq2seq.TrainingHelper"),
        ("python.saved_model.tag_constants.SERVING", "saved_model.SERVING"),
        ("python.ops.sparse_ops.sparse_eye", "sparse.eye"),
        ("python.feature_column.feature_column_lib.numeric_column", "feature_column.numeric_column"),
        ("compat.v2.nn.max_pool", "nn.max_pool_v2"),
        ("compat.v1.compat.v1.add", "add"),
    ],
)
def test_private_paths_reach_the_public_code(private, public):
    assert resolve(private) is resolve(public) and not isinstance(resolve(public), missing.Missing)


def test_generated_ops_take_inputs_and_then_attributes():
    generated = tf.python.ops
    x = tf.constant([[1.0, 2.0]])
    results = tf.Session().run(
        [
            generated.gen_math_ops.mat_mul(x, x, False, True),
            tf.raw_ops.Neg(x=x),
            generated.gen_array_ops.split(1, x, 2)[1],
            generated.gen_nn_ops.top_kv2(x, 1).indices,
        ]
    )
    assert [np.ravel(result).tolist() for result in results] == [[5], [-1, -2], [2], [1]]


def test_missing_name_imports_and_explains_itself_when_used():
    from eddyflow.v1.lite import TFLiteConverter

    class Mine(TFLiteConverter):
        pass

    for use in (TFLiteConverter, Mine, TFLiteConverter.from_session):
        with pytest.raises(NotImplementedError, match=r"tf\.lite\.TFLiteConverter.* SavedModel"):
            use()
    with pytest.raises(NotImplementedError, match="another version, tf.nn.conv2d"):
        missing.stand_in("nn.conv2d_v2")()
    with pytest.raises(AttributeError, match="has no attribute 'reduce_summ'"):
        resolve("reduce_summ")


def test_switches_and_devices():
    tf.disable_v2_behavior()
    assert not tf.executing_eagerly() and not tf.test.is_gpu_available() and tf.version.VERSION == tf.__version__
    assert [device.device_type for device in tf.Session().list_devices()] == ["CPU"]
    assert tf.config.experimental.list_physical_devices("GPU") == []
    with pytest.raises(NotImplementedError, match="Eager execution"):
        tf.enable_eager_execution()


def test_check_lists_what_is_lacking_without_running_it(command):
    notebook = {
        "cells": [
            {"cell_type": "code", "source": ["%time\n", "import tensorflow as tf"]},
            {"cell_type": "markdown", "source": "tf.tpu"},
            {"cell_type": "code", "source": "tf.enable_eager_execution"},
        ]
    }
    files = {"p/b.ipynb": json.dumps(notebook), "p/c.py": "print 1", "p/d.ipynb": "{", "p/.venv/e.py": "print 1"}
    done = command(
        "check",
        "p",
        files={
            **files,
            "p/a.py": """\
        import tensorflow.compat.v1 as tf
        from tensorflow.contrib.tpu import InfeedQueue
        raise SystemExit("it ran")
        layers = tf.contrib.layers
        layers.conv2d(tf.zeros([1]).shape, layers.multi_class_target, tf.nn.rellu)
        def other(tf): return tf.anything
    """,
        },
    )
    places = [line.partition(" ")[0] for line in done.stdout.replace("cell ", "").splitlines()]
    assert places == ["p/a.py:2:", "p/a.py:5:", "p/a.py:5:", "p/b.ipynb[3]:1:", "p/c.py:1:", "p/d.ipynb:1:", "Checked"]
    assert done.returncode == 1 and "tf.contrib.layers.multi_class_target is not implemented" in done.stdout
    assert command("check", "ok.py", files={"ok.py": "import tensorflow as tf; tf.nn.relu"}).returncode == 0


def test_defun_uses_the_gradient_that_it_is_given():
    defun = tf.python.framework.function.Defun
    square = defun(tf.float32, python_grad_func=lambda op, grad: 10 * op.inputs[0] * grad)(lambda x: x * x)
    plain = defun()(lambda x: x * x)
    x = tf.constant(3.0)
    assert tf.Session().run([square(3), tf.gradients(square(x), x), tf.gradients(plain(x), x)]) == [9, [30], [6]]


def test_unbuilt_slim_networks_still_import():
    assert isinstance(tf.contrib.slim.nets.inception_v3.inception_v3, missing.Missing)


def test_no_name_is_given_two_meanings(monkeypatch):
    meanings = defaultdict(set)

    def export(module, entries, *paths):
        for path, entry in product(paths or [""], entries.split()):
            meanings[path, entry.partition("=")[0]].add(module)

    monkeypatch.setattr(tables, "export", export)
    monkeypatch.setattr(tables, "include", lambda *paths: None)
    for area in Path(tables.__file__).parent.glob("[a-z]*.py"):
        runpy.run_path(str(area))
    assert len(meanings) > 1000 and not {name: modules for name, modules in meanings.items() if len(modules) > 1}


def test_code_with_a_fallback_gets_no_stand_in(command):
    source = """
        import tensorflow as tf
        from tensorflow.lite import TFLiteConverter as unguarded
        try:
            from tensorflow.lite import TFLiteConverter as name
        except ImportError:
            name = "name"
        try:
            from tensorflow.python.tpu import tpu_feed as module
        except ImportError:
            module = "module"
        try:
            attribute = tf.lite.Interpreter
        except AttributeError:
            attribute = "attribute"
        try:
            from tensorflow.python.tpu import tpu_sharding as moved
        except ImportError:
            import tensorflow.contrib.no_longer_here as moved
        try:
            from tensorflow.python.ops.math_ops import add
        except ImportError:
            add = None
        print(name, module, attribute, hasattr(tf.lite, "Interpreter"), getattr(tf.lite, "Interpreter", 7))
        print(unguarded, moved.ShardingPolicy.__name__, add is tf.add)
    """
    done = command("run", "main.py", files={"main.py": source})
    assert done.stdout.splitlines() == [
        "name module attribute False 7",
        "<tf.lite.TFLiteConverter: not implemented in eddyflow> ShardingPolicy True",
    ], done.stderr


def test_importing_a_module_leaves_its_package_the_function_of_that_name():
    from eddyflow.v1.contrib.framework.python import ops
    from eddyflow.v1.contrib.framework.python.ops.arg_scope import add_arg_scope

    assert ops.arg_scope is tf.contrib.framework.arg_scope and add_arg_scope is tf.contrib.framework.add_arg_scope
