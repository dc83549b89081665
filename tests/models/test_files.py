import copy
import subprocess
import sys

import pytest
import torch
from safetensors.torch import save_file

from echostudy.errors import StudyError
from echostudy.models import files
from echostudy.models.files import load_weights, read_card, save_model

CARD = {"task": "troponin", "unit": "µg/L", "scale": {"mean": -3.25, "sd": 1.5}, "tasks": ["b", "a"]}


def build_network(seed=0, outputs=3):
    torch.manual_seed(seed)
    return torch.nn.Sequential(torch.nn.Conv3d(2, outputs, 3), torch.nn.BatchNorm3d(outputs))


def assert_equal(state, expected):
    torch.testing.assert_close(dict(state), dict(expected), rtol=0, atol=0)


@pytest.fixture
def model_path(tmp_path):
    save_model(tmp_path / "model.safetensors", build_network(), CARD)
    return tmp_path / "model.safetensors"


def test_weights_and_card_round_trip(model_path):
    load_weights(loaded := build_network(seed=1), model_path)
    assert_equal(loaded.state_dict(), build_network().state_dict())
    assert read_card(str(model_path)) == CARD


def test_file_is_independent_of_key_order_and_memory_format(model_path, tmp_path):
    second_path = tmp_path / "second_path.safetensors"
    save_model(
        second_path, build_network().to(memory_format=torch.channels_last_3d), dict(reversed(CARD.items()))
    )
    assert second_path.read_bytes() == model_path.read_bytes()


@pytest.mark.slow
def test_read_card_does_not_import_torch(model_path):
    code = (
        "import sys, echostudy.models.files as f; f.read_card(sys.argv[1]); sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code, model_path]).returncode == 0


def test_invalid_model_files_are_reported(model_path, tmp_path, monkeypatch):
    (tmp_path / "truncated").write_bytes(model_path.read_bytes()[:-10])
    save_file({"weight": torch.ones(1)}, tmp_path / "foreign")
    for name, message in [
        ("truncated", "corrupt"),
        ("foreign", "not an echostudy model"),
        ("absent", "no model file"),
    ]:
        with pytest.raises(StudyError, match=message):
            load_weights(build_network(), tmp_path / name)
    monkeypatch.setattr(files, "FORMAT_VERSION", 1)
    with pytest.raises(StudyError, match="has model format 2"):
        read_card(model_path)


def test_mismatched_weights_leave_the_network_unchanged(model_path):
    other = build_network(seed=1).append(torch.nn.Linear(1, 1))
    before = copy.deepcopy(other.state_dict())
    with pytest.raises(StudyError, match=r"2 missing \(first: 2.weight\)"):
        load_weights(other, model_path)
    assert_equal(other.state_dict(), before)
