"""`tf.contrib.training.HParams`: named, typed settings that a string or JSON can override."""

from __future__ import annotations

import json
import numbers
import re
from typing import Any

_CLAUSE = re.compile(
    r"""\s*(?P<name>[a-zA-Z][\w.]*) (\[\s*(?P<index>\d+)\s*\])? \s*=\s*
    (\[(?P<items>[^\]]*)\] | (?P<item>[^,\[]*)) ($|,)""",
    re.VERBOSE,
)


def _parsed(name: str, kind: type, text: str) -> Any:
    try:
        if kind is bool:
            return text.lower() == "true" if text in ("true", "True", "false", "False") else bool(int(text))
        return kind(text)
    except (TypeError, ValueError):
        raise ValueError(f"Could not parse hparam '{name}' of type '{kind.__name__}' with value '{text}'") from None


def parse_values(values: str, type_map: dict[str, type], ignore_unknown: bool = False) -> dict[str, Any]:
    """Read "a=1,b=[2,3],c[0]=4". Assignments by index give a dictionary from index to value."""
    found: dict[str, Any] = {}
    position = 0
    while values[position:].strip():
        clause = _CLAUSE.match(values, position)
        if clause is None:
            raise ValueError(f"Malformed hyperparameter value: {values[position:]}")
        position, name = clause.end(), clause["name"]
        if name not in type_map:
            if ignore_unknown:
                continue
            raise ValueError(f"Unknown hyperparameter type for {name}")
        if clause["items"] is None:
            value = _parsed(name, type_map[name], clause["item"])
        elif clause["index"] is None:
            value = [_parsed(name, type_map[name], item) for item in re.findall("[^ ,]+", clause["items"])]
        else:
            raise ValueError(f"A list cannot be assigned to one element of '{name}'")
        holder: Any = found if clause["index"] is None else found.setdefault(name, {})
        key = name if clause["index"] is None else int(clause["index"])
        if not isinstance(holder, dict) or key in holder:
            raise ValueError(f"Multiple assignments to variable '{name}' in {values}")
        holder[key] = value
    return found


def _cast(name: str, kind: type, value: Any) -> Any:
    """`value` as a `kind`, unless that would change its meaning."""
    if kind is type(None):
        return value
    if issubclass(kind, (str, bytes)):
        fits = isinstance(value, (str, bytes))
    elif issubclass(kind, bool) or isinstance(value, bool):
        fits = issubclass(kind, bool) and isinstance(value, bool)
    else:
        fits = all(isinstance(value, wide) for wide in (numbers.Integral, numbers.Number) if issubclass(kind, wide))
    if not fits:
        raise ValueError(f"Could not cast hparam '{name}' of type '{kind}' from value {value!r}")
    return value if isinstance(value, kind) else kind(value)


class HParams:
    """Named, typed hyperparameters, which can be overridden from `name=value` text, a dict or JSON."""

    def __init__(self, hparam_def: Any = None, model_structure: Any = None, **kwargs: Any) -> None:
        if hparam_def is not None:
            raise NotImplementedError("HParams cannot be read from an HParamDef protobuf. Use parse_json.")
        self._hparam_types: dict[str, tuple[type, bool]] = {}  # Each one's type, and whether it is a list of that.
        self._model_structure = model_structure
        for name, value in kwargs.items():
            self.add_hparam(name, value)

    def add_hparam(self, name: str, value: Any) -> None:
        if getattr(self, name, None) is not None:
            raise ValueError(f"Hyperparameter name is reserved: {name}")
        is_list = isinstance(value, (list, tuple))
        if is_list and not value:
            raise ValueError(f"Multi-valued hyperparameters cannot be empty: {name}")
        self._hparam_types[name] = type(value[0] if is_list else value), is_list
        setattr(self, name, value)

    def set_hparam(self, name: str, value: Any) -> None:
        kind, is_list = self._hparam_types[name]
        if is_list != isinstance(value, list):
            raise ValueError(f"The hyperparameter {name} takes {'a list' if is_list else 'one value'}, not {value!r}")
        setattr(self, name, [_cast(name, kind, item) for item in value] if is_list else _cast(name, kind, value))

    def del_hparam(self, name: str) -> None:
        if self._hparam_types.pop(name, None):
            delattr(self, name)

    def override_from_dict(self, values_dict: dict[str, Any]) -> HParams:
        for name, value in values_dict.items():
            self.set_hparam(name, value)
        return self

    def set_from_map(self, values_map: dict[str, Any]) -> HParams:
        return self.override_from_dict(values_map)

    def parse(self, values: str) -> HParams:
        return self.override_from_dict(
            parse_values(values, {name: kind for name, (kind, _) in self._hparam_types.items()})
        )

    def parse_json(self, values_json: str) -> HParams:
        return self.override_from_dict(json.loads(values_json))

    def to_json(self, indent: Any = None, separators: Any = None, sort_keys: bool = False) -> str:
        plain = {name: value for name, value in self.values().items() if not callable(value)}
        return json.dumps(plain, indent=indent, separators=separators, sort_keys=sort_keys)

    def values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._hparam_types}

    def get(self, key: str, default: Any = None) -> Any:
        return getattr(self, key) if key in self else default

    def set_model_structure(self, model_structure: Any) -> None:
        self._model_structure = model_structure

    def get_model_structure(self) -> Any:
        return self._model_structure

    def __contains__(self, key: str) -> bool:
        return key in self._hparam_types

    def __str__(self) -> str:
        return ",".join(f"{name}={value}" for name, value in self.values().items())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({sorted(self.values().items())})"
