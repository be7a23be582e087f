"""tf.keras, which the adapter in `eddyflow.keras` serves from the real Keras."""

from eddyflow.v1.names import export, include

include("keras", ":eddyflow.keras")
export("keras", "__version__", "keras")
export("keras.models", "Model Sequential", "keras")
export("keras.layers", "Input", "keras")
export("keras.models", "deserialize", "keras.layers")
for _module in ("backend", "callbacks", "initializers", "layers", "losses", "metrics", "models", "optimizers"):
    include(f"keras.{_module}", f":eddyflow.keras.{_module}")
export(
    "keras.schedules",
    """ExponentialDecay InverseTimeDecay LearningRateSchedule PiecewiseConstantDecay PolynomialDecay
    deserialize serialize""",
    "keras.optimizers.schedules",
)
export(
    "keras.schedules", "CosineDecay CosineDecayRestarts LinearCosineDecay NoisyLinearCosineDecay", "keras.experimental"
)
include("contrib.keras", "keras")
