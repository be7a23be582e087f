"""The `eddyflow` command. Each module of this package is one subcommand, defined under the module's own name."""

import pkgutil
from importlib import import_module

import click

import eddyflow


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        del ctx  # The commands are the same in every context.
        return sorted(module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        return getattr(import_module(f"{__name__}.{cmd_name}"), cmd_name)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(eddyflow.__version__, prog_name="eddyflow")
def main() -> None:
    """Run and inspect TensorFlow 1 programs."""
