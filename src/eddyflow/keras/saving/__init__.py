"""Models and weights in files: HDF5, checkpoints and SavedModels."""
