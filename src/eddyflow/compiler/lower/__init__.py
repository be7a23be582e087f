"""Lowering: tracing a plan's steps into the core IR."""
