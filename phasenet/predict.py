"""``python -m phasenet.predict``: apply a saved model to a table of new bags."""

from phasenet.cli import launch

if __name__ == "__main__":
    launch("predict")
