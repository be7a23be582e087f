"""Strings, their hashes and lookup tables."""
