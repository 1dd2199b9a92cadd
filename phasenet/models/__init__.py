"""Models that map raw bags to predictions, and their saved form."""

from phasenet.models.model import BagModel
from phasenet.models.origin import Origin
from phasenet.models.prediction import Prediction
from phasenet.models.settings import MODELS, Settings, model_settings
from phasenet.models.storage import load, save

__all__ = ["MODELS", "BagModel", "Origin", "Prediction", "Settings", "load", "model_settings", "save"]
