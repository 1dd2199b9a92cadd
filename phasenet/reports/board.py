"""A run's summaries for TensorBoard."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from matplotlib.image import imread
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.utils.tensorboard import SummaryWriter
from torch.utils.tensorboard.summary import hparams

from phasenet.evaluation.assessment import Assessment
from phasenet.reports.text import flatten

__all__ = ["log_results", "read_losses"]


def read_losses(folder: Path) -> dict[str, dict[int, float]]:
    """Return the training and the validation loss of each epoch that a run logged."""
    events = EventAccumulator(str(folder), {"scalars": 0}, purge_orphaned_data=False).Reload()
    tags = [tag for tag in ("train/loss", "validation/loss") if tag in events.Tags()["scalars"]]
    return {tag: dict(sorted({own.step + 1: own.value for own in events.Scalars(tag)}.items())) for tag in tags}


def log_results(folder: Path, result: Assessment, config: Mapping[str, Any], images: Mapping[str, bytes]) -> None:
    """Log the final scores, the figures, and the settings for the hparams tab."""
    metrics = result.metrics
    error = metrics["error"]
    scores = {f"test/{name}": value for name, value in metrics["test"].items() if name not in ("mse", "targets")}
    scores[f"test/mean_predictor_{error}"] = metrics["mean_predictor"][error]
    scores[f"validation/final_{error}"] = metrics["validation"][error]
    settings = {name: value if isinstance(value, int | float | str) else str(value) for name, value in flatten(config)}
    settings = {name: value for name, value in settings.items() if name.startswith(("model.", "seed", "trainer.max"))}
    with SummaryWriter(folder) as board:
        # Without the experiment's own summary, TensorBoard builds its columns from all the runs, not just from one.
        _, *session = hparams({"dataset": result.test.dataset.title, **settings}, {})
        for summary in session:
            board._get_file_writer().add_summary(summary)
        for name, value in scores.items():
            if value is not None:
                board.add_scalar(name, value)
        for name, image in images.items():
            board.add_image(name, imread(io.BytesIO(image))[..., :3], dataformats="HWC")
