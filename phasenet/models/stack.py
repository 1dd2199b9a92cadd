"""A weighted sum of kernel ridge models, each on some view of the bags."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from phasenet.ops.tensors import exporting

__all__ = ["KERNELS", "Features", "Part", "Stack"]

Features = dict[str, Tensor]  # for each view, a row for each bag

# Of two bags' inner product and squared distance, in units of the median squared distance.
KERNELS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "linear": lambda products, _: products,
    "gaussian": lambda _, squares: (-0.3 * squares).exp(),
    "laplace": lambda _, squares: (-(squares + 0.01).sqrt()).exp(),
}
REACH = 8.0  # of a feature, in median distances between bags; beyond it a linear kernel would run wild


class Part(nn.Module):
    """Kernel expansions about some landmark bags. Its tensors take their sizes from the fit, and are empty if unused.

    Attributes:
        chosen: The positions of the features that it reads, or none for all.
        kernels: The positions in ``KERNELS`` of those that it uses. ``numbers`` has them as a list.
        coefficients: For each of those, shape ``(landmarks, outputs)``, with the kernel's weight in them.
    """

    chosen: Tensor
    centre: Tensor
    gain: Tensor
    landmarks: Tensor
    kernels: Tensor
    coefficients: Tensor

    def __init__(self, views: list[str]) -> None:
        super().__init__()
        self.views = views
        self.clear()

    def clear(self) -> None:
        """Leave the part unused."""
        kinds = {"chosen": torch.int64, "kernels": torch.int64, "coefficients": torch.float64}
        for name in ("chosen", "centre", "gain", "landmarks", "kernels", "coefficients"):
            self.register_buffer(name, torch.empty(0, dtype=kinds.get(name, torch.float32)))
        self.numbers: list[int] = []

    def use(self, numbers: list[int], coefficients: Tensor) -> None:
        """Set the kernels and their coefficients. Widening the landmarks at each call would outlast a small one."""
        self.numbers, self.kernels, self.coefficients = numbers, torch.tensor(numbers), coefficients
        self.landmarks = self.landmarks.double()

    def inputs(self, features: Features) -> Tensor:
        """Return the features that it reads, side by side."""
        joined = features[self.views[0]] if len(self.views) == 1 else torch.cat([features[v] for v in self.views], 1)
        return joined[:, self.chosen] if len(self.chosen) else joined

    def place(self, features: Features) -> Tensor:
        """Return the bags in the landmarks' coordinates."""
        inputs = self.inputs(features)
        centred = inputs - self.centre if len(self.views) == 1 else inputs.sub_(self.centre)  # a joined one is a copy
        return centred.mul_(self.gain).clamp_(-REACH, REACH)

    def similarities(self, places: Tensor, kernels: list[int]) -> Iterator[Tensor]:
        """Yield each kernel between some places and the landmarks, plus 1 for an intercept, in the places' dtype."""
        landmarks = self.landmarks.to(places.dtype)
        products = places @ landmarks.T
        row_squares, landmark_squares = (torch.linalg.vector_norm(own, dim=1).square() for own in (places, landmarks))
        squares = (row_squares[:, None] + landmark_squares).sub_(products, alpha=2)
        for number in kernels:
            yield list(KERNELS.values())[number](products, squares) + 1

    def forward(self, features: Features) -> Tensor:
        places = self.place(features).double()  # a small penalty magnifies rounding
        terms = zip(self.similarities(places, self.numbers), self.coefficients, strict=True)
        return torch.stack([kernel @ coefficients for kernel, coefficients in terms]).sum(0)

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *arguments: Any) -> None:
        for name, own in self.named_buffers():
            if prefix + name in state:
                setattr(self, name, own.new_empty(state[prefix + name].shape))
        super()._load_from_state_dict(state, prefix, *arguments)
        self.numbers, self.landmarks = self.kernels.tolist(), self.landmarks.double()

    def _save_to_state_dict(self, state: dict[str, Tensor], prefix: str, *arguments: Any) -> None:
        super()._save_to_state_dict(state, prefix, *arguments)
        if not exporting():
            state[prefix + "landmarks"] = self.landmarks.float()  # which loses nothing


class Stack(nn.Module):
    """Maps features to ``gain`` × (the sum of its parts + ``bias``). Some parts read any covariates too."""

    gain: Tensor
    bias: Tensor

    def __init__(self, views: list[str], outputs: int, covariates: bool) -> None:
        super().__init__()
        alone = {name: [name] for name in ("coarse", "fine", "sharp", "tails", "columns")} | {"rare": ["outliers"]}
        joined = {"all": views, "few": ["columns"], "several": ["columns"]} | (
            {"given": ["coarse"]} if covariates else {}
        )
        self.parts = {name: Part(own) for name, own in alone.items()}
        self.parts |= {name: Part(own + ["covariates"] * covariates) for name, own in joined.items()}
        for name, part in self.parts.items():
            self.add_module(name, part)
        self.register_buffer("gain", torch.ones(outputs, dtype=torch.float64))
        self.register_buffer("bias", torch.zeros(outputs, dtype=torch.float64))

    @property
    def used(self) -> list[Part]:
        """The parts that have any weight."""
        return [part for part in self.parts.values() if part.numbers]

    def forward(self, features: Features) -> Tensor:
        return (self.gain * (torch.stack([part(features) for part in self.used]).sum(0) + self.bias)).float()
