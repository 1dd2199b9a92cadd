"""Two-sample tests and distances, with and without invariance to symmetric noise."""

from phasenet.twosample.comparison import Comparison, compare
from phasenet.twosample.distances import mmd, paired_mmd, pairwise_distances, phase_discrepancy
from phasenet.twosample.embedding import me_test, sme_test
from phasenet.twosample.looks import fourier_test, phase_test
from phasenet.twosample.phd import phd_test
from phasenet.twosample.resampling import TestResult

__all__ = [
    "Comparison",
    "TestResult",
    "compare",
    "fourier_test",
    "me_test",
    "mmd",
    "paired_mmd",
    "pairwise_distances",
    "phase_discrepancy",
    "phase_test",
    "phd_test",
    "sme_test",
]
