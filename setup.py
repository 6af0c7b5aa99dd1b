"""Compiles `native/*.pyx` into `sdk._native`, with GCC or Clang. The metadata is in pyproject.toml."""

import sysconfig

from Cython.Build import cythonize
from setuptools import Extension, setup

FLAGS = ["-O3", "-g0", "-fno-wrapv", "-fno-trapping-math"]
# Only training imports these two, and on x86 only once it has seen that the processor has AVX2.
TRAINING_FLAGS = FLAGS + ["-march=haswell"] * sysconfig.get_platform().endswith("x86_64")

MODULES = dict.fromkeys(["cuckoo", "dct", "face_rows", "face_spectrum"], FLAGS)
MODULES |= dict.fromkeys(["bounded_norm", "winograd"], TRAINING_FLAGS)
extensions = [
    Extension(f"sdk._native.{name}", [f"native/{name}.pyx"], extra_compile_args=flags)
    for name, flags in MODULES.items()
]
setup(ext_modules=cythonize(extensions, build_dir="build"))
