"""Tools for looking into programs and files."""
