"""Passes that suit every back end."""
