"""Validate a study's videos table and lab export, collecting all errors in one pass."""

from contextlib import suppress
from pathlib import Path

import pandas as pd

from echostudy.config import StudyConfig
from echostudy.config.source import is_readable
from echostudy.errors import StudyError
from echostudy.manifests.lab_labels import load_lab_labels
from echostudy.manifests.lab_row_counts import describe_similar_codes
from echostudy.manifests.lab_rows import NO_ECHO
from echostudy.manifests.labs import PairedLabs, pair_labs
from echostudy.manifests.limits import NO_LIMIT, format_site_threshold
from echostudy.manifests.splits import read_frozen_splits, validate_frozen_folds
from echostudy.manifests.videos import parse_videos
from echostudy.tables.table import Table

_PAIRED_COLUMNS = {"patient_id": "str", "site": "str", "acquired_at": "M8[s]"}


def check_study(config: StudyConfig) -> list[str]:
    """Return all validation errors, each with its location and remedy. Write nothing and decode no video."""
    if not config.tasks or is_rv_only(config):
        return []
    errors: list[str] = []
    has_videos = False
    try:
        videos, table = parse_videos(config)
        has_videos = True
        _report_missing_files(table, videos)
        errors += table.list_errors()
        read_frozen_splits(config)
        validate_frozen_folds(config)
    except StudyError as error:
        errors += str(error).splitlines()
    try:
        if has_videos:
            errors += _find_label_errors(config)
        elif config.uses_labs:
            no_videos = pd.DataFrame(columns=list(_PAIRED_COLUMNS)).astype(_PAIRED_COLUMNS)
            errors += _list_messages(pair_labs(config, no_videos))
    except StudyError as error:
        errors += str(error).splitlines()
    return errors


def require_valid_labels(config: StudyConfig) -> None:
    """Raise one StudyError with all that `check_study` finds in the lab export, assays and thresholds."""
    if errors := _find_label_errors(config):
        raise StudyError("\n".join(errors))


def list_label_notes(config: StudyConfig, errors: list[str]) -> list[str]:
    """Return warnings about lost (but not wrong) labels: missing limits, and similar codes not named in `errors`."""
    notes = []
    if config.uses_labs and not is_rv_only(config):
        with suppress(StudyError):  # `check_study` lists it.
            labels, name = load_lab_labels(config), Path(config.labs.path).name
            for task_name, codes in labels.paired.similar_codes.items():
                description = describe_similar_codes(task_name, codes)
                if not any(description in error for error in errors):
                    notes.append(
                        f"{name}: {description}. To use one, list it with the task's other codes, "
                        f"as in `labs: {{tests: {{CODE: {task_name}}}}}`."
                    )
            for task in map(config.get_task, labels.paired.results):
                results = labels.get_results(task)
                lacks_limit = results.value.notna() & (results.no_limit_reason == NO_LIMIT)
                for site, count in labels.videos.site[lacks_limit].value_counts().items():
                    notes.append(
                        f'Site "{site}" has {count:,} videos whose {task.name} result has no usable reference '
                        f"range, so they are not scored. To score them, set {format_site_threshold(task, site)}."
                    )
    return notes


def is_rv_only(config: StudyConfig) -> bool:
    """Return whether the study has an `rv` section, and neither biomarker settings nor a videos table."""
    has_biomarker_settings = config.lists_tasks or {"videos", "labs"} & config.model_fields_set
    return (
        config.rv is not None
        and not has_biomarker_settings
        and not (config.directory / config.videos.path).exists()
    )


def _report_missing_files(table: Table, videos: pd.DataFrame) -> None:
    for column in ("path", "mask_path"):
        paths = videos.loc[videos.excluded == "", column].dropna()
        is_missing = pd.Series(
            [path != "" and not is_readable(path) for path in paths.tolist()], paths.index, bool
        )
        table.add_errors(
            is_missing,
            column,
            "no such file, or no permission to read it. "
            "A relative path starts at the study directory, or at `videos.root`.",
        )


def _list_messages(paired: PairedLabs) -> list[str]:
    return [message for messages in paired.errors.values() for message in messages]


def _find_label_errors(config: StudyConfig) -> list[str]:
    if not config.uses_labs:
        return []
    labels = load_lab_labels(config)
    paired = labels.paired
    errors = _list_messages(paired)
    for name in paired.results:
        try:
            labels.get_results(config.get_task(name))
        except StudyError as error:
            errors += str(error).splitlines()
    if labels.videos.acquired_at.isna().all() or "" in paired.errors:
        return errors
    tasks_without_results = [
        name for name, task in config.tasks.items() if not task.column and name not in paired.results
    ]
    if not config.lists_tasks:  # All tasks are selected, and only those with mapped codes need results.
        tasks_with_rows = set(paired.row_counts.task[paired.row_counts.rows > 0])
        mapped_tasks = {test.task for test in config.labs.tests.values()}
        expected = mapped_tasks if paired.results else mapped_tasks | tasks_with_rows
        tasks_without_results = [name for name in tasks_without_results if name in expected] or (
            [] if paired.results else tasks_without_results[:1]
        )
    return errors + [
        _describe_no_results(config, paired, name)
        for name in tasks_without_results
        if name not in paired.errors
    ]


def _describe_no_results(config: StudyConfig, paired: PairedLabs, task_name: str) -> str:
    rows = paired.row_counts[paired.row_counts.task == task_name]
    prefix = f"{Path(config.labs.path).name} has no {task_name} result for any echo"
    if not rows.rows.sum():
        codes = paired.similar_codes.get(task_name)
        hint = f" ({describe_similar_codes(task_name, codes)})" if codes else ""
        setting = f"`labs: {{tests: {{CODE: {task_name}}}}}`"
        return f"{prefix}: no row has one of its codes{hint}. Give the export's own as {setting}."
    reasons = "; ".join(rows.why_dropped)
    remedies = {
        NO_ECHO: " Patient IDs must be the same in both tables.",
        "implausible": f" Check the unit, or widen `tasks.{task_name}.plausible`.",
        "no unit": " Give a unit in `labs.tests`.",
    }
    return f"{prefix}. Rows dropped: {reasons}.{''.join(text for key, text in remedies.items() if key in reasons)}"
