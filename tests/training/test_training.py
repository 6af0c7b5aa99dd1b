import json
import os
import shutil
import sys
import threading
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from torch import nn

import sdk
from sdk.spectrum import SHAKE_WEIGHTS
from training import blends, crops, turns
from training.checkpoint import Checkpoint
from training.cli import main
from training.detector_task import DetectorSamples
from training.embedder_task import EmbedderSamples, EmbedderTask
from training.muon import orthogonalise
from training.recipe import BUNDLED, Recipe
from training.resnet27 import ResNet27
from training.task import Source
from training.trainer import CHECKPOINT, Trainer


def train(folder, prepared, network, steps, *options, batch=16):
    recipe = folder.with_suffix(".toml")
    recipe.write_text(f'network = "{network}"\nsteps = {steps}\nbatch = {batch}\nwarmup_steps = 3\n')
    return main(["run", *map(str, [recipe, "--data", prepared, "--out", folder, "--device", "cpu", *options])])


def losses(folder):
    return [json.loads(line) for line in (folder / "log.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("preset", ["paper", "edge"])
def test_presets_have_27_convolutions(preset):
    network = ResNet27(preset)
    kernels = [module.kernel_size for module in network.modules() if isinstance(module, nn.Conv2d)]
    assert kernels == [(3, 3)] * 27
    features = network(torch.randint(256, (4, 112, 96, 1), dtype=torch.uint8))
    assert features.shape == (4, {"paper": 512, "edge": 192}[preset])
    assert features.mean(0).abs().max() < 1e-3


def test_the_paper_preset_is_the_papers():
    modules = list(ResNet27("paper").modules())
    assert [sum(isinstance(m, kind) for m in modules) for kind in (nn.PReLU, nn.MaxPool2d, nn.Linear)] == [27, 4, 1]


def test_the_paper_preset_takes_a_step(prepared, tmp_path):
    assert train(tmp_path / "run", prepared, "paper", 1, batch=4) == 0
    assert Checkpoint.load(tmp_path / "run" / CHECKPOINT).network().preset.features == 512


@pytest.mark.parametrize(("network", "loss"), [("edge", "cosine"), ("detector", "landmarks")])
def test_the_loss_falls(prepared, tmp_path, network, loss):
    assert train(tmp_path / "run", prepared, network, 60) == 0
    first, *_, last = losses(tmp_path / "run")
    assert last[loss] < 0.85 * first[loss]


@pytest.mark.parametrize("network", ["edge", "detector"])
def test_resuming_is_exact(prepared, tmp_path, network):
    train(tmp_path / "whole", prepared, network, 6)
    train(tmp_path / "parts", prepared, network, 6, "--until", 3)
    assert Checkpoint.load(tmp_path / "parts" / CHECKPOINT).step == 3
    train(tmp_path / "parts", prepared, network, 6)
    whole, parts = (Checkpoint.load(tmp_path / name / CHECKPOINT).tensors for name in ("whole", "parts"))
    torch.testing.assert_close(parts, whole, rtol=0, atol=0)


def test_bf16_and_the_prefetching_loader_follow_the_float_run(prepared, tmp_path):
    """The two things that a CUDA run does differently, on the CPU."""
    trainers = [Trainer(Recipe("edge", 1, 8, cpu_shards=1), [Source(prepared)], tmp_path / n, "cpu") for n in "ab"]
    trainers[0].bf16, trainers[1].bf16, trainers[1].loader_processes = False, True, 1
    for trainer in trainers:
        trainer.run()
    assert losses(tmp_path / "b") == [pytest.approx(losses(tmp_path / "a")[0], rel=0.02)]


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_loader_processes_share_the_crops(prepared, tmp_path):
    trainer = Trainer(Recipe("edge", 1, 8, cpu_shards=1), [Source(prepared)], tmp_path, "cpu")
    trainer.loader_processes, trainer.samples.cannot_be_copied = 1, threading.Lock()
    trainer.run()
    assert Checkpoint.load(tmp_path / CHECKPOINT).step == 1


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize(("network", "loss"), [("edge", "cosine"), ("detector", "landmarks")])
def test_cuda_trains_and_resumes(prepared, tmp_path, network, loss):
    for options in (["--until", 20], []):
        assert train(tmp_path / "run", prepared, network, 60, "--device", "cuda", *options) == 0
    first, *_, last = losses(tmp_path / "run")
    assert last[loss] < 0.85 * first[loss]


def test_going_on_from_a_checkpoint_keeps_its_embedding_space(prepared, tmp_path):
    train(tmp_path / "first", prepared, "edge", 1)
    start = Checkpoint.load(tmp_path / "first" / CHECKPOINT)
    start.tensors["task.projection"].neg_()
    start.save(tmp_path / "start.safetensors")
    train(tmp_path / "next", prepared, "edge", 1, "--start", tmp_path / "start.safetensors")
    after = Checkpoint.load(tmp_path / "next" / CHECKPOINT).tensors
    assert all(after[name].equal(start.tensors[name]) for name in ("task.centre", "task.projection"))


def test_a_failed_save_leaves_the_last_checkpoint(prepared, tmp_path, monkeypatch):
    train(tmp_path / "run", prepared, "detector", 4, "--until", 2)

    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    assert train(tmp_path / "run", prepared, "detector", 4) == 2
    assert Checkpoint.load(tmp_path / "run" / CHECKPOINT).step == 2


def test_blends_are_new_people_to_train_on(prepared, teach, tmp_path):
    blends.write_blends([prepared], tmp_path / "blends", teach, 50)
    real, blended = crops.read_crops([prepared, tmp_path / "blends"])
    assert np.median((blended["embeddings"] @ real["embeddings"].T).max(axis=1)) < 0.9
    assert np.mean([len(sdk.detect(crop)) == 1 for crop in blended["crops"]]) > 0.9
    assert train(tmp_path / "alone", tmp_path / "blends", "edge", 1) == 2
    assert train(tmp_path / "mixed", prepared, "edge", 1, "--data", prepared, tmp_path / "blends") == 0


def test_turns_are_profiles_of_the_same_people(prepared, teach, tmp_path):
    assert main(["turn", str(prepared), "--count", "40", "--out", str(tmp_path / "turns")]) == 0
    real, turned = crops.read_crops([prepared, tmp_path / "turns"])
    yaws = [turns.yaw_of(faces[0].landmarks) for crop in turned["crops"] if (faces := sdk.detect(crop))]
    assert len(yaws) > 30 and np.median(yaws) > 30
    seen = teach(turned["crops"][..., None].repeat(3, axis=3))[0]
    assert np.median((seen * turned["embeddings"]).sum(axis=1)) > 0.35 > np.median(seen @ real["embeddings"].T)
    assert main(["turn", str(prepared), "--count", "1", "--out", str(tmp_path / "turns")]) == 2


def test_pooling_draws_a_persons_targets_together_but_not_a_misfiled_one(prepared, tmp_path):
    folder = Path(shutil.copytree(prepared, tmp_path / "pooled"))
    before = np.load(folder / "embeddings.npy")
    before[0] *= -1
    np.save(folder / "embeddings.npy", before)
    crops.pool_by_person(folder)
    after = np.load(folder / "embeddings.npy")
    assert after[0] == pytest.approx(before[0] / np.linalg.norm(before[0]), abs=1e-3)
    assert 1 - after[1] @ after[2] < 0.3 * (1 - before[1] @ before[2]) and after[1] @ after[-1] < 0.4


def test_the_shake_check_learns(prepared, tmp_path, capsys):
    assert main(["shake", str(prepared), "--count", "2000", "--out", str(tmp_path / "shake.npz"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["found"] > 0.9
    with np.load(tmp_path / "shake.npz") as made, np.load(SHAKE_WEIGHTS) as bundled:
        assert [array.shape for array in made.values()] == [array.shape for array in bundled.values()]


def test_frozen_stages_keep_their_weights_and_resume(prepared, tmp_path):
    train(tmp_path / "first", prepared, "edge", 1)
    recipe, start = Recipe("edge", 2, batch=8, frozen_stages=2, hint_weight=0), tmp_path / "first" / CHECKPOINT
    with pytest.raises(sdk.ArgumentError, match="--start"):
        Trainer(recipe, [Source(prepared)], tmp_path, "cpu")
    Trainer(recipe, [Source(prepared)], tmp_path, "cpu", start).run(until=1)
    Trainer(recipe, [Source(prepared)], tmp_path, "cpu").run()
    before, after = (Checkpoint.load(path).network().stages for path in (start, tmp_path / CHECKPOINT))
    same = [a[0].conv.weight.equal(b[0].conv.weight) for a, b in zip(before, after, strict=True)]
    assert same == [True, True, False, False]


def test_labels_follow_the_augmentation(prepared):
    images, faces = DetectorSamples([Source(prepared)], seed=0).batch(3, range(40))
    errors = []
    for image, rows in zip(images, faces, strict=True):
        if (rows[:, 0] > 0).sum() == 1 and (found := sdk.detect(image)):
            errors.append(np.abs(found[0].landmarks.ravel() - rows[0, 5:]).mean() / rows[0, 3])
    assert len(errors) > 10 and np.percentile(errors, 85) < 0.05


def test_an_epoch_follows_the_weights(prepared):
    samples = DetectorSamples([Source(prepared, 2), Source(prepared, 0.5)], seed=1)
    count = len(samples.sets[0].paths)
    items = [samples.item(position) for position in range(2 * count + round(count / 2))]
    assert sorted(index for source, index in items if source == 0) == sorted([*range(count)] * 2)


def test_orthogonalise_evens_out_singular_values():
    torch.manual_seed(0)
    values = torch.linalg.svdvals(orthogonalise(torch.randn(2, 32, 288) * torch.logspace(0, -1.5, 32)[:, None]))
    assert values.min() > 0.6 and values.max() < 1.25


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('network = "edge"\nsteps = 10\nstpes = 1', "stpes"),
        ('network = "edge"\nsteps = "ten"', "steps"),
        ('network = "vgg"\nsteps = 10', "network"),
        ('network = "edge"\nsteps = 10\nbatch = 7', "batch"),
        ('network = "edge"\nsteps = 10\nloss = "live"', "hint_weight"),
        ('network = "edge"\nsteps = 10\nblend_share = 75', "blend_share"),
        ("network = edge", "line 1"),
    ],
)
def test_a_bad_recipe_names_its_fault(tmp_path, text, cause):
    (tmp_path / "recipe.toml").write_text(text)
    with pytest.raises(sdk.ArgumentError, match=cause):
        Recipe.load(str(tmp_path / "recipe.toml"))


def test_bundled_recipes_load():
    assert {Recipe.load(path.stem).network for path in BUNDLED.iterdir()} == {"edge", "paper", "detector"}


def test_prepare_with_the_real_teachers(teachers, photos, tmp_path):
    images = Path(shutil.copytree(photos["biden"].parent, tmp_path / "images"))
    (images / "broken.jpg").write_bytes(b"")
    cv2.imwrite(str(images / "blank.png"), np.zeros((99, 99), np.uint8))
    (tmp_path / "exclude.txt").write_text("obama_3\n")
    models = ["--yunet", f"{teachers}/yunet_n_dynamic.onnx", "--edgeface", f"{teachers}/edgeface_xs.onnx"]
    options = ["--out", str(tmp_path / "out"), "--exclude", str(tmp_path / "exclude.txt")]
    assert main(["prepare", str(images), *options, *models]) == 0
    biden, obama_1, obama_2 = crops.read_crops([tmp_path / "out"])[0]["embeddings"]
    assert obama_1 @ obama_2 > 0.5 > obama_1 @ biden


@pytest.fixture
def task(prepared):
    return EmbedderTask(
        Recipe("edge", steps=1, hint_weight=0), EmbedderSamples([Source(prepared)], 0, hinted=False).spread
    )


def test_strangers_who_wear_the_same_are_pushed_apart_harder(prepared, task):
    *_, worn = EmbedderSamples([Source(prepared)], 0, hinted=False).batch(0, range(48))
    assert 2 <= worn.sum() < 12
    faces, task.strangers = torch.eye(192)[:2], torch.eye(192)[2:]
    bare, alone, together = (
        task.stranger_losses(faces, faces, torch.tensor(worn))[0].item()
        for worn in ([False, False], [True, False], [True, True])
    )
    assert together > 1.5 * alone and alone == pytest.approx(2 * bare)


def test_a_face_with_many_look_alikes_is_pushed_harder(task):
    axes = torch.eye(192)
    crowded, lonely = axes[:2]
    task.strangers = torch.nn.functional.normalize(0.35 * crowded + axes[2:100])
    same_features = axes[[191]]  # So that only the targets differ.
    hard, usual = (task.stranger_losses(same_features, t[None], torch.tensor([False])) for t in (crowded, lonely))
    assert (hard / usual).item() == pytest.approx(3)
