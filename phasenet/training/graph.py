"""Replaying a training step from a CUDA graph. At ordinary sizes its kernels take longer to launch than to run."""

from collections.abc import Callable

import torch
from torch import Tensor

from phasenet.bags import Bags
from phasenet.training.data import Batch

__all__ = ["GraphedStep"]


class GraphedStep:
    """Wraps a function that takes one optimiser step on a batch and returns its loss.

    A graph needs fixed shapes, and batches differ in their number of points. So the points go into a buffer with
    room to spare, whose unused rows form one more bag that the step ignores.
    """

    def __init__(self, step: Callable[[Batch], Tensor]) -> None:
        self.step = step
        self.room = 0

    def __call__(self, batch: Batch) -> Tensor:
        rows = len(batch.bags.points)
        if rows >= self.room:
            return self._capture(batch, rows + rows // 2 + 1)
        self._load(batch)
        self.graph.replay()
        return self.loss.clone()

    def _load(self, batch: Batch) -> None:
        self.batch.bags.points[: len(batch.bags.points)].copy_(batch.bags.points)
        self.batch.bags.offsets[:-1].copy_(batch.bags.offsets)
        for fixed, new in zip(self.batch[2:], batch[2:], strict=True):
            fixed.copy_(new)

    def _capture(self, batch: Batch, room: int) -> Tensor:
        points, offsets = batch.bags.points, batch.bags.offsets
        bags = Bags(points.new_zeros(room, points.shape[1]), offsets.new_full((len(offsets) + 1,), room))
        self.batch, self.room = Batch(bags, 0, batch.sizes.clone(), batch.targets.clone(), batch.clean.clone()), room
        self._load(batch)
        stream, current = torch.cuda.Stream(), torch.cuda.current_stream()
        stream.wait_stream(current)
        with torch.cuda.stream(stream):
            loss = self.step(self.batch)  # the real step, which also compiles kernels and makes the optimiser's state
            # Not torch.cuda.graph, which first collects garbage and empties the allocator's cache.
            self.graph = torch.cuda.CUDAGraph()
            self.graph.capture_begin(capture_error_mode="thread_local")
            try:
                self.loss = self.step(self.batch)
            finally:
                self.graph.capture_end()
        current.wait_stream(stream)
        return loss.clone()
