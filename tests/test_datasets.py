import hashlib
import http.server
import io
import socket
import threading
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.io import savemat

from phasenet.datasets import aerosol, load_dataset, load_split
from phasenet.datasets.splits import divide
from phasenet.errors import InputError


def test_gama_is_embedded_and_credited():
    data = load_dataset("gama", target=["log_mass", "log_luminosity"])
    assert (len(data.bags), len(data.bags.points), data.ids[0]) == (3056, 28180, "100001")
    assert data.bags[0][1].tolist() == [-56.8, 0.0116] and data.targets[0].tolist() == [14.609, 11.756]
    assert not data.simulated and "Robotham" in data.note and "not an independent measurement" in data.note


def test_simulated_aerosol_has_the_shape_and_physics_of_the_real_one():
    data = load_dataset("aerosol_sim")
    pixels = data.bags.points.view(800, 100, 16)
    assert data.simulated and "simulated" in data.title
    assert pixels[..., :12].min() > 0 and pixels[..., :12].max() < 1000
    assert (pixels[..., 12:] == pixels[:, :1, 12:]).all()
    darkest_red = pixels[..., 2:12:4].mean(-1).min(1).values  # what haze brightens most visibly
    assert np.corrcoef(darkest_red, data.targets[:, 0])[0, 1] > 0.3
    assert torch.equal(load_dataset("aerosol_sim").bags.points, data.bags.points)


def test_simulated_clusters_follow_the_published_relations():
    split = load_split("dark_matter")
    data = split.train.dataset
    assert data.simulated and len(data.bags) == 15084 and data.targets.var() == pytest.approx(0.16, abs=0.01)
    assert [len(split.train), len(split.validation + split.calibration), len(split.test)] == pytest.approx(
        [9000, 3000, 3000], rel=0.02
    )
    assert sum(len(set(data.groups[part.index])) for part in vars(split).values()) == 5028
    log_sigma, log_mass = np.log10([bag.std() for bag in data.bags]), data.targets[:, 0] - 15
    slope, intercept = np.polyfit(log_mass, log_sigma, 1)
    assert (slope, 10**intercept) == pytest.approx((0.364, 1177), rel=0.03)
    assert 0.3 < np.log(10) * (log_sigma - slope * log_mass).std() / slope < 0.42
    clean, mixed = (load_dataset("dark_matter", num_clusters=50, interlopers=share) for share in (0, 0.2))
    assert len(clean.bags.points) / len(mixed.bags.points) == pytest.approx(0.8, abs=0.02)


def test_a_users_own_cluster_catalogue(tmp_path):
    (tmp_path / "mine.csv").write_text("bag,cluster,v_los,log_mass\na,1,-5,14\na,1,7,14\nb,1,3,14\nc,2,9,15\n")
    data = load_dataset("dark_matter", path=str(tmp_path / "mine.csv"))
    assert not data.simulated and data.ids == ["a", "b", "c"] and data.groups.tolist() == ["1", "1", "2"]


@pytest.mark.parametrize("seed", range(20))
def test_division_is_a_partition_that_keeps_groups_together(seed):
    rng = np.random.default_rng(seed)
    groups = rng.permutation(np.repeat(np.arange(count := rng.integers(4, 12)), rng.geometric(0.2, count)))
    data = replace(load_dataset("aerosol_sim", num_bags=len(groups), bag_size=1), groups=groups)
    parts = divide(data.everything(), list(rng.random(4) ** 3), seed)
    assert sorted(np.concatenate([part.index for part in parts])) == list(range(len(groups)))
    assert all(map(len, parts)) and sum(len(set(groups[part.index])) for part in parts) == count


def test_classes_are_spread_over_the_parts():
    data, labels = load_dataset("aerosol_sim", num_bags=201, bag_size=1), np.repeat([0.0, 1, 2], [180, 20, 1])
    data = replace(data, schema=replace(data.schema, classes=list("abc")), targets=labels[:, None])
    for seed in range(5):
        counts = [
            np.bincount(part.targets[:, 0].astype(int), minlength=3)[1:].tolist()
            for part in divide(data.everything(), [7, 1, 2], seed)
        ]
        assert counts == [[14, 1], [2, 0], [4, 0]]


