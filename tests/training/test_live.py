"""Training beside a live teacher. The bundled embedder takes its place, unless a test asks for the real one."""

import numpy as np
import pytest
import torch

import sdk
from training import crops, live_task, turns
from training.batches import Dice
from training.bundles import read_bundles
from training.camera import Camera
from training.checkpoint import Checkpoint
from training.cli import main
from training.edgeface import TorchEdgeFace
from training.recipe import Recipe
from training.task import Source
from training.teachers import EdgeFace
from training.trainer import CHECKPOINT, Trainer

CPU = torch.device("cpu")
RECIPE = Recipe("edge", 4, loss="live", batch=16, hint_weight=0, stranger_weight=0.5)


@pytest.fixture(scope="module")
def bundle(prepared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle")
    assert main(["bundle", str(prepared), "--out", str(folder)]) == 0
    return folder


@pytest.fixture(scope="module")
def camera():
    return Camera(CPU, 0)


def as_crops(colour):
    return colour.permute(0, 2, 3, 1).round().byte().numpy()


@pytest.fixture
def trainer(bundle, teach, camera, monkeypatch, tmp_path):
    monkeypatch.setattr(live_task, "EdgeFace", lambda _: teach)
    monkeypatch.setattr(live_task, "TorchEdgeFace", lambda *_: lambda colour: torch.tensor(teach(as_crops(colour))[0]))
    monkeypatch.setattr(live_task, "Camera", lambda *_: camera)
    return lambda name: Trainer(RECIPE, [Source(bundle)], tmp_path / name, "cpu", teacher=tmp_path / "teacher")


def test_a_bundle_holds_the_same_faces_looking_right(prepared, bundle, teach):
    faces, counts = read_bundles([bundle, bundle])
    stored = crops.read_crops([prepared])[0]["embeddings"]
    assert counts == [len(stored)] * 2 and faces.yaws.min() > -0.5
    assert (teach(faces.pixels[len(stored) :])[0] * stored).sum(axis=1).min() > 0.9
    assert main(["bundle", str(prepared), "--out", str(bundle)]) == 2
    with pytest.raises(sdk.ArgumentError, match="deepvisage-train bundle"):
        read_bundles([prepared])


def test_teacher_and_student_see_one_person_who_is_often_new(trainer, teach):
    live = trainer("run")
    batch = [torch.from_numpy(part) for part in live.samples.batch(0, range(200))]
    colour, grey, worn = live.task.pictures(batch, "mask", Dice(CPU, 0))
    seen = np.pad(grey.numpy(), ((0, 0), (0, 0), (8, 8), (0, 2)), "edge")
    real, taught, shown = (teach(pixels)[0] for pixels in (live.samples.faces.pixels[batch[0]], as_crops(colour), seen))
    likeness = (taught * shown).sum(axis=1)
    assert np.median(likeness) > 0.85 and np.percentile(likeness, 5) > 0.3
    assert 0.2 < np.mean((taught * real).sum(axis=1) < 0.8) < 0.75
    assert worn.sum() == 18 and np.median(likeness[worn]) < np.median(likeness) - 0.1
    yaws = [abs(turns.yaw_of(faces[0].landmarks)) for crop in seen[batch[1]] if (faces := sdk.detect(crop))]
    assert len(yaws) > 12 and np.median(yaws) > 30


def test_the_camera_keeps_a_flat_picture_flat(camera):
    pictures, _ = camera(torch.full((200, 1, 112, 112), 128.0), None, Dice(CPU, 0))
    assert pictures.shape == (200, 112, 96, 1)
    # Only harsh light and patches may show, so no blur or shrinking darkens an edge.
    assert 4 < (pictures.float().std((1, 2, 3)) > 4).sum() <= 20


def test_resuming_is_exact(trainer, tmp_path):
    trainer("whole").run()
    trainer("parts").run(until=2)
    trainer("parts").run()
    whole, parts = (Checkpoint.load(tmp_path / name / CHECKPOINT).tensors for name in ("whole", "parts"))
    torch.testing.assert_close(parts, whole, rtol=0, atol=0)


def test_only_a_live_recipe_takes_a_teacher(bundle, tmp_path):
    for recipe, teacher in ((RECIPE, None), (Recipe("edge", 1), tmp_path)):
        with pytest.raises(sdk.ArgumentError, match="--edgeface"):
            Trainer(recipe, [Source(bundle)], tmp_path, "cpu", teacher=teacher)


def test_the_teacher_in_pytorch_agrees_with_its_onnx_file(teachers, bundle):
    path, pixels = teachers / "edgeface_xs.onnx", read_bundles([bundle])[0].pixels[:8].copy()
    pixels[..., 0] //= 2  # The order of the colours matters.
    ours = TorchEdgeFace(path, CPU)(torch.from_numpy(pixels).permute(0, 3, 1, 2).float())
    assert torch.cosine_similarity(ours, torch.from_numpy(EdgeFace(path)(pixels)[0])).min() > 0.9999


def test_another_model_is_refused_as_the_teacher(foreign):
    with pytest.raises(sdk.ModelError, match="not EdgeFace-XS"):
        TorchEdgeFace(foreign["embedder"], CPU)
