"""Running plans: session state, the interpreter, and moving hot code to the compiler."""
