import json

import numpy as np
import onnx
import pytest
import torch

import sdk
from export import quantise
from export.cli import main
from sdk import calibration
from sdk.evaluation.scoring import Roc
from sdk.pack import Pack
from sdk.templates import unit
from training.checkpoint import Checkpoint


def export(root, orl, out, *options):
    detector, embedder = (root / "checkpoints" / f"{name}.safetensors" for name in ("detector", "edge"))
    words = ["pack", "--detector", detector, "--embedder", embedder, "--validation", orl, "--out", out, *options]
    return main([str(word) for word in words])


@pytest.fixture(scope="module")
def pack(root, orl, tmp_path_factory):
    out = tmp_path_factory.mktemp("export") / "mine"
    assert export(root, orl, out, "--keep-float") == 0
    return Pack(out)


def test_the_committed_checkpoints_are_the_bundled_weights(pack, photos):
    recognizer = sdk.Recognizer(pack.folder)
    assert recognizer.manifest.space == sdk.Recognizer().manifest.space
    assert all(recognizer.embed(path) @ sdk.embed(path) > 0.98 for path in photos.values())
    assert recognizer.verify(photos["obama_1"], photos["obama_2"], fmr=1e-2)
    assert not recognizer.verify(photos["obama_1"], photos["biden"], fmr=1e-2)


@pytest.mark.parametrize(
    ("part", "name", "shapes"),
    [("detector", "detector", [(1, 32, 32), (3, 64, 224)]), ("embedder", "edge", [(1, 112, 96), (5, 112, 96)])],
)
def test_float_graphs_agree_with_pytorch(pack, root, portrait, part, name, shapes):
    files = getattr(pack.manifest, part).files
    graph, network = (
        pack.load({"fp32": files["fp32"]}),
        Checkpoint.load(root / f"checkpoints/{name}.safetensors").network(),
    )
    for count, height, width in shapes:
        batch = np.stack([portrait[30 * k :, 170:][:height, :width, :1] for k in range(count)])
        assert graph(batch) == pytest.approx(network(torch.from_numpy(batch)).detach().numpy(), abs=1e-3)
    path = pack.folder / files["fp32"]["path"]
    assert not {"BatchNormalization", "Shape"} & {node.op_type for node in onnx.load(path).graph.node}
    assert b".py" not in onnx.load(path).graph.node[5].SerializeToString()


def test_weights_cannot_saturate_without_vnni(pack):
    for folder in (pack.folder, Pack("deepvisage-edge").folder):
        for path in folder.glob("*.int8.onnx"):
            weights = [t for t in onnx.load(path).graph.initializer if t.data_type == onnx.TensorProto.INT8]
            assert max(np.abs(onnx.numpy_helper.to_array(t).astype(int)).max() for t in weights) * 255 * 2 < 2**15


def test_int8_that_lost_accuracy_is_refused(root, orl, tmp_path, monkeypatch, capsys):
    to_int8 = quantise.to_int8
    monkeypatch.setattr(quantise, "to_int8", lambda graph, images: to_int8(graph, [np.zeros_like(images[0])]))
    assert export(root, orl, tmp_path / "pack", "--json") == 2
    assert "lost accuracy" in json.loads(capsys.readouterr().out)["message"]
    assert not list(tmp_path.iterdir())


def test_an_existing_folder_is_left_alone(root, orl, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    assert export(root, orl, tmp_path) == 2
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.parametrize("seed", range(3))
def test_thresholds_hold_on_new_people_beyond_what_was_measured(seed):
    rng = np.random.default_rng(seed)

    def population(count):
        people = np.repeat(np.arange(count), 4)
        return unit(rng.normal(size=(count, 128))[people] + 0.7 * rng.normal(size=(len(people), 128))), people

    thresholds = calibration.calibrate(*population(60))
    embeddings, people = population(1000)
    means = unit(embeddings.reshape(1000, 4, -1).sum(axis=1))
    for sides, roc in (((1, 1), Roc.within(embeddings, people)), ((4, 4), Roc.within(means, np.arange(1000)))):
        assert all(roc.rates(thresholds.at(fmr, sides))[1] <= fmr for fmr in (1e-2, 1e-3, 1e-4, 1e-5))
    assert Roc.within(embeddings, people).rates(thresholds.at(1e-4))[0] > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_the_rarest_rates_hold_among_look_alikes(seed):
    rng = np.random.default_rng(seed)
    looks = rng.normal(size=(8, 128))

    def population(count):
        """Everyone has a little of one look, and a few have a great deal."""
        people, faces = np.repeat(np.arange(count), 2), rng.normal(size=(count, 128))
        faces += rng.lognormal(np.log(0.3), 0.5, (count, 1)) * looks[rng.integers(len(looks), size=count)]
        return unit(faces[people] + 0.7 * rng.normal(size=(len(people), 128))).astype(np.float32), people

    thresholds, roc = calibration.calibrate(*population(1000)), Roc.within(*population(3000))
    assert all(roc.rates(thresholds.at(fmr))[1] <= fmr for fmr in (1e-5, 1e-6))
