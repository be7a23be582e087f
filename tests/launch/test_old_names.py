import subprocess
import sys

import numpy as np
import pytest

from eddyflow.launch.shims import scipy_misc
from eddyflow.launch.shims.distutils.version import LooseVersion, StrictVersion


def test_every_old_name_resolves(command):
    done = command(
        "run",
        "main.py",
        files={
            "main.py": """
        import importlib, pkgutil
        from eddyflow.launch.shims.old_names import ATTRIBUTES, MODULES
        for owner, names in ATTRIBUTES.items():
            for old in names:
                getattr(pkgutil.resolve_name(owner), old)
        for old in MODULES:
            importlib.import_module(old)
        import numpy as np
        from collections import Mapping
        print(np.float is float, np.product([2, 3]), xrange(2), isinstance({}, Mapping), "float" in dir(np))
    """
        },
    )
    assert done.stdout == "True 6 range(0, 2) True False\n", done.stderr


def test_flag_turns_them_off(command):
    assert "AttributeError" in command("run", "--no-old-names", "-c", "import numpy; numpy.float").stderr


def test_plain_import_patches_nothing():
    source = """
import builtins, importlib.util, numpy, eddyflow.v1 as tf
tf.contrib.slim.conv2d
print(hasattr(numpy, "product"), hasattr(builtins, "xrange"), importlib.util.find_spec("horovod"))"""
    assert subprocess.check_output([sys.executable, "-c", source], text=True) == "False False None\n"


def test_versions_compare_by_number():
    assert LooseVersion("1.15.5") > "1.3" and LooseVersion("1.3") == LooseVersion("1.3")
    assert StrictVersion("1.4b2") < StrictVersion("1.4") == "1.4.0"
    with pytest.raises(ValueError, match="invalid version"):
        StrictVersion("one")


