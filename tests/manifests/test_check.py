import shutil

import pytest

from echostudy import StudyError, notebook
from echostudy.cli import main
from echostudy.config import get_packaged_project, load_study
from echostudy.manifests import check_study

VIDEOS = "patient_id,path,site,acquired_at\n007,videos.csv,s,2020-01-10\n"
LABS = "patient_id,test,value,unit,collected_at\n"


def test_all_errors_are_reported_without_identifiers_or_writes(make_study, tmp_path):
    study = make_study(
        "patient_id,path,acquired_at,split,age\nSECRET,SECRET.avi,2020-01-10,train,SECRET\nSECRET,b,SECRET,test,\n",
        LABS + "SECRET,hb,9,SECRET,2020-01-10\nSECRET,K,4,mmol/L,SECRET\n",
    )
    errors = check_study(study)
    expected = [
        '"site": not in',
        "two splits",
        '"acquired_at"',
        '"age"',
        "no such file",
        '"collected_at"',
        "not a unit",
    ]
    assert all(any(fragment in error for error in errors) for fragment in expected)
    assert "SECRET" not in "".join(errors) and len(list(tmp_path.iterdir())) == 3


def test_both_missing_tables_are_reported(make_study, tmp_path):
    study = make_study("")
    (tmp_path / "videos.csv").unlink()
    assert [error.split(":")[0] for error in check_study(study)] == ["videos.csv", "labs.csv"]


def test_lab_errors_are_reported_despite_invalid_videos_table(make_study):
    videos_error, labs_error = check_study(make_study("", LABS + "7,hb,9,furlong,2020-01-10"))
    assert videos_error.startswith("videos.csv") and "not a unit of hemoglobin" in labs_error


@pytest.mark.parametrize(
    ("row", "settings", "message"),
    [
        ("8,hb", "", "must be the same in both tables"),
        ("7,hb", "", "similar_ids: equal"),
        ("007,X1", "", "no row has one of its codes"),
        ("007,hb", "tasks: [hemoglobin, bnp]", "no bnp result for any echo"),
    ],
)
def test_task_without_paired_results_is_reported(make_study, row, settings, message):
    (error,) = check_study(make_study(VIDEOS, f"{LABS}{row},9,g/dL,2020-01-10", settings))
    assert message in error


def test_implicit_tasks_do_not_all_require_results(make_study):
    assert check_study(make_study(VIDEOS, LABS + "007,hb,9,g/dL,2020-01-10")) == []


def test_catalogue_column_task_requires_no_lab_export(make_study, tmp_path):
    (tmp_path / "data_manifests").mkdir()
    catalogue = (get_packaged_project() / "data_manifests/tasks.yml").read_text()
    (tmp_path / "data_manifests/tasks.yml").write_text(
        catalogue + "  ef: {column: ef, abnormal: low, threshold: 5}"
    )
    assert check_study(make_study("patient_id,path,site,ef\na,videos.csv,s,3")) == []
    assert check_study(make_study(VIDEOS, LABS + "007,hb,9,g/dL,2020-01-10")) == []


def test_template_and_its_commented_settings_are_valid(tmp_path):
    shutil.copytree(get_packaged_project() / "data_manifests/template", tmp_path, dirs_exist_ok=True)
    (error,) = check_study(load_study(tmp_path))
    assert "no such file" in error
    lines = (tmp_path / "study.yml").read_text().splitlines()
    settings = [line[1:] if line[:3] == "#  " and line[3] != " " else line for line in lines[4:]]
    (tmp_path / "study.yml").write_text("\n".join(settings))
    assert load_study(tmp_path).labs.tests["TNT"].assay == "troponin T"


@pytest.mark.parametrize(
    ("rows", "setting"),
    [
        (["TnT,1,ng/mL"], "threshold: {troponin"),
        (["TnT,1,ng/mL", "TnI,1,ng/mL"], "assay: {troponin"),
        (["TnT,1,furlong"], "tasks.troponin.units"),
        ([], "tests: {CODE: troponin}"),
    ],
)
def test_notebook_raises_the_check_error_for_any_task(make_study, tmp_path, rows, setting):
    labs = LABS + "".join(f"007,{row},2020-01-10\n" for row in ["hb,9,g/dL", *rows])
    (error,) = check_study(make_study(VIDEOS, labs, "tasks: [hemoglobin, troponin]"))
    study = notebook.start(study=tmp_path / "study.yml", profile="", results=tmp_path / "results")
    with pytest.raises(StudyError) as raised:
        study.cohort("hemoglobin")
    assert str(raised.value) == error and setting in error


@pytest.mark.slow
def test_check_reports_frequent_unmatched_codes_and_missing_ranges(make_study, tmp_path, capsys):
    codes = {"HGB POC": 5, "Urine hemoglobin": 9, "Glucose": 9, "hemoglobin of SECRET": 1}
    labs = "".join(f"007,{code},9,g/dL,2020-01-10,\n" * count for code, count in codes.items())
    labs += "007,hb,9,g/dL,2020-01-10,12\n008,hb,9,g/dL,2020-01-10,\n"
    make_study(
        VIDEOS + "008,labs.csv,s,2020-01-10", LABS.replace("\n", ",ref_low\n") + labs, "tasks: [hemoglobin]"
    )
    main(["check", str(tmp_path), "--results", str(tmp_path / "results")])
    output = capsys.readouterr().out
    assert 'similar to hemoglobin: "HGB POC" (5 rows).' in output and "SECRET" not in output
    assert "1 videos whose hemoglobin result has no usable reference range" in output


def test_check_command_names_a_similar_code_once(make_study, tmp_path, capsys):
    make_study(VIDEOS, LABS + "007,HGB POC,9,g/dL,2020-01-10\n" * 5, "tasks: [hemoglobin]")
    assert main(["check", str(tmp_path), "--results", str(tmp_path / "results")]) == 1
    assert capsys.readouterr().out.count('"HGB POC" (5 rows)') == 1
