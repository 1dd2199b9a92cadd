"""The aerosol data MISR1 of Wang, Lan and Vucetic (2012), from a local copy or a mirror."""

import hashlib
import http.client
import io
import logging
import threading
import urllib.request
from pathlib import Path
from queue import SimpleQueue

import numpy as np

from phasenet.errors import InputError
from phasenet.ops.bags import Bags
from phasenet.options import checked
from phasenet.schema import Schema
from phasenet.system.files import DATA, atomic
from phasenet.system.platforms import cache_folder
from phasenet.tables.dataset import Dataset

__all__ = ["load_aerosol"]

FILE = "MISR1.mat"
MIRRORS = (
    "https://raw.githubusercontent.com/hcllaw/phase_learn/82905cebbc3569a157b4de7252b2d722f75b8337/data/MISR1.mat",
    "https://raw.githubusercontent.com/Han1Mar/stb_kme/908ba5c7611571e6b559a23c56db159fe5f0eb90"
    "/KME_estimation/Results/aod_kme/Data/MISR1.mat",
)
BLOB_HASH = "cf7b9876140f1a5ec5c656ab43fa5a0244fd75ea"
TIMEOUT = 4.0  # seconds of silence from a mirror
BAG_SIZE, FEATURES = 100, 16

log = logging.getLogger(__name__)


def _is_genuine(content: bytes) -> bool:
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest() == BLOB_HASH  # as git hashes a file


def _fetch(url: str) -> bytes:
    """Download a file. A socket's timeout does not cover the look-up of its host, hence the thread."""
    answers: SimpleQueue[http.client.HTTPResponse | Exception] = SimpleQueue()

    def connect() -> None:
        try:
            answers.put(urllib.request.urlopen(url, timeout=TIMEOUT))
        except Exception as error:
            answers.put(error)

    thread = threading.Thread(target=connect, daemon=True)
    thread.start()
    thread.join(TIMEOUT)
    answer = TimeoutError("no answer") if answers.empty() else answers.get()
    if isinstance(answer, Exception):
        raise answer
    with answer:
        return answer.read()


def _download(target: Path) -> bytes:
    log.info("Downloading %s to %s", FILE, target)
    failures = []
    for url in MIRRORS:
        try:
            content = _fetch(url)
        except (OSError, http.client.HTTPException) as error:
            failures.append(f"  {url}\n    ({error})")
            continue
        if _is_genuine(content):
            with atomic(target) as temporary:
                temporary.write_bytes(content)
            return content
        failures.append(f"  {url}\n    (what it sent has the wrong hash)")
    raise InputError(
        "\n".join([f"{FILE} could not be downloaded. Get it from one of", *failures])
        + f"\nand save it as {target} or data/{FILE}, or pass dataset.path=FILE."
        + "\ndataset=aerosol_sim, which is simulated, runs offline."
    )


def _find(path: str | None) -> tuple[Path, bytes]:
    """Return the file's place and content: the user's own copy if there is one, and otherwise the cache's."""
    if path is not None and not Path(path).expanduser().is_file():
        raise InputError(f"dataset.path: there is no file {path}")
    for copy in [Path(path).expanduser()] if path else [Path("data", FILE), DATA / FILE]:
        if copy.is_file():
            return copy, copy.read_bytes()
    cached = cache_folder() / FILE
    return cached, content if cached.is_file() and _is_genuine(content := cached.read_bytes()) else _download(cached)


def load_aerosol(path: str | None = None, authors_split: bool = True) -> Dataset:
    """Load MISR1: 800 bags of 100 pixels with 16 features, labelled with the aerosol optical depth.

    Args:
        path: A MAT file of the same layout. By default ``data/MISR1.mat``, or else a download into the user's cache.
        authors_split: Test on the 160 bags that the paper's authors test on in their code.
    """
    from scipy.io import loadmat

    file, content = _find(checked("dataset.path", path, str | None))
    try:
        rows = np.asarray(loadmat(io.BytesIO(content))["MISR1"], np.float64).reshape(-1, BAG_SIZE, FEATURES + 2)
        if (rows[:, :, [0, -1]] != rows[:, :1, [0, -1]]).any():
            raise ValueError(f"the bag number or the label changes within a run of {BAG_SIZE} rows")
        bags = Bags.from_dense(rows[:, :, 1:-1])
    except Exception as error:  # SciPy raises many kinds for a damaged file
        raise InputError(
            f"{file} is not a MAT file whose variable MISR1 holds runs of {BAG_SIZE} rows of bag number, {FEATURES} "
            f"features and label ({type(error).__name__}: {error})"
        ) from None
    assigned = None
    if checked("dataset.authors_split", authors_split, bool):
        position = np.random.RandomState(29).permutation(len(bags)).argsort()
        assigned = np.where(position < 0.8 * len(bags), "train", "test")
    return Dataset(
        name="aerosol",
        schema=Schema([f"x{number}" for number in range(1, FEATURES + 1)], ["aod"]),
        bags=bags,
        targets=rows[:, 0, -1:].copy(),
        ids=[f"{number:.15g}" for number in rows[:, 0, 0]],
        assigned=assigned,
        note="MISR1: Wang, Lan and Vucetic 2012."
        if _is_genuine(content)
        else f"{file} is not the published MISR1 file.",
    )
