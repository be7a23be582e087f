"""Saving and loading: checkpoints, meta graphs, frozen graphs and SavedModels."""
