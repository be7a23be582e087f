"""Setting up a Python process so that a TensorFlow 1 program runs on eddyflow unmodified."""

from eddyflow.launch import aliases, children
from eddyflow.launch.shims import keras as keras_shims
from eddyflow.launch.shims import old_names as _old_names


def install(old_names: bool = True, tf_version: int = 1) -> None:
    """Make `import tensorflow` and `import horovod` resolve to eddyflow, here and in multiprocessing's children.

    With `old_names`, also restore the names that Python, NumPy and SciPy have removed since TensorFlow 1.
    With `tf_version=2`, be TensorFlow 2 with eager execution turned off, for programs on its `compat.v1`.
    Calling this again does no harm.
    """
    if tf_version not in (1, 2):
        raise ValueError(f"tf_version must be 1 or 2, not {tf_version!r}")
    if tf_version == 2:
        aliases.present_version_2()
    aliases.install()
    keras_shims.install()
    children.repeat(install, old_names, tf_version)
    if old_names:
        _old_names.restore_all()
