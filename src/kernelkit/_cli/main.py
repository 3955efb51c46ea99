"""Reads the command line."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import kernelkit as kk
from kernelkit._cli import check, demo, profile, status, translate


def _selftest(options: argparse.Namespace) -> bool:
    from kernelkit._cli import selftest  # it imports the Apple back end, which no other command needs

    return selftest.run(options.device)


def _compile(options: argparse.Namespace) -> bool:
    from kernelkit._cli import compile  # it imports all that a launch needs

    return compile.run(options)


def _tune(options: argparse.Namespace) -> bool:
    from kernelkit._cli import tune  # it imports NumPy, which most commands can do without

    if options.action == "export":
        return tune.export(options.file, options.pattern)
    if options.action == "import":
        return tune.import_(options.files)
    return (tune.show if options.action == "list" else tune.clear)(options.pattern)


def _add_tune_actions(command: argparse.ArgumentParser) -> None:
    actions = command.add_subparsers(required=True, dest="action", metavar="ACTION")
    show = actions.add_parser("list", help="show each result's function, key and winner")
    export = actions.add_parser("export", help="write results to one file, which a library can ship")
    export.add_argument("file", type=Path, metavar="FILE")
    import_ = actions.add_parser("import", help="store the results of exported files")
    import_.add_argument("files", nargs="+", type=Path, metavar="FILE")
    clear = actions.add_parser("clear", help="remove results")
    for action in (show, export, clear):
        action.add_argument("pattern", nargs="?", metavar="PATTERN", help="only these functions, such as 'mylib.*'")
    command.set_defaults(run=_tune)


def _add_preprocessor_options(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "-I", action="append", default=[], dest="include_dirs", metavar="FOLDER", help="look for headers here"
    )
    command.add_argument(
        "-D", action="append", default=[], dest="defines", metavar="NAME[=VALUE]", help="define a macro"
    )


def _add_source_options(command: argparse.ArgumentParser) -> None:
    command.add_argument("--kernel", action="append", default=[], metavar="NAME", help="only this kernel or instance")
    _add_preprocessor_options(command)
    command.add_argument("--language", choices=["cuda", "metal", "ptx"], help="where the suffix does not tell")
    command.add_argument("--signature", metavar="DECLARATIONS", help="of the kernels of a PTX file, in C")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="kernelkit", description=kk.__doc__)
    parser.add_argument("--version", action="version", version=f"kernelkit {kk.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    command = commands.add_parser("demo", help="compile, run and check real kernels on every device present")
    command.set_defaults(run=lambda _: demo.run())

    command = commands.add_parser("devices", help="list the devices, and say why one is missing")
    command.set_defaults(run=lambda _: status.show_devices())

    command = commands.add_parser("selftest", help="try each feature of Metal source on every device present")
    command.add_argument("device", nargs="?", help="only this one, such as metal")
    command.set_defaults(run=_selftest)

    command = commands.add_parser("check", help="compile files, with no GPU, and show signatures and resources")
    command.add_argument("files", nargs="+", type=Path, metavar="FILE")
    command.add_argument("--arch", default="sm_90", help="an architecture, or a device such as cpu (default: sm_90)")
    _add_source_options(command)
    command.add_argument(
        "--lint",
        action="append",
        default=[],
        dest="lints",
        type=check.read_lint,
        metavar="NAME[=LEVEL]",
        help="spills, local_memory or double, at the level allow, warn or error (default: error)",
    )
    command.add_argument("--json", action="store_true", help="print JSON instead of a table")
    command.set_defaults(run=check.run)

    command = commands.add_parser("compile", help="fill the cache ahead of time, with no GPU")
    command.add_argument("files", nargs="+", type=Path, metavar="FILE", help="source, or a .py script that launches")
    command.add_argument(
        "--arch",
        action="append",
        default=[],
        dest="architectures",
        metavar="NAME",
        help="an architecture, or a device such as cpu; may be repeated (default: the devices present)",
    )
    _add_source_options(command)
    command.set_defaults(run=_compile)

    command = commands.add_parser("translate", help="print the CUDA C++ that a Metal file becomes")
    command.add_argument("file", type=Path, metavar="FILE")
    command.add_argument("--kernel", metavar="NAME", help="only this kernel or instance, with what it needs")
    _add_preprocessor_options(command)
    command.set_defaults(run=translate.run)

    command = commands.add_parser("profile", help="run a Python script, and show the device time of its kernels")
    command.add_argument("--trace", type=Path, metavar="FILE", help="also write a trace for Perfetto")
    command.add_argument("script", type=Path, metavar="SCRIPT")
    command.add_argument("arguments", nargs=argparse.REMAINDER, metavar="ARGUMENT", help="for the script")
    command.set_defaults(run=profile.run)

    command = commands.add_parser("cache", help="show or empty the cache of compiled kernels")
    command.add_argument("action", choices=["info", "clear"])
    command.set_defaults(run=lambda options: status.manage_cache(clear=options.action == "clear"))

    _add_tune_actions(commands.add_parser("tune", help="list, export, import or clear stored tuning results"))
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        return 0 if options.run(options) else 1
    except kk.Error as error:
        print(f"kernelkit: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
