"""The types of references to variables, under names such as `float32_ref`."""

from eddyflow.graph import DType, dtypes


def __getattr__(name: str) -> DType:
    plain = getattr(dtypes, name.removesuffix("_ref"), None)
    if not name.endswith("_ref") or not isinstance(plain, DType):
        raise AttributeError(name)
    return plain._as_ref
