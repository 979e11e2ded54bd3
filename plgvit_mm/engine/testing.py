"""The flags of ``plgvit test``, which the three upstream projects each apply in their own way."""

from pathlib import Path

from mmengine.config import Config, ConfigDict

from ..errors import UserError
from .config import datasets_of, evaluators_of, task_of


def for_testing(cfg: Config, checkpoint: str) -> None:
    if not cfg.get('test_dataloader'):
        raise UserError(f'{cfg.filename}: the config has no test_dataloader.')
    cfg.load_from, cfg.resume = checkpoint, False
    cfg.train_dataloader = cfg.train_cfg = cfg.optim_wrapper = cfg.param_scheduler = None


def set_tta(cfg: Config) -> None:
    if not cfg.get('tta_model') or not cfg.get('tta_pipeline'):
        raise UserError(f'{cfg.filename}: --tta needs tta_model and tta_pipeline in the config.')
    for dataset in datasets_of(cfg, 'test'):
        dataset.pipeline = cfg.tta_pipeline
    cfg.model = ConfigDict(cfg.tta_model, module=cfg.model)


def set_pictures(cfg: Config, show: bool, folder: str | None, wait_time: float) -> None:
    hook = cfg.get('default_hooks', {}).get('visualization')
    if not hook:
        raise UserError(f'{cfg.filename}: --show and --show-dir need default_hooks.visualization.')
    hook.update(show=show, wait_time=wait_time)
    folder = folder and str(Path(folder).absolute())
    task = task_of(cfg)
    if task == 'detection':
        hook.update(draw=True, test_out_dir=folder)
    elif task == 'classification':
        hook.update(enable=True, interval=1, out_dir=folder)
    else:
        hook.update(draw=True, interval=1)
        if folder:
            cfg.visualizer.save_dir = folder


def set_output(cfg: Config, out: str) -> None:
    """Save the predictions: a pickle, or for segmentation a folder of label images, as upstream does."""
    evaluators, task = evaluators_of(cfg, 'test'), task_of(cfg)
    if task == 'segmentation':
        evaluators[0].output_dir = out
        return
    if out.endswith('.json') and evaluators[0].type == 'BDD100KMetric':
        evaluators[0].submission = out
        return
    if not out.endswith(('.pkl', '.pickle')):
        raise UserError(f"--out {out}: the name must end in .pkl, or in .json for BDD100K's submission format.")
    dump = dict(type='DumpDetResults' if task == 'detection' else 'DumpResults', out_file_path=out)
    cfg.test_evaluator = [*evaluators, dump]
