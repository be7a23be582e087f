"""The core IR, and functions that build it. They fold constants and simplify as they go."""
