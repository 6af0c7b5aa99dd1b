import itertools
import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

import sdk
from sdk.alignment import Similarity, warp
from sdk.evaluation import scoring
from sdk.faces import choose
from sdk.images import open_picture
from training import augment


@pytest.fixture(scope="module")
def aligned(portrait):
    template = np.array(sdk.Recognizer().manifest.embedder.template)
    return warp(open_picture(portrait), Similarity.fit(sdk.detect(portrait)[0].landmarks, template), (96, 112))


def test_sample_photos(photos):
    for (name_a, a), (name_b, b) in itertools.combinations(photos.items(), 2):
        result = sdk.verify(a, b)
        assert bool(result) is result.match is (name_a[:5] == name_b[:5])
        assert result.score == sdk.verify(b, a).score == pytest.approx(sdk.embed(a) @ sdk.embed(b))
        assert result.faces[1].box == sdk.detect(b)[0].box


def test_embedding_is_a_unit_float32_vector(portrait):
    vector = sdk.embed(portrait)
    assert (vector.shape, vector.dtype) == ((192,), np.float32)
    assert np.linalg.norm(vector) == pytest.approx(1, abs=1e-5)


def test_error_rates_on_orl(orl):
    paths = sorted(orl.rglob("*.png"))
    embeddings = scoring.stack(sdk.embed_many(paths), 192)
    roc = scoring.Roc.within(embeddings, np.array([path.parent.name for path in paths]))
    tar, fmr = roc.rates(sdk.Recognizer().threshold())
    assert tar > 0.95 and fmr <= 5e-4  # They are mostly of one group, and this is the bound for a group.


def test_a_rarer_rate_raises_the_threshold(portrait):
    thresholds = [sdk.verify(portrait, portrait, fmr=fmr).threshold for fmr in (1e-1, 1e-3, 1e-4, 7e-5, 1e-6, 1e-9)]
    assert thresholds == sorted(set(thresholds))
    assert thresholds[2] == sdk.verify(portrait, portrait).threshold


@pytest.mark.parametrize(
    "options",
    [{"fmr": 0}, {"fmr": 1}, {"fmr": float("nan")}, {"fmr": "1e-4"}, {"face": "best"}, {"face": 0}, {"min_face": 0}],
)
def test_bad_options(portrait, options):
    with pytest.raises(sdk.ArgumentError, match=next(iter(options))):
        sdk.verify(portrait, portrait, **options)


def test_devices():
    assert sdk.Recognizer(device="auto").device == "cpu"
    for device in ("cuda", "tpu"):
        with pytest.raises(sdk.DeviceError, match=device):
            sdk.Recognizer(device=device)


def test_choosing_a_face(two_people, photos):
    with pytest.raises(sdk.AmbiguousFaceError, match="image a has 2 faces"):
        sdk.verify(two_people, photos["obama_2"])
    left, right = sorted(sdk.detect(two_people), key=lambda face: face.box[0])
    assert sdk.verify(two_people, photos["obama_2"], face=left)
    assert not sdk.verify(two_people, photos["obama_2"], face=right)
    assert not sdk.verify(two_people, two_people, face=(left, right))
    assert sdk.verify(np.pad(two_people, ((0, 0), (500, 0), (0, 0))), photos["obama_2"], face="center")
    assert (sdk.embed(two_people, face="largest") == sdk.embed(two_people, face=sdk.detect(two_people)[0])).all()
    with pytest.raises(sdk.ArgumentError, match="another size"):
        sdk.verify(photos["obama_1"], photos["obama_2"], face=left)


def test_a_small_bystander_leaves_a_clear_subject(portrait, photos, likeness):
    scene = portrait.copy()
    scene[-240:, :192] = cv2.resize(cv2.imread(str(photos["biden"])), (192, 240))
    assert len(sdk.detect(scene)) == 2
    assert likeness(scene) > 0.97


def test_aligned_crops(aligned, likeness):
    assert likeness(aligned, face="aligned") > 0.99
    assert likeness(aligned) > 0.85
    assert likeness(np.pad(aligned, ((0, 0), (8, 8))), face="aligned") > 0.99
    assert likeness(cv2.resize(aligned, None, fx=2, fy=2), face="aligned") > 0.95
    with pytest.raises(sdk.ImageError, match="not an aligned crop"):
        sdk.embed(aligned[:60], face="aligned")


