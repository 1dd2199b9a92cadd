"""``python -m phasenet.export``: write a saved model as ONNX."""

from phasenet.cli import launch

if __name__ == "__main__":
    launch("export")
