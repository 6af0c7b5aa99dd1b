import os
from pathlib import Path

import numpy as np
import pytest

from sdk.folders import list_images
from sdk.pack import DEFAULT_MODEL, Pack
from training import crops, labels


@pytest.fixture
def teachers():
    if not (folder := os.environ.get("DEEPVISAGE_TEACHERS")):
        pytest.skip("set DEEPVISAGE_TEACHERS to the folder with the teachers' ONNX files")
    return Path(folder)


@pytest.fixture(scope="session")
def teach():
    """The bundled embedder, in the teacher's place."""
    pack = Pack(DEFAULT_MODEL)
    embedder = pack.load(pack.manifest.embedder.files)

    def teach(colour):
        grey = colour[:, :, 8:-8, 1]
        embeddings = np.pad(embedder(grey), ((0, 0), (0, 320)))
        hints = (grey.reshape(-1, 112 // s, s, 96 // s, s).mean(axis=2) for s in (8, 16))
        return embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True), *hints

    return teach


@pytest.fixture(scope="session")
def prepared(orl, teach, tmp_path_factory):
    """ORL, labelled by the bundled networks."""
    pack = Pack(DEFAULT_MODEL)
    detector = pack.load(pack.manifest.detector.files)
    folder = tmp_path_factory.mktemp("prepared")
    labels.label_images(list_images(orl), lambda colour: detector(colour[..., 1]), 128, 0.1).save(folder)
    assert crops.write_crops(folder, teach) > 240
    return folder