def test_no_choice_of_face_gets_a_score_from_a_picture_without_one(portrait, aligned):
    noise = np.random.default_rng(0).integers(256, size=(112, 96), dtype=np.uint8)
    for image in (noise, np.zeros_like(noise), portrait[-112:, :96]):
        for face in ("dominant", "largest", "center", "aligned", sdk.detect(aligned)[0]):
            with pytest.raises(sdk.NoFaceError):
                sdk.verify(image, image, face=face)


def test_poor_faces(portrait):
    with pytest.raises(sdk.PoorFaceError, match="too small"):
        sdk.embed(cv2.resize(portrait, None, fx=0.11, fy=0.11, interpolation=cv2.INTER_AREA))
    blurred = cv2.GaussianBlur(portrait, (0, 0), 7)
    grainy = (blurred + np.random.default_rng(0).normal(0, 6, blurred.shape)).clip(0, 255).astype(np.uint8)
    for image in (blurred, grainy, cv2.blur(portrait, (25, 1)), cv2.blur(portrait, (1, 25))):
        with pytest.raises(sdk.PoorFaceError, match="too blurred"):
            sdk.embed(image)


def test_a_shake_is_found_in_any_direction_and_steady_faces_pass(orl_people):
    rng = np.random.default_rng(0)
    images = [cv2.imread(str(path)) for paths in orl_people for path in paths[:2]]
    assert not any(isinstance(result, sdk.Error) for result in sdk.embed_many(images))
    shaken = [augment.shake(image, rng, rng.uniform(11, 20)) for image in images]
    assert all(isinstance(result, sdk.Error) for result in sdk.embed_many(shaken))


@pytest.mark.parametrize("item", ["mask", "sunglasses"])
def test_strangers_who_wear_the_same_seldom_match(orl, item):
    paths, rng = sorted(orl.rglob("*.png"))[::2], np.random.default_rng(0)
    images = [cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in paths]
    worn = [augment.wear(image, sdk.detect(image)[0].landmarks, item, rng) for image in images]
    roc = scoring.Roc.within(scoring.stack(sdk.embed_many(worn), 192), np.array([path.parent.name for path in paths]))
    assert roc.rates(sdk.Recognizer().threshold())[1] <= 2e-3  # One group, with half of each face hidden.


@pytest.mark.parametrize("rule", ["dominant", "largest", "center"])
def test_passing_over_bystanders_never_changes_the_choice(orl_people, rule):
    rng, recognizer = np.random.default_rng(0), sdk.Recognizer()

    def choice(picture, **options):
        try:
            return choose(recognizer.pipeline.detector.detect(picture, **options), rule, picture, 0.88).box
        except sdk.AmbiguousFaceError:
            return None

    for _ in range(25):
        frame = np.full((400, 600), 70, np.uint8)
        for k in rng.choice(len(orl_people), 3):
            face = cv2.resize(cv2.imread(str(orl_people[k][0]), 0), None, fx=(zoom := rng.uniform(0.5, 2)), fy=zoom)
            top, left = rng.integers(np.subtract(frame.shape, face.shape))
            frame[top : top + face.shape[0], left : left + face.shape[1]] = face
        assert choice(open_picture(frame), rule=rule) == choice(open_picture(frame))


@pytest.mark.parametrize("degrade", ["shrink", "blur"])
def test_degraded_strangers_do_not_match(orl_people, degrade):
    images = [cv2.imread(str(paths[0])) for paths in orl_people]
    for amount in (1.5, 2, 2.5, 3, 4, 6):
        if degrade == "blur":
            degraded = [cv2.GaussianBlur(image, (0, 0), amount) for image in images]
        else:
            degraded = [cv2.resize(i, None, fx=1 / amount, fy=1 / amount, interpolation=cv2.INTER_AREA) for i in images]
        roc = scoring.Roc.within(scoring.stack(sdk.embed_many(degraded), 192), np.arange(len(images)))
        false_matches = round(roc.rates(sdk.Recognizer().threshold())[1] * roc.stranger_pairs)
        assert false_matches <= 1  # Of about 400 pairs, mostly from one group.


def test_templates(photos, orl_people):
    one, two, three = (photos[f"obama_{k}"] for k in (1, 2, 3))
    result = sdk.verify([one, two], three)
    mean = sdk.embed(one) + sdk.embed(two)
    assert result and result.score == pytest.approx(mean @ sdk.embed(three) / np.linalg.norm(mean), abs=1e-5)
    assert len(result.faces[0]) == 2 and isinstance(result.faces[1], sdk.Face)
    assert sdk.verify([one], three).threshold == sdk.verify(one, three).threshold < result.threshold
    assert not sdk.verify(iter([one, two, three]), (photos["biden"],))
    for person, other in itertools.pairwise(orl_people):
        assert sdk.verify(person[::2], person[1::2])
        assert not sdk.verify(person, other)


