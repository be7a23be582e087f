"""Constants, variables, control flow, lists and callbacks: the ops that the engine itself relies on."""
