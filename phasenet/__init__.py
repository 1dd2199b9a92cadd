"""Learning and testing on bags of samples, with invariance to symmetric noise."""

from phasenet.bags import Bags
from phasenet.characteristic import ecf
from phasenet.layers import FourierLayer, PhaseLayer
from phasenet.models import load

__all__ = ["Bags", "FourierLayer", "PhaseLayer", "ecf", "load"]
__version__ = "0.1.0"
