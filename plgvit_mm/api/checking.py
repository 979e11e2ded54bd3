"""Checks a config's data for problems before training."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from ..errors import UserError, counted, reraise_as_user_error
from ..outputs import is_marked, output_file
from .common_options import ConfigFile, ConfigOptions, DataRoot
from .options import File, Option, name_of, validated
from .values import BOOLEAN, FOLDER

if TYPE_CHECKING:
    from mmengine.config import Config, ConfigDict

_MAX_OPENED = 5000  # images of each split


@dataclass(frozen=True)
class Checked:
    """The result of :func:`check`. Printing it shows what the command prints.

    Attributes:
        errors: A paragraph for each kind of error.
        warnings: A paragraph for each kind of warning.
        unit: What ``counts`` counts: objects, pixels or images.
        counts: For each split, the count of each class.
        images: The number of images in each split.
        opened: The number of images in each split that were opened.
        samples: The picture of training samples, or ``None`` if an error prevented it.
        location: The folders that the data is in.
    """

    errors: list[str]
    warnings: list[str]
    unit: str
    counts: dict[str, dict[str, int]]
    images: dict[str, int]
    opened: dict[str, int]
    samples: Path | None
    location: str

    def __str__(self) -> str:
        paragraphs = [f'Data in {self.location}'] if self.location else []
        paragraphs.append(self._table())
        paragraphs += [f'Warning: {text}' for text in self.warnings]
        paragraphs += [f'Error: {text}' for text in self.errors]
        ending = f'{counted(len(self.errors), "error")}, {counted(len(self.warnings), "warning")}.'
        if self.samples:
            ending = f'Training samples, as the model will see them: {self.samples}\n{ending}'
        return '\n\n'.join([*paragraphs, ending])

    def _table(self) -> str:
        from ..tables import format_table

        rows = []
        class_names = next(iter(self.counts.values()), {})
        for name in class_names:
            printable_name = name if name.isprintable() else repr(name)
            cells = [f'{counts[name]:,}' for counts in self.counts.values()]
            rows.append([f'  {printable_name}', *cells])
        rows.append(['Images in all', *[f'{count:,}' for count in self.images.values()]])
        if self.opened != self.images:
            rows.append(['Images opened', *[f'{count:,}' for count in self.opened.values()]])
        return format_table([self.unit, *self.images], rows)


@validated
def check(
    config: ConfigFile,
    *,
    data_root: DataRoot = None,
    options: ConfigOptions = None,
    out_dir: Annotated[File | None, Option(FOLDER, 'the folder for samples.jpg (default: work_dirs/CONFIG)')] = None,
    all_images: Annotated[
        bool, Option(BOOLEAN, f'open every image, not only {_MAX_OPENED:,} of each split', flag='--all')
    ] = False,
    force: Annotated[bool, Option(BOOLEAN, 'replace a samples.jpg in a folder of your own')] = False,
) -> Checked:
    """Look for problems in a config's data, count the classes, and save a picture of training samples.

    Returns:
        The errors, the warnings and the counts. An error in the data is returned, not raised.
    """
    from mmengine.registry import DATASETS

    from ..config.loading import load_config, set_work_dir
    from ..data.checks.audit import Audit
    from ..data.checks.findings import Level
    from ..data.images import write_image
    from ..engine.building import in_scope
    from ..engine.layout import check_layout
    from ..engine.work_folder import mark_if_ours
    from ..patches.applying import patches_for_run
    from ..tasks import task_for
    from ..tasks.samples import sample_sheet

    cfg = load_config(os.fspath(config), options, name_of(data_root))
    task = task_for(cfg)
    dataset_configs = _dataset_configs(cfg)
    check_layout(cfg, list(dataset_configs))

    samples = None
    with in_scope(cfg), patches_for_run(cfg.default_scope):
        datasets = {}
        for split, dataset_config in dataset_configs.items():
            with reraise_as_user_error(f'{cfg.filename}: {split}_dataloader'):
                datasets[split] = DATASETS.build(dataset_config)
        if getattr(datasets.get('test'), 'split', None) == 'val' and 'val' in datasets:
            del datasets['test']  # the index has no test split
        audit = Audit(cfg.model, datasets, None if all_images else _MAX_OPENED, decode=True)

        if not audit.findings.describe(Level.FATAL):
            first_dataset = next(iter(datasets.values()))
            with reraise_as_user_error(f'{cfg.filename}: the pipeline'):
                picture = sample_sheet(first_dataset, audit.classes, task=task)
            set_work_dir(cfg, name_of(out_dir))
            mark_if_ours(cfg.work_dir)
            samples = Path(cfg.work_dir, 'samples.jpg')
            samples = output_file(samples, samples, force or is_marked(cfg.work_dir))
            write_image(samples, picture)

    counts = {}
    for split in audit.images:
        counts[split] = {name: audit.counts[split][index] for index, name in enumerate(audit.classes)}
    return Checked(
        errors=audit.findings.describe(Level.FATAL, Level.ERROR),
        warnings=audit.findings.describe(Level.WARNING),
        unit=task.unit,
        counts=counts,
        images=dict(audit.images),
        opened={split: audit.opened[split] for split in audit.images},
        samples=samples,
        location=audit.location,
    )


def _dataset_configs(cfg: 'Config') -> dict[str, 'ConfigDict']:
    """Return the dataset config of each split. The test split is left out if it is the validation split."""
    from ..config.loading import SPLITS

    configs = {}
    for split in SPLITS:
        dataloader = cfg.get(f'{split}_dataloader')
        if dataloader:
            configs[split] = dataloader.dataset
    if not configs:
        raise UserError(f'{cfg.filename}: the config has no train_dataloader.')
    if 'test' in configs and configs['test'] == configs.get('val'):
        del configs['test']
    return configs
