"""The core IR: its nodes, the one builder, and the tools that print, check and copy it. It knows no processor."""
