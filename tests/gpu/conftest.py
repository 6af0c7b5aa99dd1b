"""`device` is the stand-in, and also the real GPU if there is one: `pytest -m gpu` runs just those tests."""

import gc
import shutil
import sys

import pytest

import sdk
from export import engines
from export.cli import main
from sdk.backends import gpu
from tests.gpu import real_cuda, stand_in


@pytest.fixture(scope="session")
def host_kernel(tmp_path_factory):
    return stand_in.compile_for_host(tmp_path_factory.mktemp("kernel"))


@pytest.fixture
def fake(monkeypatch, host_kernel):
    monkeypatch.setitem(sys.modules, "tensorrt", stand_in.tensorrt)
    monkeypatch.setitem(sys.modules, "pycuda.driver", stand_in.driver)
    monkeypatch.setattr(engines, "compile_kernel", lambda _: host_kernel)
    yield from _watched(monkeypatch)


@pytest.fixture
def without_tensorrt(monkeypatch):
    pytest.importorskip("pycuda.driver", reason="needs a GPU and PyCUDA", exc_type=ImportError)
    real_cuda.install(monkeypatch.setattr, monkeypatch.setitem)
    yield from _watched(monkeypatch)


def _watched(monkeypatch):
    monkeypatch.setattr("sdk.timing._SECONDS_PER_JOB", 0)
    gpu.current.cache_clear()
    stand_in.faults.clear()
    yield stand_in
    gpu.current.cache_clear()
    gc.collect()
    assert (stand_in.faults, stand_in.depth()) == ([], 0)


@pytest.fixture(params=["stand-in", *(pytest.param(kind, marks=pytest.mark.gpu) for kind in ("real-cuda", "real"))])
def device(request):
    if request.param != "real":
        request.getfixturevalue("fake" if request.param == "stand-in" else "without_tensorrt")
    try:
        return gpu.current()
    except sdk.DeviceError as error:
        pytest.skip(f"needs a GPU: {error}")


_built = {}


@pytest.fixture
def built(device, cache):
    """The bundled pack's engines, built once for each device and then copied."""
    if (kind := (device.name, device.trt)) not in _built:
        assert main(["engine"]) == 0
        _built[kind] = shutil.copytree(cache, cache.with_name(f"{cache.name}-kept"))
    shutil.copytree(_built[kind], cache, dirs_exist_ok=True)
