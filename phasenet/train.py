"""``python -m phasenet.train``: fit a model, score it, and write the run's folder."""

from phasenet.cli import launch

if __name__ == "__main__":
    launch("train")
