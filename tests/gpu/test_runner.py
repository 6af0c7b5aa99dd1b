import gc
import json
import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

import sdk
from export import gpu_graphs
from export.cli import main as export
from sdk.backends import gpu
from sdk.backends.engines import Engines
from sdk.images import open_picture
from sdk.pack import DEFAULT_MODEL, Pack
from tests.gpu import stand_in

CPU = sdk.Recognizer(device="cpu")


def test_results_agree_with_the_cpu(built, photos, two_people):
    recognizer = sdk.Recognizer()
    assert recognizer.device == "cuda"
    for path, vector in zip(photos.values(), recognizer.embed_many(photos.values()), strict=True):
        assert vector @ CPU.embed(path) > 0.97
    gallery = sdk.Gallery(None, CPU)
    gallery.enroll_many({"Barack": photos["obama_2"], "Joe": photos["biden"]})
    assert sorted(hit.name for hit in recognizer.identify(two_people, gallery)) == ["Barack", "Joe"]


@pytest.mark.parametrize("zoom", [0.3, 1, 1.7, 3.5])
def test_the_kernel_aligns_as_the_cpu_does(built, portrait, zoom):
    embedder = sdk.Recognizer().pipeline.embedder
    turn = cv2.getRotationMatrix2D((250, 130), 20, 1)
    image = cv2.resize(cv2.warpAffine(portrait, turn, (340, 400)), None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    picture, (face,) = open_picture(image), CPU.detect(image)
    (ours,), theirs = embedder.crops(picture, [face]), embedder.crop(picture, face.landmarks)
    assert ours.features is not None and np.abs(ours.pixels - theirs.pixels.astype(int)).mean() < 2
    assert embedder.embed([ours])[0] @ embedder.embed([theirs])[0] > 0.98


def test_the_kernel_does_not_alias(built):
    stripes = np.tile(np.array([0, 0, 255], np.uint8), (1500, 500))
    face = sdk.Face((0, 0, 1, 1), np.array(CPU.manifest.embedder.template, np.float32) * 9.05 + 200, 1)
    (crop,) = sdk.Recognizer().pipeline.embedder.crops(open_picture(stripes), [face])
    assert crop.pixels.std() < 10 and abs(crop.pixels.mean() - 85) < 3


def test_batches_beyond_the_profile_are_split(built, portrait):
    embedder, picture, (face,) = sdk.Recognizer().pipeline.embedder, open_picture(portrait), CPU.detect(portrait)
    faces = [sdk.Face(face.box, face.landmarks + k, 1) for k in range(35)]
    crops = embedder.crops(picture, faces)
    again = embedder.embed([crop._replace(features=None) for crop in crops])
    assert (embedder.embed(crops) * again).sum(axis=1).min() > 0.999
    assert again[-1] @ CPU.pipeline.embedder.embed(CPU.pipeline.embedder.crops(picture, faces[-1:]))[0] > 0.97


def test_threads_share_the_gpu(built, photos):
    recognizer, paths = sdk.Recognizer(), list(photos.values()) * 3
    with ThreadPoolExecutor(4) as pool:
        assert np.allclose(list(pool.map(recognizer.embed, paths)), list(map(recognizer.embed, paths)), atol=1e-3)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_gets_an_error(built, portrait):
    recognizer = sdk.Recognizer()

    def child():
        with pytest.raises(sdk.DeviceError, match="fork"):
            recognizer.embed(portrait)

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join(30)
    assert process.exitcode == 0


def test_it_exits_cleanly_and_never_loads_onnx_runtime(built, device, photos, root):
    install = 'sys.modules.update({"tensorrt": stand_in.tensorrt, "pycuda.driver": stand_in.driver})'
    prelude = f"""
import atexit
from tests.gpu import real_cuda, stand_in
{install if device.cuda is stand_in.driver else "real_cuda.install()"}
atexit.register(lambda: print(stand_in.faults, stand_in.OnDevice.alive, stand_in.depth()))
"""
    fake = device.trt is stand_in.tensorrt
    script = f"import sys, sdk\n{prelude * fake}\n"
    script += "print(bool(sdk.verify(*sys.argv[1:])), 'onnxruntime' in sys.modules)"
    command = [sys.executable, "-c", script, photos["obama_1"], photos["obama_2"]]
    result = subprocess.run(command, capture_output=True, text=True, cwd=root)
    # The stand-in itself computes with ONNX Runtime.
    assert (result.returncode, result.stdout) == (0, "True True\n[] 0 0\n" if fake else "True False\n"), result.stderr


def test_doctor(built, run):
    status, out, _ = run("doctor", "--json")
    report = json.loads(out)
    assert (status, report["device"], report["sound"], len(report["engines"])) == (0, "cuda", True, 1)


@pytest.mark.parametrize("device", ["stand-in"], indirect=True)
class TestOnTheStandIn:
    def test_one_upload_and_one_synchronisation_for_a_frame(self, fake, built, two_people):
        embedder, picture = sdk.Recognizer().pipeline.embedder, open_picture(two_people)
        fake.log.clear()
        embedder.embed(embedder.crops(picture, CPU.detect(two_people)))
        uploads = [f"upload {picture.width * picture.height}", "upload 48"]
        assert fake.log == [*uploads, "kernel", "execute", "download", "download", "synchronize"]

    def test_dropping_a_recognizer_frees_the_device(self, fake, built):
        gc.collect()
        before, recognizers = fake.OnDevice.alive, [sdk.Recognizer()]
        assert fake.OnDevice.alive > before
        with ThreadPoolExecutor(1) as pool:
            pool.submit(recognizers.clear).result()
        assert fake.OnDevice.alive == before

    @pytest.mark.parametrize("change", ["tensorrt", "gpu", "weights", "engine", "record", "driver"])
    def test_stale_engines_give_the_command_and_never_the_cpu(self, fake, built, cache, pack_copy, monkeypatch, change):
        model = DEFAULT_MODEL
        if change == "tensorrt":
            monkeypatch.setattr(fake.tensorrt, "__version__", "10.13.0")
        elif change == "gpu":
            gpu.current().name = "Another"
        elif change == "weights":
            model, manifest = pack_copy, pack_copy / "manifest.json"
            manifest.write_text(manifest.read_text().replace(CPU.manifest.embedder.files["int8"]["sha256"], "0" * 64))
        elif change == "driver":
            monkeypatch.setattr(fake.tensorrt.Runtime, "deserialize_cuda_engine", lambda *_: None)
        else:
            path = next(cache.rglob("embedder.*" if change == "engine" else "built.json"))
            path.write_bytes(path.read_bytes()[:-9])
        for device in ("auto", "cuda"):
            with pytest.raises(sdk.DeviceError, match="`deepvisage-export engine --model "):
                sdk.Recognizer(model, device)

    def test_without_engines(self, device, run):
        assert sdk.Recognizer().device == "cpu" and "no engines have been built" in run("doctor")[1]
        with pytest.raises(sdk.DeviceError, match=r"no engines for .*Stand-in"):
            sdk.Recognizer(device="cuda")

    def test_a_wrong_engine_is_not_kept(self, fake, device, monkeypatch, capsys):
        derive = gpu_graphs.derive

        def spoil_int8(pack, files, precision):
            graph = derive(pack, files, precision)
            return graph if precision != "int8" else graph.replace(b"\x04Relu", b"\x04Tanh")

        monkeypatch.setattr(gpu_graphs, "derive", spoil_int8)
        assert export(["engine", "--precision", "int8"]) == 2 and not Engines(Pack(DEFAULT_MODEL)).records()
        assert export(["engine", "--json"]) == 0
        trials = json.loads(capsys.readouterr().out)["trials"]
        assert [(t["precision"], t["result"][:6], t["kept"]) for t in trials] == [
            ("int8", "FAILED", False),
            ("fp16", "passed", True),
        ] * 2
        assert "timing cache b'timings'" in fake.log

    def test_the_stand_in_notices_misuse(self, fake, device):
        work = gpu.Workspace(device)
        with work.in_use():
            work.allocate("a", 8)
            work.objects["pinned a"] = fake.driver.pagelocked_empty(16, np.uint8)
        for steps, fault in [([(8, 1), (8, 2)], "source changed"), ([(16, 1)], "overrun")]:
            with pytest.raises(AssertionError, match=fault), device.active():
                for size, value in steps:
                    work.upload("a", np.full(size, value, np.uint8))
                work.synchronise()
            work.objects["stream"].queue.clear()
        with pytest.raises(AssertionError, match="outside the context"):
            work.synchronise()
        work.close()
        fake.faults.clear()
