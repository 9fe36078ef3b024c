import json
import shutil

import pytest
import torch

import structnlp as sn
from structnlp.errors import InputError
from structnlp.tasks import storage


@pytest.fixture
def folder(chunker_folder, tmp_path):
    return shutil.copytree(chunker_folder, tmp_path / "model")


def test_a_model_is_json_and_safetensors(folder):
    assert {path.suffix for path in folder.iterdir()} == {".json", ".safetensors", ".csv"}


def test_loading_leaves_the_random_generator_alone(folder):
    before = torch.get_rng_state()
    sn.load(folder)
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "has format version 2"),
        ({"experiment": "my.Module"}, "the experiment is 'my.Module'"),
        ({"weights": "../other.safetensors"}, "is not the name of a model's file"),
        ({"settings": {}}, "does not describe the model"),
    ],
)
def test_a_wrong_description_is_refused(folder, change, message):
    path = folder / "model.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match=message):
        sn.load(folder)


@pytest.mark.parametrize("pattern", ["model.json", "*.safetensors", "vocabulary-words-*"])
def test_a_truncated_file_is_named(command, folder, sample, pattern):
    (path,) = folder.glob(pattern)
    path.write_bytes(path.read_bytes()[:-20])
    assert path.name in command("predict", folder, sample.test).refusal()


def test_a_missing_model_or_device_is_named(command, folder, sample):
    assert "nowhere: no such folder" in command("predict", "nowhere", sample.test).refusal()
    assert "holds no finished model" in command("predict", ".", sample.test).refusal()
    assert "device 'abacus'" in command("predict", folder, sample.test, "--device", "abacus").refusal()


def test_an_interrupted_save_leaves_the_old_model_whole(folder):
    model, blueprint = storage.load_with_blueprint(folder)
    with pytest.raises(TypeError):  # raised while model.json, the last file, is being written
        storage.save(folder, blueprint, blueprint.build(), {"note": object()})
    torch.testing.assert_close(sn.load(folder).state_dict(), model.state_dict())
