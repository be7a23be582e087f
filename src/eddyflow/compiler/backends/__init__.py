"""What turns the core IR into something that runs. Each back end has a folder of its own."""
