"""The version of TensorFlow that we present ourselves as, and those of version 2's behaviours that a graph has."""

from __future__ import annotations

from eddyflow.graph import shapes

VERSION_1, VERSION_2 = "1.15.5", "2.15.0"  # The second is the last with Estimator and Keras 2.
VERSION = VERSION_1
GIT_VERSION = COMPILER_VERSION = "eddyflow"
GRAPH_DEF_VERSION, GRAPH_DEF_VERSION_MIN_CONSUMER, GRAPH_DEF_VERSION_MIN_PRODUCER = 134, 0, 0

_switches = {"v2_behavior": False, "control_flow_v2": False}


def present_version_2() -> None:
    """Be TensorFlow 2 with eager execution turned off."""
    global VERSION
    VERSION = VERSION_2
    _set_v2_behavior(True)


def _set_v2_behavior(enabled: bool) -> None:
    from eddyflow.api.state import variables  # It is slow to import, and most programs only ask for the version.

    _switches.update(v2_behavior=enabled, control_flow_v2=enabled)
    shapes.TensorShape.gives_plain_sizes = enabled
    (variables.enable_resource_variables if enabled else variables.disable_resource_variables)()


def disable_v2_behavior() -> None:
    """Go back to TensorFlow 1's shapes and variables."""
    _set_v2_behavior(False)


def v2_behavior_enabled() -> bool:
    """Whether we present ourselves as TensorFlow 2, and `disable_v2_behavior` has not been called."""
    return _switches["v2_behavior"]


def enable_v2_tensorshape() -> None:
    """Make the items of a TensorShape integers and None, in place of Dimension objects."""
    shapes.TensorShape.gives_plain_sizes = True


def disable_v2_tensorshape() -> None:
    """Make the items of a TensorShape Dimension objects."""
    shapes.TensorShape.gives_plain_sizes = False


def enable_control_flow_v2() -> None:
    """Ask for TensorFlow 2's loops and branches. There is only one kind here, which does what either does."""
    _switches["control_flow_v2"] = True


def disable_control_flow_v2() -> None:
    """Ask for TensorFlow 1's loops and branches. There is only one kind here, which does what either does."""
    _switches["control_flow_v2"] = False


def control_flow_v2_enabled() -> bool:
    """Which kind of loops and branches was last asked for."""
    return _switches["control_flow_v2"]
