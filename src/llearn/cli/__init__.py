"""The command line. Commands import what does their work lazily, so that help is quick."""

import os
import signal
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from llearn import __version__
from llearn.cli import corpus, setup, study
from llearn.cli.backend import commands as backend
from llearn.cli.blocks import commands as blocks
from llearn.cli.blocks import mca_options
from llearn.cli.output import complain
from llearn.cli.overwriting import check_arguments
from llearn.cli.policy import commands as policy
from llearn.cli.startup import start_lean
from llearn.core.errors import UserError

USERS_MISTAKE = 2

app = App(
    "llearn",
    help="Machine learning for compilers, on stock LLVM. Start with: llearn study PATH -o DIR",
    help_format="plaintext",
    version=__version__,
    default_parameter=Parameter(negative=(), show_default=False),
)
app.command(study.study, sort_key=1)
app.command(setup.setup, sort_key=2)
app.command(setup.doctor, sort_key=3)
for _group in (corpus.app, blocks.app, policy.app, backend.app):
    app.command(_group)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. The status is 0 if any item succeeded, 1 if none did, 2 for a mistake."""
    # As an exception, a request to stop passes through the same clean-up as Ctrl-C.
    for stop in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(stop) == signal.SIG_DFL:
            signal.signal(stop, signal.default_int_handler)
    words = sys.argv[1:] if arguments is None else list(arguments)
    start_lean(words)
    try:
        status = _run(mca_options.respell(words))
        sys.stdout.flush()
    except CycloptsError as error:
        complain(str(error), "Add --help for the command's options.")
        return USERS_MISTAKE
    except UserError as error:
        complain(error.cause, error.remedy)
        return USERS_MISTAKE
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        remedy = "Check the path, its permissions and the free space, then run the command again."
        complain(f"{where}{error.strerror or error}.", remedy)
        return USERS_MISTAKE
    except KeyboardInterrupt:
        complain("Interrupted.", "The same command carries on from what was finished.")
        return 128 + signal.SIGINT
    return status


def _run(words: list[str]) -> int:
    command, bound, _ = app.parse_args(words, exit_on_error=False, print_error=False)
    check_arguments(bound.arguments)
    return int(command(*bound.args, **bound.kwargs) or 0)
