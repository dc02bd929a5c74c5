"""`tosa-ref` itself: finds the command, and turns every outcome into one of our exit codes."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import click

import tosa_ref
from tosa_ref.errors import ExitCode, TosaError
from tosa_ref.formats.mapping import mapped_files

COULD_NOT = ExitCode.COULD_NOT

SETTINGS = {
    "help_option_names": ["-h", "--help"],
    "max_content_width": 100,
}


# --help lists the commands under these headings. Each is a module of `commands/`.
JOBS = {
    "Run a graph": ("run", "compare", "profile"),
    "Test a backend": ("generate", "check", "report", "verify", "diff", "fuzz", "export"),
    "Look at a graph, or change it": ("inspect", "convert", "optimize"),
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(name for names in JOBS.values() for name in names)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        found: click.Command = import_module(f"tosa_ref_cli.commands.{cmd_name}").command
        return found

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for job, names in JOBS.items():
            commands = filter(None, (self.get_command(ctx, name) for name in names))
            with formatter.section(job):
                formatter.write_dl([(f"{c.name:<8}", c.get_short_help_str(88)) for c in commands])

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if self._means_run(ctx, args):
            args = ["run", *args]
        return super().parse_args(ctx, args)

    def _means_run(self, ctx: click.Context, args: list[str]) -> bool:
        """Whether the arguments start with a graph or with an option of `run`."""
        if not args:  # as Arm's model does, but not while the shell asks for completions
            return Path("desc.json").exists() and not ctx.resilient_parsing
        if args[0] in ("-h", "--help", *self.list_commands(ctx)) or args in (["-v"], ["--version"]):
            return False
        return not args[0].isalpha() or Path(args[0]).exists()  # a word may be a misspelt command


@click.group("tosa-ref", cls=Commands, context_settings=SETTINGS)
@click.version_option(tosa_ref.__version__, "-v", "--version", prog_name="tosa-ref")
def command() -> None:
    """Run TOSA graphs as the specification defines, and test the backends that run them.

    Without a command, the arguments go to `run`. Wherever a command takes a GRAPH, give a .tosa,
    .json, .mlir, .onnx or .tflite file, or the folder of a test.

    \b
    Examples:
      tosa-ref model.tosa --inputs in.npy
      tosa-ref generate suite
      tosa-ref check suite --backend my_npu:run --html report.html

    \b
    Exit codes:
      0  everything was judged, and nothing is wrong
      1  unpredictable: a REQUIRE or LEVEL_CHECK failed
      2  an illegal graph, or results that do not conform
      3  could not do the job, or could not tell
    """


def execute(command: click.Command, args: Sequence[str] | None, name: str) -> int:
    """Run a command. Click's exit code 2 and Python's 1 mean other things here, so catch all."""
    try:
        variable = f"_{name}_COMPLETE".upper().replace("-", "_")
        if instruction := os.environ.get(variable):
            from click.shell_completion import shell_complete

            return shell_complete(command, {}, name, variable, instruction)
        with command.make_context(name, list(sys.argv[1:] if args is None else args)) as ctx:
            code = _invoke(command, ctx)
        click.echo(nl=False)  # flushes
        return int(code or 0)
    except click.exceptions.Exit as stop:
        return stop.exit_code
    except click.ClickException as error:
        with suppress(OSError):
            error.show()
        return COULD_NOT
    except TosaError as error:
        notes = getattr(error, "__notes__", [])
        return _fail("\n".join([f"{error.label}: {error}", *notes]), error.exit_code)
    except BrokenPipeError:
        return COULD_NOT  # nobody is reading
    except (KeyboardInterrupt, click.Abort):
        return _fail("interrupted")
    except MemoryError:
        return _fail("error: out of memory")
    except OSError as error:
        return _fail(f"error: {error}")
    except SystemExit as error:
        return _fail(f"error: imported code called sys.exit({error.code!r})")
    except Exception as error:
        if os.environ.get("TOSA_REF_TRACEBACK"):
            sys.excepthook(*sys.exc_info())
        return _fail(f"error: a bug in tosa-ref: {error!r}. TOSA_REF_TRACEBACK=1 shows where.")


def _invoke(command: click.Command, ctx: click.Context) -> Any:
    with mapped_files():
        return command.invoke(ctx)


def _fail(message: str, code: int = COULD_NOT) -> int:
    with suppress(OSError):
        click.echo(message, err=True)
    return code
