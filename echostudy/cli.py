"""The `echostudy` command. Each subcommand imports what it needs, so that --help is instant."""

import argparse
import shlex
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from echostudy.error_messages import format_error
from echostudy.importers.registry import IMPORTERS, load_importer

if TYPE_CHECKING:
    from echostudy.pipeline.workspace import Workspace


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a subcommand, and print any exception in redacted form.

    Args:
        arguments: Command-line arguments without the program name. Defaults to `sys.argv[1:]`.

    Returns:
        The exit status: 0 for success and 1 for failure.
    """
    options = _build_parser().parse_args(arguments)
    try:
        return options.run(options)
    except Exception as error:
        print(format_error(error), file=sys.stderr)
        return 1


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="echostudy",
        description="Reproducible echocardiography studies. Research software, not a medical device.",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    init = commands.add_parser("init", help="create a project directory with the notebooks and manifests")
    init.add_argument("directory", type=Path, metavar="DIR")
    init.add_argument(
        "--from",
        dest="source",
        nargs=2,
        metavar=("SOURCE", "PATH"),
        help=f"add a study from a download: {', '.join(IMPORTERS)}",
    )
    init.set_defaults(run=_run_init)

    upgrade = commands.add_parser(
        "upgrade", help="replace a project's unedited notebooks and workflow files, and list the edited ones"
    )
    upgrade.add_argument("directory", type=Path, nargs="?", default=Path(), metavar="DIR")
    upgrade.set_defaults(run=_run_upgrade)

    check = commands.add_parser("check", help="list every problem in a study's settings, tables and videos")
    _add_study_arguments(check, _run_check)

    report = commands.add_parser("report", help="write index.html, and the tables for Excel and LaTeX")
    _add_study_arguments(report, _run_report)

    manuscript = commands.add_parser(
        "manuscript", help="write a Word document: methods, tables, figures and the TRIPOD+AI checklist"
    )
    _add_study_arguments(manuscript, _run_manuscript)
    manuscript.add_argument(
        "--to",
        type=Path,
        metavar="FILE",
        help="output file (default: results/<study>/exports/manuscript.docx)",
    )

    export = commands.add_parser("export", help="write a reviewer's bundle, with no pixels, paths or dates")
    _add_study_arguments(export, _run_export)
    export.add_argument(
        "--to", type=Path, metavar="DIR", help="output directory (default: results/<study>/bundle)"
    )
    export.add_argument(
        "--exact-ages", action="store_true", help="keep ages over 89, which are otherwise exported as 90"
    )

    verify = commands.add_parser(
        "verify", help="compare a rerun with the recorded tables; a bundle is rerun first"
    )
    _add_study_arguments(verify, _run_verify)
    verify.add_argument(
        "--against",
        type=Path,
        metavar="DIR",
        help="results directory or bundle to compare with (default: the bundle's recorded tables, or git's HEAD)",
    )
    verify.add_argument(
        "--retrained",
        action="store_true",
        help="the models were trained again, so their intervals need only overlap",
    )
    verify.add_argument("--partial", action="store_true", help="allow recorded tables that were not rerun")
    return parser


def _add_study_arguments(command: argparse.ArgumentParser, run: Callable[[argparse.Namespace], int]) -> None:
    command.set_defaults(run=run)
    command.add_argument(
        "study", metavar="STUDY", help="a name under data_manifests/, or the path of a study.yml"
    )
    command.add_argument("--profile", default="", help="paper, small or smoke (default: the study's profile)")
    command.add_argument(
        "--results", default="", metavar="DIR", help="results directory (default: results/<study>)"
    )


def _run_init(options: argparse.Namespace) -> int:
    from echostudy.config import load_study
    from echostudy.config.new_project import create_project

    name, path = options.source or ("demo", "")
    importer = load_importer(name) if options.source else None
    if existing_files := create_project(options.directory):
        print(f"Kept {len(existing_files)} existing files. `echostudy upgrade` updates them.")
    if importer:
        print(load_study(importer(path, options.directory / "data_manifests" / name)).description)
    print(f"Next, in {options.directory / 'notebooks'}:")
    print(f"    papermill 03_external_validation.ipynb out.ipynb -p study {name}")
    return 0


def _run_upgrade(options: argparse.Namespace) -> int:
    from echostudy.config import get_packaged_project
    from echostudy.config.new_project import upgrade_project

    result = upgrade_project(options.directory)
    outcomes = {"Added": result.added, "Updated": result.updated, "Removed": result.removed}
    for outcome, names in (outcomes | {"Edited, so kept": result.edited}).items():
        for name in names:
            print(f"{outcome}: {name}")
    if result.backup_directory:
        print(f"The previous files are in {result.backup_directory}")
    if result.edited:
        print(f"Merge the edited files with this release's, which are in {get_packaged_project()}")
    else:
        print("The project's files are up to date.")
    return 0


def _run_check(options: argparse.Namespace) -> int:
    from echostudy.manifests.check import list_label_notes
    from echostudy.pipeline.check import validate_study

    workspace = _open_workspace(options)
    errors = validate_study(workspace)
    summary = f"{len(errors)} problem{'s' * (len(errors) > 1)}" if errors else "no problems"
    notes = [f"Note: {note}" for note in list_label_notes(workspace.resolve_data("biomarkers"), errors)]
    print(*errors, *notes, f"{workspace.config.name}: {summary} found.", sep="\n")
    return 1 if errors else 0


def _run_report(options: argparse.Namespace) -> int:
    from echostudy.report.page import write_report

    print(f"Wrote {write_report(_open_workspace(options))}")
    return 0


def _run_manuscript(options: argparse.Namespace) -> int:
    from echostudy.report.manuscript.document import write_manuscript

    workspace = _open_workspace(options)
    path = (options.to or workspace.results / "exports" / "manuscript.docx").expanduser().resolve()
    print(*write_manuscript(workspace, path), f"Wrote {path}", sep="\n")
    return 0


def _run_export(options: argparse.Namespace) -> int:
    from echostudy.report.bundle import export_bundle

    workspace = _open_workspace(options)
    output_directory = (options.to or workspace.results / "bundle").expanduser().resolve()
    print(
        *export_bundle(workspace, output_directory, exact_ages=options.exact_ages),
        f"Wrote {output_directory}",
        sep="\n",
    )
    print(f"Verify it before you share it:\n    echostudy verify {shlex.quote(str(output_directory))}")
    return 0


def _run_verify(options: argparse.Namespace) -> int:
    from echostudy.report.verify import verify_results

    workspace = _open_workspace(options)
    result = verify_results(workspace, against=options.against, retrained=options.retrained)
    print(result)
    if is_verified := result.is_verified(partial=options.partial):
        print("Verified." + f" Not rerun: {len(result.not_rerun)} files." * bool(result.not_rerun))
    elif result.differences and not options.retrained and workspace.has_source_data:
        print("Not verified. If the models were trained again on another machine, add --retrained.")
    elif result.not_rerun and workspace.has_source_data:
        print("Not verified. Run the notebooks first; with --partial, some of them are enough.")
    else:
        print("Not verified.")
    return 0 if is_verified else 1


def _open_workspace(options: argparse.Namespace) -> Workspace:
    from echostudy.pipeline.workspace import Workspace

    return Workspace.open(options.study, profile=options.profile, results=options.results)
