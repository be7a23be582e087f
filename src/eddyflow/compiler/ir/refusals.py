"""The two ways in which lowering may decline an op, which then runs its NumPy kernel. Anything else is our bug."""


class Refusal(Exception):
    """The message says why, in words that `explain` shows to the user."""


class NotNative(Refusal):
    """This use of an op is valid, but has no native form."""


class InvalidShapes(Refusal):
    """The operands cannot fit. The kernel will raise the error that the user should see."""
