"""Write the distilled backbone to a file at the end of a run."""

import json
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmengine.dist import is_main_process
from mmengine.hooks import Hook
from mmengine.model import is_model_wrapper
from mmengine.registry import HOOKS

from ..checkpoints.files import FORMAT, plain, write_checkpoint, write_safetensors
from ..checkpoints.sharing import without_private_values
from ..errors import UserError
from ..log import log_to_console
from ..version import __version__
from .cache import CachedViews
from .distiller import FeatureDistiller

if TYPE_CHECKING:
    from mmengine.runner import Runner


def check_writable(out: Path) -> None:
    """Refuse an output file that could not be written, so that a run fails at its start and not at its end."""
    if out.suffix.lower() not in ('.pth', '.pt', '.safetensors') or out.is_dir():
        raise UserError(f'{out}: the weights need a file name that ends in .pth or .safetensors.')
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=out.parent).close()
    except OSError as error:
        raise UserError(f'{out}: cannot write there: {error.strerror}.') from error


def _distiller_of(runner: 'Runner') -> FeatureDistiller:
    model: Any = runner.model
    return model.module if is_model_wrapper(model) else model


def _teacher_and_images(runner: 'Runner') -> dict[str, Any]:
    """Return the teacher's name and revision, and the number of images."""
    dataset: Any = runner.train_dataloader.dataset
    if isinstance(dataset, CachedViews):
        settings = dataset.index['settings']
        return dict(teacher=settings['teacher']['name'], revision=dataset.index['revision'], images=settings['images'])
    teacher = _distiller_of(runner).teacher
    if teacher is None:
        raise UserError(f'{runner.cfg.filename}: without model.teacher, the dataset must be CachedViews.')
    return dict(teacher=teacher.name, revision=teacher.revision, images=len(dataset))


def _describe_run(runner: 'Runner') -> dict[str, Any]:
    """Return the settings that are saved with the weights."""
    backbone_cfg = dict(runner.cfg.model.backbone)
    backbone_cfg.pop('init_cfg', None)  # It holds a local path.
    return dict(
        **_teacher_and_images(runner),
        backbone=backbone_cfg,
        steps=runner.iter,
        batch_size=runner.cfg.get('total_batch_size'),
        seed=runner.seed,
        version=__version__,
    )


@HOOKS.register_module()
class BackboneOutputHook(Hook):
    """Write the backbone without its heads after training, and refuse to resume a run with a different teacher.

    A ``.pth`` file has the run's settings and config in ``meta['plgvit']['distilled']``. A ``.safetensors`` file is
    meant for sharing. It has float16 weights and the settings as JSON under ``distilled`` in its metadata, but not the
    config, which holds local paths.

    Args:
        out: The file to write. By default it is ``backbone.pth`` in the work folder.
    """

    def __init__(self, out: str | None = None) -> None:
        self.out = out

    def _path(self, runner: 'Runner') -> Path:
        if self.out:
            return Path(self.out).expanduser()
        return Path(runner.work_dir, 'backbone.pth')

    def before_run(self, runner: 'Runner') -> None:
        check_writable(self._path(runner))

    def before_save_checkpoint(self, runner: 'Runner', checkpoint: dict[str, Any]) -> None:
        checkpoint['meta']['teacher'] = _teacher_and_images(runner)['teacher']

    def after_load_checkpoint(self, runner: 'Runner', checkpoint: dict[str, Any]) -> None:
        teacher = _teacher_and_images(runner)['teacher']
        saved_teacher = checkpoint.get('meta', {}).get('teacher', teacher)
        if saved_teacher != teacher:
            raise UserError(f'{runner.work_dir}: that run learns from {saved_teacher}. It cannot go on with {teacher}.')

    def after_train(self, runner: 'Runner') -> None:
        if not is_main_process():
            return
        path = self._path(runner)
        settings = _describe_run(runner)
        backbone = _distiller_of(runner).backbone
        weights = {key: value.cpu() for key, value in backbone.state_dict().items()}
        if path.suffix.lower() == '.safetensors':
            half_weights = {key: value.half() for key, value in weights.items()}
            shared_settings = without_private_values(plain(settings))  # A teacher may be a local folder.
            write_safetensors(half_weights, path, dict(distilled=json.dumps(shared_settings)))
        else:
            settings['config'] = runner.cfg.pretty_text
            meta = dict(plgvit=dict(format=FORMAT, distilled=plain(settings)))
            write_checkpoint(dict(state_dict=weights, meta=meta), path)
        log_to_console(f'Wrote the backbone to {path}. Fine-tune it with --pretrained.')
