"""Setting up a Python process so that a TensorFlow 1 program runs on eddyflow unmodified."""

from eddyflow.launch import aliases, children
from eddyflow.launch.shims import keras as keras_shims
from eddyflow.launch.shims import old_names as _old_names


def install(old_names: bool = True) -> None:
    """Make `import tensorflow` and `import horovod` resolve to eddyflow, here and in multiprocessing's children.

    With `old_names`, also restore the names that Python, NumPy and SciPy have removed since TensorFlow 1.
    Calling this again does no harm.
    """
    aliases.install()
    keras_shims.install()
    children.repeat(install, old_names)
    if old_names:
        _old_names.restore_all()
