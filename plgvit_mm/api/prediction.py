"""Predicts on images, folders and videos, and saves the results as files."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Annotated

from ..errors import counted
from ..outputs import OutputFolder, is_marked
from .common_options import Amp, CheckpointConfig, CheckpointOrOnnx, ConfigOptions, Device, Tile
from .options import File, Option, validated
from .values import BOOLEAN, FILE, FOLDER, Choice, ListOf, Number

WRITABLE_FORMATS = ('coco', 'yolo', 'voc', 'labelme')
_DEFAULT_FOLDER = 'predictions'


@dataclass(frozen=True)
class Predictions:
    """The result of :func:`infer`. Printing it shows what the command prints.

    Attributes:
        out_dir: The folder with the results.
        outputs: The names of the files and folders in it.
        done: The input files that have a result.
        failed: The input files that failed, wholly or in part. ``predictions.jsonl`` has the causes.
        threshold: The lowest score of a detection that was kept, or ``None`` if the model is not a detector.
    """

    out_dir: Path
    outputs: list[str]
    done: list[Path]
    failed: list[Path]
    threshold: float | None

    def __str__(self) -> str:
        summary = f'Predicted on {counted(len(self.done), "file")}'
        if self.threshold is not None:
            summary += f', keeping objects with a score of {self.threshold:.3g} or more'
        return f'{summary}.\nSaved in {self.out_dir}: {", ".join(self.outputs)}'


@validated
def infer(
    checkpoint: CheckpointOrOnnx,
    inputs: Annotated[
        File | Sequence[File], Option(ListOf(FILE, 'a path or a list of paths'), 'images, videos, or folders of them')
    ],
    config: CheckpointConfig = None,
    *,
    out_dir: Annotated[
        File | None, Option(FOLDER, 'the folder for the results (default: predictions, then predictions_2, and so on)')
    ] = None,
    force: Annotated[bool, Option(BOOLEAN, "replace an earlier run's results in the folder")] = False,
    score_thr: Annotated[
        float | None,
        Option(
            Number('a number from 0 to 1', 0, 1),
            'the lowest score of a detection (default: the threshold that validation chose, or else 0.3)',
        ),
    ] = None,
    tile: Tile = None,
    tta: Annotated[bool, Option(BOOLEAN, "merge a detector's results for mirrored and rescaled images")] = False,
    save: Annotated[
        str | None, Option(Choice(WRITABLE_FORMATS), 'also save the detected objects as labels in this format')
    ] = None,
    pictures: Annotated[
        bool, Option(BOOLEAN, 'skip drawing the results (in Python, pictures=False)', flag='--no-pictures')
    ] = True,
    amp: Amp = False,
    device: Device = None,
    options: ConfigOptions = None,
    _while_loading: Callable[[], AbstractContextManager[None]] = nullcontext,  # lets the command start faster
) -> Predictions:
    """Predict on images, folders or videos, and save pictures, counts and JSON results.

    To get the results as arrays instead, use ``load(checkpoint).predict(images)``.

    Returns:
        Where the results are, and which files failed. A file that cannot be read does not stop the others.
    """
    from ..inference.inputs import find_inputs
    from ..inference.run import COUNTS, PICTURES, RESULTS, InferenceRun
    from .loading import load

    sources = [inputs] if isinstance(inputs, str | PathLike) else inputs
    files = find_inputs([Path(source) for source in sources])
    OutputFolder(out_dir, _DEFAULT_FOLDER, [RESULTS, COUNTS], force)  # to refuse it before the model has loaded
    with _while_loading():
        model = load(checkpoint, config, device=device, amp=amp, options=options)
    run = InferenceRun(model, score_thr, pictures, save=save, tile=tile, tta=tta)

    replaced = list(run.outputs)
    if force and not pictures and is_marked(out_dir or _DEFAULT_FOLDER):
        replaced.append(PICTURES)  # Old pictures would contradict the new counts.
    folder = OutputFolder(out_dir, _DEFAULT_FOLDER, replaced, force, inputs=[checkpoint, *files]).create()
    failed = run.run(files, folder)

    threshold = None
    if model.backend.kind.thresholded:
        threshold = model.threshold if score_thr is None else score_thr
    failed_files = set(failed)
    done = [path for path in files if path not in failed_files]
    return Predictions(folder, run.outputs, done, failed, threshold)
