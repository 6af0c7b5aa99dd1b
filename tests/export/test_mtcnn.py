import os
from importlib.metadata import PackageNotFoundError, distribution

import numpy as np
import pytest
import torch

import sdk
from export.cli import main
from export.old_weights import read_old_weights


def test_mtcnn_stands_in_for_our_detector(photos, two_people, tmp_path):
    try:
        weights = distribution("facenet-pytorch").locate_file("facenet_pytorch/data")
    except PackageNotFoundError:
        pytest.skip("needs MTCNN's weights: pip install --no-deps facenet-pytorch")
    assert main(["mtcnn", "--weights", str(weights), "--out", str(tmp_path / "pack")]) == 0
    recognizer = sdk.Recognizer(tmp_path / "pack")
    assert recognizer.verify(photos["obama_1"], photos["obama_2"])
    assert not recognizer.verify(photos["obama_1"], photos["biden"])
    assert len(recognizer.detect(two_people)) == 2 and recognizer.detect(np.zeros((200, 300), np.uint8)) == []
    assert recognizer.embed(photos["biden"]) @ sdk.embed(photos["biden"]) > 0.85


@pytest.mark.parametrize("zipped", [True, False])
def test_weights_cannot_run_code(tmp_path, capsys, zipped):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    torch.save(Trap(), tmp_path / "pnet.pt", _use_new_zipfile_serialization=zipped)
    assert main(["mtcnn", "--weights", str(tmp_path), "--out", str(tmp_path / "pack")]) == 2
    assert "plain weights" in capsys.readouterr().err and os.listdir(tmp_path) == ["pnet.pt"]


def test_old_weights_are_read_whole(tmp_path):
    numbers = torch.arange(24.0).view(4, 6)
    weights = {"whole": numbers, "view": numbers[1:].T, "other": -numbers[0]}
    torch.save(weights, tmp_path / "old.pt", _use_new_zipfile_serialization=False)
    torch.testing.assert_close(read_old_weights(tmp_path / "old.pt"), weights, rtol=0, atol=0)
