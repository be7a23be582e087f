"""Keras in processes of its own, since loading it changes the import system."""

import subprocess
import sys


def test_tf_keras_works_from_a_plain_import(tmp_path):
    source = """
import numpy as np, eddyflow.v1 as tf
model = tf.keras.Sequential([tf.keras.layers.Dense(1, None, False, "ones", input_shape=[2])])
print(model.predict(np.ones([1, 2])).item())"""
    assert subprocess.check_output([sys.executable, "-c", source], text=True, cwd=tmp_path) == "2.0\n"


def test_yaml_holds_models_but_cannot_run_code(command, tmp_path):
    done = command(
        "run",
        "--no-old-names",
        "main.py",
        files={
            "main.py": """
        import keras
        model = keras.Sequential([keras.layers.Dense(3, input_shape=(2,))])
        print(keras.models.model_from_yaml(model.to_yaml()).output_shape)
        keras.models.model_from_yaml("!!python/object/apply:os.mkdir [made]")
    """
        },
    )
    assert done.stdout == "(None, 3)\n" and "ConstructorError" in done.stderr and not (tmp_path / "made").exists()
