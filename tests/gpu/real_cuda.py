"""Puts the stand-in's TensorRT on a real GPU, for machines that have only PyCUDA.

Contexts, streams, memory and the kernel are then real. An engine copies its input back, and computes on the CPU.
"""

import sys

import numpy as np

from tests.gpu import stand_in


def install(set_attribute=setattr, set_item=dict.__setitem__):
    from pycuda import driver

    def execute(context, handle):
        driver.Context.synchronize()
        pixels = driver.from_device(context._bound["pixels"], context._shape, np.uint8)
        driver.memcpy_htod(context._bound["output"], context._graph(pixels))
        return True

    set_attribute(stand_in, "depth", lambda: int(driver.Context.get_current() is not None))
    set_attribute(stand_in.tensorrt.IExecutionContext, "execute_async_v3", execute)
    set_item(sys.modules, "tensorrt", stand_in.tensorrt)
