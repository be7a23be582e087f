"""`tensorflow2.py FOLDER` opens the SavedModels that `exchange.py` wrote there with `tf.saved_model.load`."""

import sys
import traceback

import models
import numpy as np
import tensorflow as tf


def main(root):
    failed = 0
    for model in models.MODELS:
        folder = f"{root}/{model.__name__}"
        try:
            loaded = tf.saved_model.load(folder + "/served")
            out = loaded.signatures["serving_default"](x=tf.constant(models.DATA))["out"]
            np.testing.assert_allclose(out, np.load(folder + "/seen.npz")["arr_0"], rtol=2e-4, atol=1e-5)
        except Exception:
            failed += 1
            print("FAILED", model.__name__, traceback.format_exc(limit=-1))
    print(f"load: {len(models.MODELS) - failed} of {len(models.MODELS)} passed")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
