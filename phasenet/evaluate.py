"""``python -m phasenet.evaluate``: score a saved model on any data set, under any noise."""

from phasenet.cli import launch

if __name__ == "__main__":
    launch("evaluate")
