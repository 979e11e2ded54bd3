"""Running over the inputs. Each result is written as it comes, so a bad file or an interruption loses no other."""

import json
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from ..datasets.images import IMAGE_SUFFIXES, UNREAD_SUFFIXES, files_below, read_image, write_image
from ..engine.predict import Predictor
from ..errors import UserError, blame, some
from .results import Result, predict
from .video import VIDEO_SUFFIXES, Recorder, Video

RESULTS = 'predictions.jsonl'
_FOLDERS = ('pictures', 'masks')


def find_inputs(sources: Sequence[Path], out_dir: Path) -> dict[Path, Path]:
    """Each input file, with the name of its outputs, less their suffix."""
    outputs = [(out_dir / name).resolve() for name in _FOLDERS]
    if (there := [path for path in outputs if path.exists()]) and not (out_dir / RESULTS).exists():
        raise UserError(f'{there[0]}: plgvit infer did not write this, and will not replace it. Change --out-dir.')
    names: dict[Path, Path] = {}
    for source in sources:
        if not source.exists():
            raise UserError(f'{source}: no such file or folder.')
        files = files_below(source, IMAGE_SUFFIXES | VIDEO_SUFFIXES | UNREAD_SUFFIXES) if source.is_dir() else [source]
        files = [path for path in files if not any(map(path.resolve().is_relative_to, outputs))]
        if not files:
            raise UserError(f'{source}: no image or video here, other than earlier results.')
        top = source if source.is_dir() else source.parent
        below = Path(source.absolute().name if len(sources) > 1 and source.is_dir() else '')
        names |= {path: below / path.relative_to(top) for path in files}
    stems = Counter(name.with_suffix('') for name in names.values())
    names = {path: name if stems[name.with_suffix('')] > 1 else name.with_suffix('') for path, name in names.items()}
    uses = Counter(names.values())
    if clash := [path for path, name in names.items() if uses[name] > 1]:
        raise UserError(f'{some(clash)} have the same name, so one result would replace another. Give their folders.')
    return names


class Job:
    def __init__(self, predictor: Predictor, out_dir: Path, threshold: float) -> None:
        self.predictor, self.out_dir, self.threshold = predictor, out_dir, threshold

    def _predict(self, path: Path, image: np.ndarray) -> Result:
        with blame(path):
            return predict(self.predictor, image, self.threshold)

    def _save(self, kind: str, name: str, image: np.ndarray | None) -> dict[str, str]:
        if image is None:
            return {}
        try:
            write_image(self.out_dir / f'{kind}s' / name, image)
        except UserError as error:  # no fault of this input, and the next would fare no better
            raise OSError(str(error)) from error
        return {kind: f'{kind}s/{name}'}

    def _image(self, path: Path, name: Path) -> Iterator[dict[str, Any]]:
        result = self._predict(path, read_image(path))
        picture = self._save('picture', f'{name}.jpg', result.picture)
        yield picture | self._save('mask', f'{name}.png', result.mask) | result.record

    def _video(self, path: Path, name: Path) -> Iterator[dict[str, Any]]:
        video, picture = Video(path), f'pictures/{name}.mp4'
        with closing(Recorder(self.out_dir / picture, video.rate)) as recorder:
            for index, frame in enumerate(tqdm(video, path.name, video.count or None, leave=False, unit='frame')):
                result = self._predict(path, frame)
                recorder.add(result.picture)
                mask = self._save('mask', f'{name}/{index:06}.png', result.mask)
                yield dict(frame=index, picture=picture) | mask | result.record

    def run(self, inputs: dict[Path, Path]) -> list[Path]:
        """Return the inputs that failed."""
        failed = []
        self.out_dir.mkdir(parents=True, exist_ok=True)
        with (self.out_dir / RESULTS).open('w', buffering=1) as stream:
            for path, name in tqdm(inputs.items(), unit='file'):
                try:
                    for record in (self._video if path.suffix.lower() in VIDEO_SUFFIXES else self._image)(path, name):
                        print(json.dumps(dict(file=str(path), **record)), file=stream)
                except UserError as error:
                    failed.append(path)
                    tqdm.write(str(error), sys.stderr)
                    print(json.dumps(dict(file=str(path), error=str(error))), file=stream)
        return failed
