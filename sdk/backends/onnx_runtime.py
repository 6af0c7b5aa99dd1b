"""The CPU back end."""

from __future__ import annotations

import numpy as np

from sdk.backends.base import Backend
from sdk.errors import ModelError


class OnnxRuntime(Backend):
    def __init__(self, graph: bytes, name: str = "the graph", literal: bool = False) -> None:
        """`literal` runs each node as it is written, with no fused or integer kernels: slow, but a reference."""
        import onnxruntime  # Slow to import, and reported to abort on some Jetsons: only when it is needed.

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        # Whole images run side by side on the caller's threads. That scales better than splitting these small
        # layers, and a session without threads of its own survives a fork.
        options.intra_op_num_threads = 1
        options.inter_op_num_threads = 1
        # With a plan, a run takes its memory once. Without, threads queue for the allocator's lock at every layer.
        # A plan is kept for each shape, but views come only in steps of 32 pixels, up to 1024.
        options.enable_mem_pattern = True
        options.log_severity_level = 3
        if literal:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        try:
            self.session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors share no base class.
            raise ModelError(f"ONNX Runtime cannot load {name} ({error}). Export it again.") from error
        self._name = name
        self._input = self.session.get_inputs()[0].name
        self._output = [self.session.get_outputs()[0].name]

    def _run(self, batch: np.ndarray) -> np.ndarray:
        try:
            output: np.ndarray = self.session.run(self._output, {self._input: batch})[0]
        except Exception as error:
            raise ModelError(f"ONNX Runtime cannot run {self._name} on a batch of {batch.shape} ({error}).") from error
        return output
