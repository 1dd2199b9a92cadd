"""The one fitted step from users' values to a model's."""

import warnings
from collections.abc import Iterable
from typing import Protocol

import torch
from torch import Tensor

from phasenet.errors import OutOfRangeWarning
from phasenet.nn.errors import deconvolved, qualities, typical_spreads
from phasenet.nn.gaps import Filler
from phasenet.nn.scaler import Scaler
from phasenet.ops.bags import Bags
from phasenet.ops.tensors import exporting
from phasenet.schema import Schema

__all__ = ["Encoder"]

REACH = 10.0  # of a covariate, in standard deviations


class Sampled(Protocol):
    """Raw bags that may be too many to hold: see :class:`phasenet.datasets.Subset`."""

    @property
    def weighted(self) -> bool: ...
    def blocks(self) -> Iterable[Bags]: ...
    def sample_points(self) -> Tensor: ...
    def thinned_bags(self) -> Bags: ...


class Encoder(Scaler):
    """Spells out categories, fills gaps, takes out known errors, sets weights and covariates apart, and scales.

    On the way, a point has the columns of an encoded one, then those of the covariates, and then its errors.

    Attributes:
        sources: For each of those columns, the feature that it comes from.
        codes: Likewise the category that it flags, or −1 for a number.
        noisy: Is 1 for each of an encoded point's columns that is measured, and 0 for a category's.
        seen: Whether each column's category was in a training bag.
        spreads: The typical one of each column that has errors.
        best: Likewise the highest quality in training. A cleaner bag is taken for one of that.
    """

    sources: Tensor
    codes: Tensor
    noisy: Tensor
    seen: Tensor
    spreads: Tensor
    best: Tensor

    def __init__(self, schema: Schema) -> None:
        idle = schema.width - len(schema.measured)
        folded = dict(zip(schema.names, schema.mask(schema.absolute, "absolute"), strict=True))
        super().__init__([folded[name] for name in schema.measured] + [False] * idle)
        self.schema, self.plain = schema, not (schema.with_roles or schema.gaps)
        of_points = [name for name in schema.categories if name not in schema.covariates]
        columns = [
            (schema.names.index(name), code)
            for name in [*schema.measured, *of_points, *schema.covariates, *schema.errors.values()]
            for code in (range(len(schema.categories[name])) if name in schema.categories else [-1])
        ]
        for name, values in zip(("sources", "codes"), zip(*columns, strict=True), strict=True):
            self.register_buffer(name, torch.tensor(values), persistent=False)
        self.register_buffer("noisy", (self.codes[: schema.width] < 0).float(), persistent=False)
        self.register_buffer("seen", torch.ones(len(columns), dtype=torch.bool), persistent=bool(schema.categories))
        for name in ("spreads", "best"):
            self.register_buffer(name, torch.zeros(len(schema.errors), dtype=torch.float64), bool(schema.errors))
        self.of_bags = schema.mask(schema.covariates, "covariates")
        self.uncertain = [schema.measured.index(name) for name in schema.errors]
        self.gappy = [[own for own, _ in columns].index(schema.names.index(name)) for name in schema.gaps or {}]
        self.filler = Filler(len(columns)) if schema.gaps else None
        self.covariates = Scaler([False] * schema.num_covariates) if schema.num_covariates else None

    @property
    def names(self) -> list[str]:
        """What to call an encoded point's columns, and then a bag's covariates."""
        schema, found = self.schema, []
        for source, code in zip(self.sources.tolist(), self.codes.tolist(), strict=True):
            name = schema.names[source]
            found.append(
                f"{name} = {schema.categories[name][code]}"
                if code >= 0
                else f"|{name}|"
                if name in schema.absolute
                else name
            )
        found[len(found) - len(schema.errors) :] = [f"the precision of {name}" for name in schema.errors]
        return found + [f"the share of gaps in {name}" for name in schema.gaps or {}]

    def learn(self, train: Sampled) -> None:
        """Learn from a sample of the training bags. All of them are read only for their categories."""
        if self.plain and not train.weighted:
            return self.fit(train.sample_points())
        if self.schema.categories:
            found = [(self._spelled(block).points == 1).any(0) for block in train.blocks()]
            self.seen = torch.stack(found).any(0) | (self.codes < 0)
        sample = train.thinned_bags()
        if self.filler:
            self.filler.fit(self._spelled(sample))
        if self.uncertain:
            spelled = self._spelled(sample)
            self.spreads = typical_spreads(spelled.with_points(spelled.points[:, self.uncertain]))
            errors = (self.filler(spelled) if self.filler else spelled).points[:, -len(self.uncertain) :]
            self.best = qualities(spelled.with_points(errors), self.spreads).amax(0)
        sample = self._repaired(sample)
        self.fit(sample.drawn_points()[:, : self.schema.width])
        self.gain = self.gain.where(self.noisy > 0, 1)  # two categories are then as far apart as two typical values
        if self.covariates and sample.covariates is not None:
            self.covariates.fit(sample.covariates)

    def forward(self, bags: Bags) -> Bags:
        if self.plain:
            return super().forward(bags)
        bags = self._repaired(bags)
        watched = self.schema.categories and not exporting()
        for column in ((bags.points == 1).any(0) & ~self.seen).nonzero()[:, 0].tolist() if watched else []:
            name = self.schema.names[self.sources[column]]
            category = self.schema.categories[name][self.codes[column]]
            warnings.warn(f"no training bag had the category {category!r} of {name!r}", OutOfRangeWarning, stacklevel=2)
        bags = super().forward(bags.with_points(bags.points[:, : self.schema.width]))
        if self.covariates and bags.covariates is not None:
            bags.covariates = self.covariates.standardise(bags.covariates).clamp(-REACH, REACH)
        return bags

    def sample(self, bags: Sampled) -> Tensor:
        """Return a sample of some bags' points, encoded."""
        if self.plain and not bags.weighted:
            return self.standardise(bags.sample_points())
        return self(bags.thinned_bags()).drawn_points()

    def raw_moments(self, means: Tensor, spreads: Tensor, covariates: Tensor) -> Tensor:
        """Turn encoded bags' means and spreads into ``(2, B, d)`` ones of the features that are numbers, or else 0."""
        found = self.restored(means, spreads)
        if self.plain:
            return found
        if self.covariates:
            found = torch.cat([found, self.covariates.restored(covariates, 0 * covariates)], 2)
        stop = len(self.codes) - len(self.schema.errors)
        numbers = found[..., :stop] * (self.codes[:stop] < 0)
        return found.new_zeros(2, means.shape[0], len(self.schema.names)).index_add(2, self.sources[:stop], numbers)

    def _spelled(self, bags: Bags) -> Bags:
        bags = bags.to(self.centre.device, torch.float64)
        bags = bags.filled(self.of_bags) if self.schema.covariates else bags
        values, weight = bags.points[:, self.sources], self.schema.weight
        if self.schema.categories:
            values = values.where((self.codes < 0) | values.isnan(), values == self.codes)
        return bags.with_points(values).reweighted(bags.points[:, self.schema.names.index(weight)] if weight else None)

    def _repaired(self, raw: Bags) -> Bags:
        schema, bags, facts = self.schema, self._spelled(raw), []
        missing, stop = bags.points.isnan(), len(self.codes) - len(schema.errors)
        if self.filler:
            facts.append(bags.with_points(missing[:, self.gappy].double()).means())
            bags = self.filler(bags)
        if schema.errors:
            own, errors = bags.with_points(bags.points[:, self.uncertain]), bags.points[:, stop:]
            values, factors = deconvolved(own, errors, missing[:, self.uncertain], schema.width)
            bags.points[:, self.uncertain] = values
            facts.insert(0, qualities(bags.with_points(errors), self.spreads).minimum(self.best))
            bags = bags.reweighted(factors)
        if schema.covariates:
            facts.insert(0, bags.with_points(bags.points[:, schema.width : stop]).means())
        bags.covariates = torch.cat(facts, 1) if facts else None
        return bags
