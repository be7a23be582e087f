"""Tracing a program of the core IR as calls to `jax.lax`."""
