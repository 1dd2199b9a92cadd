"""``python -m phasenet.compare``: do two samples differ, or is one only noisier?"""

from phasenet.cli import launch

if __name__ == "__main__":
    launch("compare")
