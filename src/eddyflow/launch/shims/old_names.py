"""Names that Python, NumPy and SciPy have removed, and their exact modern equals."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from functools import cache, partial
from importlib.machinery import ModuleSpec
from pkgutil import resolve_name
from typing import Any

from eddyflow.importing import Alias, after_import
from eddyflow.launch.shims import numpy_array, old_calls, old_protos


def _from(home: str, names: str) -> dict[str, str]:
    """`old=new` entries, or plain names that only moved, as {old: "module:attribute"}."""
    prefix = home + ("." if ":" in home else ":")
    return {entry.partition("=")[0]: prefix + entry.rpartition("=")[2] for entry in names.split()}


# "module" or "module:Class" -> old name -> "module:attribute" of its equal.
ATTRIBUTES: dict[str, dict[str, str]] = {
    "builtins": _from("builtins", "xrange=range raw_input=input"),
    "collections": _from(
        "collections.abc",
        """Callable Collection Container Generator Hashable ItemsView Iterable
        Iterator KeysView Mapping MappingView MutableMapping MutableSequence MutableSet Reversible Sequence Set Sized
        ValuesView""",
    ),
    "base64": _from("base64", "decodestring=decodebytes encodestring=encodebytes"),
    "configparser": _from("configparser", "SafeConfigParser=ConfigParser"),
    "fractions": _from("math", "gcd"),
    "inspect": _from("eddyflow.launch.shims.retired", "ArgSpec getargspec"),
    "threading:Thread": _from("threading:Thread", "isAlive=is_alive"),
    "time": _from("time", "clock=perf_counter" if sys.platform == "win32" else "clock=process_time"),
    "unittest.case:TestCase": _from(
        "unittest.case:TestCase",
        """assertAlmostEquals=assertAlmostEqual
        assertEquals=assertEqual assertItemsEqual=assertCountEqual assertNotAlmostEquals=assertNotAlmostEqual
        assertNotEquals=assertNotEqual assertNotRegexpMatches=assertNotRegex assertRaisesRegexp=assertRaisesRegex
        assertRegexpMatches=assertRegex assert_=assertTrue failIf=assertFalse failUnless=assertTrue
        failUnlessEqual=assertEqual failUnlessRaises=assertRaises""",
    ),
    "numpy": {
        **_from("builtins", "complex float int object str unicode=str"),
        **_from(
            "numpy",
            """Inf=inf Infinity=inf NAN=nan NaN=nan PINF=inf alltrue=all bool8=bool_ cfloat=complex128
            complex_=complex128 cumproduct=cumprod float_=float64 infty=inf int0=intp longfloat=longdouble
            mat=asmatrix product=prod round_=round row_stack=vstack sometrue=any string_=bytes_ trapz=trapezoid
            uint0=uintp unicode_=str_""",
        ),
        **_from("numpy.exceptions", "AxisError ComplexWarning RankWarning VisibleDeprecationWarning"),
        **_from("eddyflow.launch.shims.retired", "NINF asfarray asscalar in1d"),
        "math": "math",
        "warnings": "warnings",
    },
    "numpy.lib": _from("numpy", "pad"),
    "scipy.integrate": _from("scipy.integrate", "cumtrapz=cumulative_trapezoid trapz=trapezoid"),
    "scipy": {"misc": "scipy.misc"},
    "scipy.misc": _from(
        "eddyflow.launch.shims.scipy_misc",
        """bytescale comb factorial factorial2 fromimage imread imresize
        imrotate imsave logsumexp toimage""",
    ),
    "scipy.ndimage": _from("eddyflow.launch.shims.scipy_misc", "imread"),
    "scipy.signal": _from("scipy.signal.windows", "blackman boxcar gaussian hamming hann hanning=hann kaiser tukey"),
    "PIL.Image": _from("PIL.Image", "ANTIALIAS=LANCZOS CUBIC=BICUBIC LINEAR=BILINEAR"),
}

# Old module -> the module that now holds its names. Used only where the old one cannot be found.
MODULES = {
    "cPickle": "pickle",
    "distutils": "eddyflow.launch.shims.distutils",
    "scipy.linalg.decomp": "scipy.linalg",
    "scipy.misc": "eddyflow.launch.shims.scipy_misc",
    **{f"scipy.ndimage.{old}": "scipy.ndimage" for old in ("filters", "interpolation", "measurements", "morphology")},
    "scipy.sparse.linalg.eigen": "scipy.sparse.linalg",
    "scipy.sparse.linalg.eigen.arpack": "scipy.sparse.linalg",
    "scipy.stats.stats": "scipy.stats",
}


def _serve_lazily(names: dict[str, str], module: Any) -> None:
    # Through __getattr__, so that `from numpy import *` and dir() stay as they are and nothing loads before its use.
    fallback = vars(module).get("__getattr__")

    def attribute(name: str) -> Any:
        if name in names:
            return resolve_name(names[name])
        if fallback is None:
            raise AttributeError(f"module '{module.__name__}' has no attribute '{name}'")
        return fallback(name)

    module.__getattr__ = attribute


def _restore(owner: str, module: Any) -> None:
    names, (_, _, member) = ATTRIBUTES[owner], owner.partition(":")
    if not member and owner != "builtins":
        _serve_lazily(names, module)
        return
    holder = getattr(module, member) if member else module
    for old, new in names.items():
        if not hasattr(holder, old):
            setattr(holder, old, getattr(holder, new.replace(":", ".").rpartition(".")[2]))


class _MovedModules:
    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        del path, target  # The full name decides.
        return Alias.spec(fullname, MODULES[fullname]) if fullname in MODULES else None


_MOVED = _MovedModules()
_restored: set[str] = set()


@cache
def restore_all() -> None:
    restore(ATTRIBUTES)
    after_import("numpy", numpy_array.allow)
    after_import("numpy", old_calls.allow)
    after_import("matplotlib", old_calls.allow_preamble_lists)
    after_import("yaml", old_calls.allow_load_without_loader)
    after_import("google._upb._message", old_calls.allow_bools_as_integers)
    old_protos.allow()


def restore(owners: Iterable[str]) -> None:
    """Bring back the moved modules, and the old names of `owners`, each as its module is imported."""
    for owner in set(owners) - _restored:
        _restored.add(owner)
        after_import(owner.partition(":")[0], partial(_restore, owner))
    if _MOVED not in sys.meta_path:
        sys.meta_path.append(_MOVED)
        # SciPy keeps a plain module where this package was, which would hide the moved module below it.
        after_import("scipy.sparse.linalg.eigen", lambda module: vars(module).setdefault("__path__", []))
