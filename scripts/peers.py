"""Five methods that a user would try instead, each fitted once with the tuning that it usually gets."""

import copy
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from sklearn import ensemble, linear_model, model_selection, preprocessing, svm
from sklearn.metrics.pairwise import euclidean_distances
from torch import Tensor, nn

Arrays = list[np.ndarray]


def quantiles(bags: Arrays) -> np.ndarray:
    levels = [0, 0.05, 0.25, 0.5, 0.75, 0.95, 1]
    return np.array([np.vstack([np.quantile(bag, levels, 0), bag.mean(0), bag.std(0)]).ravel() for bag in bags])


def trees(bags: Arrays, y: np.ndarray, classes: bool) -> object:
    forest = (
        ensemble.ExtraTreesClassifier(200, n_jobs=-1)
        if classes
        else ensemble.ExtraTreesRegressor(200, max_features=1 / 3, n_jobs=-1)
    )
    return forest.fit(quantiles(bags), y)


def linear(bags: Arrays, y: np.ndarray, classes: bool) -> object:
    features = preprocessing.scale(quantiles(bags).astype(float))
    if classes:
        return linear_model.LogisticRegressionCV(Cs=np.logspace(-3, 1, 5), cv=3, scoring="neg_log_loss").fit(
            features, y
        )
    return linear_model.RidgeCV(np.logspace(-2, 5, 15)).fit(features, y)


def machine(bags: Arrays, y: np.ndarray, classes: bool) -> object:
    """A support measure machine on 256 random frequencies, over 2 × 2 bandwidths and 3 penalties."""
    points, sizes = preprocessing.scale(np.concatenate(bags)), np.array([len(bag) for bag in bags])
    directions = np.random.default_rng(0).standard_normal((points.shape[1], 256), np.float32) / points.shape[1] ** 0.5
    kind, y, tried = svm.SVC if classes else svm.SVR, y if classes else preprocessing.scale(y), []
    for length in 0.5, 1.5:
        angles = (own @ (length * directions) for own in np.split(points, sizes.cumsum()[:-1]))
        squares = euclidean_distances([np.r_[np.cos(own).mean(0), np.sin(own).mean(0)] for own in angles], squared=True)
        for kernel in (np.exp(-gamma / np.median(squares) * squares) for gamma in (0.1, 1)):
            search = model_selection.GridSearchCV(kind(kernel="precomputed"), {"C": [1, 10, 100]}, cv=3, refit=False)
            tried.append((search.fit(kernel, y).best_score_, search.best_params_["C"], kernel))
    _, penalty, kernel = max(tried, key=lambda found: found[0])
    return kind(kernel="precomputed", C=penalty, **{"probability": True} if classes else {}).fit(kernel, y)


class Pooling(nn.Module):
    """Deep Sets, with means and maxima, or gated attention."""

    def __init__(self, features: int, outputs: int, attention: bool) -> None:
        super().__init__()
        self.before = nn.Sequential(nn.Linear(features, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU())
        self.attention = nn.Sequential(nn.Linear(64, 64), nn.GLU(), nn.Linear(32, 1)) if attention else None
        self.after = nn.Sequential(nn.Linear(64 if attention else 128, 64), nn.ReLU(), nn.Linear(64, outputs))

    def forward(self, bags: list[Tensor]) -> Tensor:
        codes = self.before(torch.cat(bags))
        pool = partial(torch.segment_reduce, lengths=torch.tensor([len(bag) for bag in bags]))
        if self.attention is None:
            return self.after(torch.cat([pool(codes, "mean"), pool(codes, "max")], 1))
        weights = self.attention(codes).clamp(-20, 20).exp()
        return self.after(pool(codes * weights, "sum") / pool(weights, "sum"))


def network(attention: bool, bags: Arrays, y: np.ndarray, classes: bool) -> object:
    """Take up to 1,500 steps on 24 bags of at most 128 points, and stop 300 steps after the best on 15% of the bags."""
    torch.manual_seed(0)
    ranks = preprocessing.QuantileTransformer(n_quantiles=200, output_distribution="normal", subsample=20_000)
    points = torch.from_numpy(ranks.fit_transform(np.concatenate(bags))).clamp(-3.5, 3.5).float()
    inputs = points.split([len(bag) for bag in bags])
    targets = torch.from_numpy(y if classes else preprocessing.scale(y).astype(np.float32)[:, None])
    held, train = torch.randperm(len(y)).tensor_split([len(y) * 3 // 20])
    model = Pooling(points.shape[1], y.max() + 1 if classes else 1, attention)
    optimizer = torch.optim.AdamW(model.parameters(), 0.002, weight_decay=0.05, fused=True)
    loss, checks = nn.CrossEntropyLoss() if classes else nn.MSELoss(), []
    while len(checks) < 60 and (not checks or min(checks) in checks[-12:]):
        for batch in train[torch.randint(len(train), (25, 24))]:
            chosen = [inputs[i] for i in batch]
            optimizer.zero_grad()
            outputs = model([bag[torch.randint(len(bag), (128,))] if len(bag) > 128 else bag for bag in chosen])
            loss(outputs, targets[batch]).backward()
            optimizer.step()
        with torch.no_grad():
            checks.append(loss(model([inputs[i] for i in held]), targets[held]).item())
        if checks[-1] == min(checks):
            best = copy.deepcopy(model)
    return best


PEERS: list[Callable[[Arrays, np.ndarray, bool], object]] = [
    trees,
    linear,
    machine,
    partial(network, False),
    partial(network, True),
]
