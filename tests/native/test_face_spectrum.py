import numpy as np
import pytest

from sdk._native import face_spectrum


def test_tapering_reads_any_view_of_a_picture(portrait):
    patch, window = portrait[100:164, 163:99:-1, 1], np.random.default_rng(0).random((64, 64), np.float32)
    assert face_spectrum.taper(patch, window) == pytest.approx((patch - patch.mean()) * window, abs=1e-3)
    with pytest.raises(ValueError, match="shape"):
        face_spectrum.taper(patch[:63], window)


@pytest.mark.parametrize("seed", range(3))
def test_powers_are_summed_by_group(seed):
    rng = np.random.default_rng(seed)
    spectrum, groups = rng.standard_normal((50, 2), np.float32), rng.random((20, 50)) < rng.random((20, 1)) ** 3
    members, sizes = groups.nonzero()[1].astype(np.uint16), groups.sum(axis=1, dtype=np.uint16)
    assert face_spectrum.sum_powers(spectrum, members, sizes) == pytest.approx(groups @ (spectrum**2).sum(axis=1))
    for wrong in ((spectrum[:10], members), (spectrum, members[:-1])):
        with pytest.raises(IndexError):
            face_spectrum.sum_powers(*wrong, sizes)