def test_scipy_images_stretch_floats_and_keep_bytes(tmp_path):
    path = tmp_path / "image.png"
    scipy_misc.imsave(path, np.array([[-1.0, 0.0], [0.5, 1.0]]))
    image = scipy_misc.imread(path)
    assert image.tolist() == [[0, 128], [191, 255]]
    assert scipy_misc.imresize(image // 2, (2, 4), "nearest").tolist() == [[0, 0, 64, 64], [95, 95, 127, 127]]
    assert scipy_misc.imresize(image, 200).shape == scipy_misc.imresize(image, 2.0).shape == (4, 4)
    assert scipy_misc.imread(path, mode="RGB").shape == (2, 2, 3)


def test_ragged_arrays_hold_objects_in_the_programs_own_code(command):
    done = command(
        "run",
        "main.py",
        files={
            "site-packages/library.py": "import numpy\ndef convert(rows): return numpy.array(rows)",
            "main.py": """
        import sys, numpy as np, pytest
        sys.path.append("site-packages")
        import library
        pairs = np.array(list(zip(np.ones((4, 3)), np.ones((4, 2)))))
        print(pairs.shape, pairs.dtype, np.array([[1], [2]], ndmin=3).shape)
        pytest.raises(ValueError, np.array, [[1], [2, 3]], float)
        pytest.raises(ValueError, library.convert, [[1], [2, 3]])
        np.asarray([[1], [2, 3]])
    """,
        },
    )
    assert done.stdout == "(4, 2) object (1, 2, 1)\n", done.stderr
    assert "np.asarray" in done.stderr and "dtype=object" in done.stderr


def test_an_array_of_one_element_is_a_number(command):
    source = """
        import numpy as np
        row = np.zeros(2)
        row[0] = np.array([1.5])
        print(row, int(np.array([[3]])), "%.1f" % np.ones(1))
        float(row)
    """
    done = command("run", "main.py", files={"main.py": source})
    assert done.stdout == "[1.5 0. ] 3 1.0\n" and "TypeError" in done.stderr


def test_files_from_an_old_protoc(command):
    from google.protobuf.descriptor_pb2 import FileDescriptorProto

    width = {"name": "width", "number": 1, "type": "TYPE_INT32", "default_value": "7"}
    kinds = {"name": "Kind", "value": [{"name": "WIDE", "number": 2}]}
    schema = FileDescriptorProto(name="box.proto", message_type=[{"name": "Box", "field": [width]}], enum_type=[kinds])
    generated = f"""
        from google.protobuf import descriptor as _descriptor
        _b = bytes
        DESCRIPTOR = _descriptor.FileDescriptor(name="box.proto", serialized_pb=_b({schema.SerializeToString()}))
        _BOX = _descriptor.Descriptor(name="Box", full_name="Box")
    """
    source = "import box_pb2 as m; print(m.Box().width, m.Box(width=3).SerializeToString(), m.WIDE, m._BOX.name)"
    done = command("run", "main.py", files={"main.py": source, "box_pb2.py": generated})
    assert done.stdout == "7 b'\\x08\\x03' 2 Box\n", done.stderr


def test_calls_that_numpy_has_retired(command):
    done = command(
        "run",
        "main.py",
        files={
            "main.py": """
        import numpy as np
        x = np.fromstring(np.arange(4, dtype="i2").tostring(), "i2")
        x[0] = 7
        print(np.reshape(x, newshape=[2, 2]).tolist(), np.reshape(x, (2, 2), order="F").tolist())
        print(np.sum(n * n for n in range(4)), np.sum(x, 0, keepdims=True), np.fromstring("1 2", int, sep=" "))
        assert np.hstack([n, n] for n in range(2)).tolist() == [0, 0, 1, 1]
        assert np.vstack(map(np.ones, [3, 3])).shape == np.stack({0: x[:3], 1: x[1:]}.values()).shape == (2, 3)
        assert np.array([1], copy=False).shape == (1,) and np.array(x, copy=False) is x
    """
        },
    )
    assert done.stdout == "[[7, 1], [2, 3]] [[7, 2], [1, 3]]\n14 [13] [1 2]\n", done.stderr


def test_a_latex_preamble_may_be_a_list(command):
    files = {
        "matplotlib.py": "class RcParams: validate = {'pgf.preamble': str.upper}",
        "main.py": """
        import matplotlib
        validate = matplotlib.RcParams.validate["pgf.preamble"]
        print([validate(["a", "b"]), validate("ab")])
    """,
    }
    done = command("run", "main.py", files=files)
    assert done.stdout == "['A\\nB', 'AB']\n", done.stderr


def test_numpys_functions_stay_those_that_other_libraries_know(tmp_path):
    source = """
import inspect, pickle, numpy as np
handled = {np.sum: "sum", np.reshape: "reshape", np.array: "array"}
before = np.sum, inspect.signature(np.sum), inspect.signature(np.reshape)
import eddyflow
eddyflow.install()

class Lazy:
    convert = np.array
    def __array_function__(self, function, types, args, kwargs):
        return handled[function]

assert (np.sum, inspect.signature(np.sum), inspect.signature(np.reshape)) == before
assert pickle.loads(pickle.dumps(np.array)) is np.array
print(np.sum(Lazy()), np.reshape(Lazy(), 2), np.array(1, like=Lazy()), Lazy().convert([1]), np.sum(n for n in (1, 2)))
"""
    assert subprocess.check_output([sys.executable, "-c", source], text=True) == "sum reshape array [1] 3\n"


def test_yaml_needs_no_loader_and_runs_no_code(command):
    source = """
        import yaml
        print(yaml.load("a: !!python/tuple [1]"), list(yaml.load_all("1\\n---\\n2")))
        yaml.load("!!python/object/apply:print [ran]")
    """
    done = command("run", "main.py", files={"main.py": source})
    assert done.stdout == "{'a': (1,)} [1, 2]\n" and "ConstructorError" in done.stderr


def test_bools_serve_as_integers_in_messages(command):
    source = """
        import numpy as np, pytest, tensorflow as tf
        numbers = tf.train.Int64List(value=(n for n in (7, True)))
        numbers.value.append(np.False_)
        numbers.value.extend(n for n in (5, True))
        config = tf.ConfigProto(allow_soft_placement=True)
        config.device_count["GPU"] = config.intra_op_parallelism_threads = True
        print(list(numbers.value), config.device_count["GPU"], config.intra_op_parallelism_threads)
        pytest.raises(TypeError, tf.train.Int64List, value=["1"])
        pytest.raises(TypeError, numbers.value.append, 1.5)
    """
    done = command("run", "main.py", files={"main.py": source})
    assert (done.stdout, done.returncode) == ("[7, 1, 0, 5, 1] 1 1\n", 0), done.stderr
