import json
import platform
import shutil
import subprocess
import sys

import numpy as np
import pytest

import sdk


def edit(folder, change):
    manifest = json.loads((folder / "manifest.json").read_text())
    change(manifest)
    (folder / "manifest.json").write_text(json.dumps(manifest))


def test_a_folder_is_a_model(pack_copy, portrait):
    assert (sdk.Recognizer(str(pack_copy)).embed(portrait) == sdk.embed(portrait)).all()


def test_a_stored_format_1_manifest_opens(pack_copy, root, photos):
    current = json.loads((pack_copy / "manifest.json").read_text())
    shutil.copy(root / "tests" / "data" / "manifest-format-1.json", pack_copy / "manifest.json")
    edit(pack_copy, lambda old: [old[part].update(files=current[part]["files"]) for part in ("detector", "embedder")])
    assert sdk.Recognizer(pack_copy).verify(photos["obama_1"], photos["obama_2"])


def test_mirror_makes_the_embedding_symmetric(pack_copy, portrait):
    edit(pack_copy, lambda manifest: manifest["embedder"].update(mirror="sum"))
    mirrored, plain = (r.embed(portrait) @ r.embed(portrait[:, ::-1]) for r in (sdk.Recognizer(pack_copy), sdk))
    assert mirrored > plain


def test_without_thresholds_it_embeds_but_does_not_decide(pack_copy, portrait):
    edit(pack_copy, lambda manifest: manifest.update(thresholds=None))
    recognizer = sdk.Recognizer(pack_copy)
    assert recognizer.embed(portrait).shape == (192,)
    with pytest.raises(sdk.ModelError, match="no thresholds"):
        recognizer.verify(portrait, portrait)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda m: m.update(format=2), "upgrade"),
        (lambda m: m.pop("embedder"), "lacks 'embedder'"),
        (lambda m: m.update(channels="cmyk"), "channels"),
        (lambda m: m["embedder"].update(template=[[1, 2]]), "five template points"),
        (lambda m: m["embedder"].update(height=64), "78 high"),
        (lambda m: m["embedder"].update(files={}), "needs a path"),
        (lambda m: m["embedder"]["files"]["int8"].update(sha256="0" * 64), "SHA-256"),
        (lambda m: m["embedder"]["files"]["int8"].update(path="../outside.onnx"), "outside its folder"),
        (lambda m: m["embedder"]["files"]["int8"].update(path="gone.onnx"), "Cannot read"),
        (lambda m: m["thresholds"]["rates"].reverse(), "thresholds"),
    ],
)
def test_a_faulty_pack_is_refused(pack_copy, change, cause):
    edit(pack_copy, change)
    with pytest.raises(sdk.ModelError, match=cause):
        sdk.Recognizer(pack_copy)


def test_an_unknown_name_lists_the_bundled_ones():
    with pytest.raises(sdk.ModelError, match="deepvisage-edge"):
        sdk.Recognizer("edge")


@pytest.mark.skipif(platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"), reason="needs qemu-user on x86")
def test_int8_is_right_without_vnni(photos):
    """On an emulated Haswell, the integer kernels must agree with the same graph computed in float."""
    script = """
import functools, json, sys, onnxruntime, sdk
def embed():
    return [vector.tolist() for vector in sdk.Recognizer(threads=1).embed_many(sys.argv[1:])]
integer = embed()
options = onnxruntime.SessionOptions()
options.add_session_config_entry("session.disable_quant_qdq", "1")
options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
onnxruntime.SessionOptions = lambda: options
print(json.dumps([integer, embed()]))
"""
    paths = [photos["obama_1"], photos["biden"]]
    output = subprocess.check_output(["qemu-x86_64", "-cpu", "Haswell", sys.executable, "-c", script, *paths])
    integer, in_float = np.array(json.loads(output))
    assert (integer * in_float).sum(axis=1).min() > 0.99
    assert (integer * list(sdk.embed_many(paths))).sum(axis=1).min() > 0.99