@pytest.mark.parametrize(("own", "other"), [(1, 1), (3, 1), (2, 2), (4, 4)])
def test_a_template_that_mixes_people_is_refused(orl_people, own, other):
    for a, b in itertools.pairwise(orl_people[:12]):
        with pytest.raises(sdk.AmbiguousFaceError, match="Template b mixes people") as error:
            sdk.verify(a[0], [*a[:own], *b[:other]])
        assert own == other or str(b[0]) in str(error.value)


def test_template_errors_name_the_input(portrait):
    with pytest.raises(sdk.ImageError, match="Template a is empty"):
        sdk.verify([], portrait)
    with pytest.raises(sdk.ImageError, match=r"b\[1\] is None"):
        sdk.verify(portrait, [portrait, None])


@pytest.mark.parametrize("threads", [1, 3])
def test_embed_many_keeps_order_and_fails_alone(photos, two_people, threads):
    images = [*photos.values(), "missing.jpg", None, two_people, np.zeros((99, 99), np.uint8)] * 3
    for image, result in zip(images, sdk.Recognizer(threads=threads).embed_many(images), strict=True):
        try:
            assert sdk.embed(image) == pytest.approx(result, abs=1e-6)
        except sdk.Error as error:
            assert type(result) is type(error)


def test_embed_many_is_lazy_and_survives_a_reused_buffer(orl_people):
    paths = [paths[0] for paths in orl_people]
    read = []

    def camera():
        buffer = np.empty((112, 92), np.uint8)
        for path in itertools.cycle(paths):
            read.append(path)
            buffer[:] = Image.open(path)
            yield buffer

    for path, vector in zip(paths, sdk.Recognizer(threads=2).embed_many(camera()), strict=False):
        assert vector == pytest.approx(sdk.embed(path), abs=1e-6)
    assert len(read) <= len(paths) + 20


def test_embed_many_refuses_a_single_image(photos, portrait):
    for image in (str(photos["biden"]), portrait):
        with pytest.raises(sdk.ArgumentError, match="For one image"):
            sdk.embed_many(image)
    assert len(list(sdk.embed_many(np.stack([portrait, portrait])))) == 2


def test_one_unloaded_pil_image_on_both_sides(photos):
    image = Image.open(photos["biden"])
    assert sdk.verify(image, image).score == pytest.approx(1)


def test_threads_share_a_recognizer(photos):
    pairs = list(itertools.product(photos.values(), repeat=2)) * 4
    with ThreadPoolExecutor(8) as pool:
        scores = list(pool.map(lambda pair: sdk.verify(*pair).score, pairs))
    assert scores == [sdk.verify(*pair).score for pair in pairs]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child(photos, portrait):
    large = cv2.resize(portrait, None, fx=5, fy=5)  # Large enough to have started OpenCV's own threads.
    sides = [photos["obama_2"], photos["obama_3"]], large
    expected = sdk.verify(*sides).score
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(sdk.verify, sides).get(30).score == expected


def test_errors_cross_processes():
    (error,) = sdk.embed_many([None])
    assert str(pickle.loads(pickle.dumps(error))) == str(error)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_is_flat_and_no_training_library_loads(photos):
    script = """
import sys, cv2, sdk
image = cv2.imread(sys.argv[1])
def work(widths):
    for width in widths:
        sdk.verify(cv2.copyMakeBorder(image, 0, 0, 0, width, cv2.BORDER_CONSTANT), sys.argv[1])
        list(sdk.embed_many([b"junk"]))
    return int(open("/proc/self/statm").read().split()[1]) * 4096
before = work(range(1500, 0, -15))
assert work(range(0, 1500, 3)) - before < 10e6
assert not {"torch", "onnx", "training", "export", "matplotlib"} & set(sys.modules)
"""
    result = subprocess.run([sys.executable, "-c", script, photos["obama_1"]], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")


def test_a_doubtful_face_is_a_rival_but_a_faint_one_is_not(portrait):
    picture, (face,) = open_picture(portrait), sdk.detect(portrait)
    assert choose([replace(face, confidence=0.55), face], "dominant", picture, 0.88) is face
    with pytest.raises(sdk.AmbiguousFaceError):
        choose([replace(face, confidence=0.7), face], "dominant", picture, 0.88)
