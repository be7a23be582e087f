"""Linking and calling generated code, and the native library that it calls."""
