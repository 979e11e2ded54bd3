"""Writing a config for a labelled folder."""

import os
import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..checkpoints.classes import describe_matches
from ..checkpoints.files import read_safetensors_meta
from ..data.assigning import place_of
from ..data.discover import TITLES, discover
from ..data.facts import Survey
from ..data.survey import survey
from ..data.tree import Answers, Tree
from ..errors import UserError, abridged
from ..files import write_text
from ..scaffold.config_file import config_text
from ..scaffold.plan import choose, default_model
from ..scaffold.start import Start, choose_start, prefer_whole_model
from ..shipped import find_weights
from ..tasks import BY_NAME, TASK_OF
from ..tasks.base import Plan
from .loading import File, name_of


@dataclass(frozen=True)
class Initialised:
    """What ``init`` found and chose. It serves as the config's path, and as text it is what the command prints."""

    config: Path
    found: Survey
    plan: Plan
    start: Start

    def __fspath__(self) -> str:
        return str(self.config)

    def __str__(self) -> str:
        found, plan = self.found, self.plan
        lines = [f'Found {TITLES[found.format]} in {found.root}']
        for split, parts in found.splits.items():
            prefixes = [dict(part.get('data_prefix', {})) for part in parts]
            images = abridged(dict.fromkeys(prefix.pop('img', '.') for prefix in prefixes))
            places = (next(iter(prefix.values()), place_of(part)) for prefix, part in zip(prefixes, parts, strict=True))
            labels = abridged(dict.fromkeys(places))
            lines.append(f'  {split:<8}{found.images[split]:,} images from {images}, labelled in {labels}')
        lines.append(f'  splits  from {found.splits_from}')
        lines.append(
            f'  classes {len(found.classes)}, from {found.classes_from}: {abridged(map(repr, found.classes), 12)}'
        )
        if found.mask_values:
            lines.append(
                f'  values  {abridged(found.mask_values, 12)}; ignored: {abridged(found.ignore_values) or "none"}'
            )
        size = f'tiles of {plan.tile} pixels, seen at {plan.image_size}' if plan.tile else f'{plan.image_size} pixels'
        lines += [
            f'  unused  {found.unused:,} image files',
            f'Chose\n  model   {plan.model}, for {plan.task} (--task, --model)',
            *self._start_lines(),
            f'  images  {size}, of typically {found.size[1]}×{found.size[0]} (--image-size, --tile)',
            f'  length  {plan.epochs} epochs at {plan.batch} images a step: {plan.steps:,} steps '
            '(--epochs, --batch-size)',
            *(f'Note: {note}' for note in (*found.notes, *plan.notes)),
            f'Wrote {self.config}. Next: plgvit check {shlex.quote(str(self.config))}',
        ]
        return '\n'.join(lines)

    def _start_lines(self) -> list[str]:
        start = self.start
        backbone = start.backbone if start.is_timm else f'PLG-ViT {start.backbone}'
        lines = [f'  start   {backbone}, {start.reason} (--backbone, --pretrained, --scratch)']
        if start.weights and start.whole_model:
            known_classes = read_safetensors_meta(find_weights(start.weights))['dataset_meta']['classes']
            lines.append(f'          {describe_matches(known_classes, self.found.classes)}')
        return lines


def _inside(root: Path, flag: str, names: Sequence[File]) -> list[Path]:
    paths = []
    for name in [names] if isinstance(names, (str, os.PathLike)) else names:
        places = Path(os.path.abspath(root / name)), Path(os.path.abspath(name))
        if not (found := [path for path in places if path.exists() and path.is_relative_to(root)]):
            raise UserError(f'--{flag} {name}: no such file or folder in {root}.')
        paths.append(found[0])
    return paths


def init(
    data: File,
    out: File | None = None,
    *,
    force: bool = False,
    task: str | None = None,
    model: str | None = None,
    backbone: str | None = None,
    size: str | None = None,
    pretrained: File | None = None,
    scratch: bool = False,
    image_size: int | None = None,
    tile: int | None = None,
    batch_size: int | None = None,
    epochs: int | None = None,
    format: str | None = None,
    labels: Sequence[File] = (),
    images: Sequence[File] = (),
    lists: Sequence[File] | None = None,
    classes: Sequence[str] = (),
    ignore_value: Collection[int] | None = None,
    columns: str | None = None,
    mask_by: str | None = None,
    mask_cut: int | None = None,
    use_crowds: bool = False,
    val_fraction: float = 0.2,
) -> Initialised:
    """Write a config for a labelled folder, which is left untouched. The arguments are the flags of ``plgvit init``.

    An empty ``lists`` or ``ignore_value`` stands for the flag's ``none``.
    """
    root = Path(os.path.abspath(os.path.expanduser(data)))
    if not root.is_dir():
        raise UserError(f'{data}: not a folder. Give the folder that holds the images and their labels.')
    out = Path(out or f'{root.name}.py')
    if out.suffix != '.py':
        raise UserError(f'--out {out}: the name of a config must end in .py.')
    if os.path.lexists(out) and not force:
        raise UserError(f'{out}: it exists. Choose another --out, or replace it with --force.')
    if not 0 < round(val_fraction, 6) < 1:
        raise UserError('--val-fraction must be above 0 and below 1.')
    for name, value, known in (('task', task, BY_NAME), ('model', model, TASK_OF)):
        if value is not None and value not in known:
            raise UserError(f'--{name} must be one of {", ".join(known)}, not {value!r}.')
    if model and task and task != TASK_OF[model]:
        raise UserError(f'--model {model} is for --task {TASK_OF[model]}, not {task}.')
    task = TASK_OF[model] if model else task
    if backbone and size and backbone != size:
        raise UserError(f'--backbone {backbone} and --size {size} name different backbones. Give one of them.')
    start = choose_start(backbone or size, name_of(pretrained), scratch)
    listed = None if lists is None else _inside(root, 'lists', lists)
    answers = Answers(format, _inside(root, 'images', images), listed, (), None, columns, mask_by, mask_cut, use_crowds)
    tree = Tree(root, _inside(root, 'labels', labels), answers)
    found = survey(tree, discover(tree, task, format), classes, ignore_value, val_fraction)
    model = model or default_model(found, task)
    if not pretrained and not scratch:
        start = prefer_whole_model(start, model)
    plan = choose(found, model, start.size, image_size, batch_size, epochs, start.weights, tile)
    write_text(out, config_text(found, plan, start))
    return Initialised(out, found, plan, start)