def test_sampled_points_come_from_the_selected_bags():
    data = load_dataset("dark_matter", num_clusters=300)
    for subset in (data.everything()[::-3], data.everything()[5:9]):
        assert np.isin(subset.sample_points(), subset.gather().points).all()


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("nope", {}, "unknown data set"),
        ("gama", {"colour": 1}, "colour"),
        ("gama", {"absolute": ["speed"]}, "no column 'speed'"),
        ("gama", {"test_fraction": 0.9}, "no bags to train on"),
        ("table", {}, "dataset.path is not set"),
        ("aerosol_sim", {"num_bags": 2}, "too few bags"),
        ("dark_matter", {"interlopers": 1}, "dataset.interlopers"),
        ("dark_matter", {"target": "mass"}, "needs dataset.path"),
    ],
)
def test_bad_options(name, options, message):
    with pytest.raises(InputError, match=message):
        load_split(name, **options)


@pytest.fixture(scope="module")
def misr():
    """A simulated file in MISR1's layout."""
    number = np.arange(1, 801).repeat(100)
    rows = np.column_stack([number, np.random.default_rng(0).random((80_000, 16)), number / 1000])
    savemat(file := io.BytesIO(), {"MISR1": rows})
    return file.getvalue()


@pytest.fixture
def mirrors(misr, tmp_path, monkeypatch):
    """Point the loader at paths on a loopback server, and return the list of the requests that it gets."""
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_response(404 if self.path == "/absent" else 200)
            self.send_header("Content-Length", str(4 if self.path == "/wrong" else len(misr)))
            self.end_headers()
            self.wfile.write({"/good": misr, "/cut": misr[:999]}.get(self.path, b"oops"))

        def log_message(self, *_):
            pass

    def use(*paths, port=None):
        monkeypatch.setattr(
            aerosol, "MIRRORS", [f"http://127.0.0.1:{port or server.server_port}/{path}" for path in paths]
        )
        return requests

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(aerosol, "DATA", tmp_path / "absent")
    monkeypatch.setattr(aerosol, "BLOB_HASH", hashlib.sha1(b"blob %d\0" % len(misr) + misr).hexdigest())
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield use
        server.shutdown()


@pytest.mark.parametrize("first", ["absent", "wrong", "cut"])
def test_aerosol_falls_back_to_the_second_mirror_and_downloads_once(mirrors, misr, tmp_path, first):
    requests = mirrors(first, "good")
    split = load_split("aerosol")
    assert (len(split.fitting), len(split.test)) == (640, 160)
    assert set(split.test.index) == set(np.random.RandomState(29).permutation(800)[640:])
    assert split.test.targets[0, 0] == int(split.test.ids[0]) / 1000 and not split.test.dataset.simulated
    assert set(load_split("aerosol", authors_split=False).test.index) != set(split.test.index)
    assert requests == [f"/{first}", "/good"]
    assert [path.read_bytes() for path in (tmp_path / "cache/phasenet").iterdir()] == [misr]


def test_aerosol_replaces_a_damaged_cache(mirrors, misr, tmp_path):
    mirrors("good")
    (tmp_path / "cache/phasenet").mkdir(parents=True)
    (tmp_path / "cache/phasenet/MISR1.mat").write_bytes(misr[:500])
    assert len(load_dataset("aerosol").bags) == 800


def test_aerosol_prefers_a_local_copy(mirrors, misr, tmp_path):
    requests = mirrors("good")
    (tmp_path / "data").mkdir()
    (tmp_path / "data/MISR1.mat").write_bytes(misr)
    (tmp_path / "bad.mat").write_bytes(misr[:500])
    assert len(load_dataset("aerosol").bags) == len(load_dataset("aerosol", path="data/MISR1.mat").bags) == 800
    for path, message in ("bad.mat", "not a MAT file whose variable MISR1"), ("none.mat", "no file"):
        with pytest.raises(InputError, match=message):
            load_dataset("aerosol", path=path)
    assert not requests


@pytest.mark.parametrize("fault", ["refuses", "silent", "wrong"])
def test_aerosol_without_a_working_mirror_says_what_to_do(mirrors, tmp_path, monkeypatch, fault):
    monkeypatch.setattr(aerosol, "TIMEOUT", 0.2)
    with socket.socket() as other:
        other.bind(("127.0.0.1", 0))
        if fault == "silent":
            other.listen()
        mirrors("wrong", port=None if fault == "wrong" else other.getsockname()[1])
        with pytest.raises(InputError, match=r"(?s)http://127.*data/MISR1.mat.*dataset=aerosol_sim"):
            load_dataset("aerosol")
    assert not list(tmp_path.rglob("*.mat"))
