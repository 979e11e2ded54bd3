"""Pack a checkpoint of configs/pretrain_nano_detector.py into the file that the package ships.

    python tools/pack_weights.py CHECKPOINT plgvit_mm/pretrained/nano-detector.safetensors

The file holds the averaged weights in float16, and what prediction needs: the model's config, the test pipeline, the
classes and the score threshold. It holds no dataset, path or optimiser state, and nothing that only the feature loss
needs.
"""

import argparse
import copy
import json
import sys
from pathlib import Path
from typing import Any

from mmengine.config import Config
from torch import Tensor

from plgvit_mm.checkpoints.embedded import config_in
from plgvit_mm.checkpoints.files import FORMAT, META_KEY, write_safetensors
from plgvit_mm.checkpoints.fitting import read_model_checkpoint, saved_classes
from plgvit_mm.config.loading import pipeline_for_predicting
from plgvit_mm.errors import UserError

TEST_SIZE = 320


def config_for_predicting(training_cfg: Config) -> Config:
    """Return the model and the test pipeline alone, with upstream's classes in place of those for training."""
    model = copy.deepcopy(training_cfg.model)
    model.type = 'GFL'
    del model['teacher_channels']
    del model['feature_loss_weight']
    model.bbox_head.type = 'GFLHead'
    pipeline = copy.deepcopy(pipeline_for_predicting(training_cfg))
    for step in pipeline:
        if step['type'] == 'Resize':
            step['scale'] = (TEST_SIZE, TEST_SIZE)
    test_dataloader = dict(dataset=dict(pipeline=pipeline))
    return Config(dict(default_scope=training_cfg.default_scope, model=model, test_dataloader=test_dataloader))


def in_float16(weights: dict[str, Tensor], source: str) -> dict[str, Tensor]:
    """Convert the floating-point tensors, and raise if one is not finite afterwards."""
    converted = {}
    for key, tensor in weights.items():
        converted[key] = tensor.half() if tensor.is_floating_point() else tensor
        if not converted[key].isfinite().all():
            raise UserError(f'{source}: {key} is not finite in float16.')
    return converted


def pack(source: str, out: Path) -> dict[str, Any]:
    """Write the packed file, and return its metadata.

    Args:
        source: A training checkpoint. With ``EMAHook``, its ``state_dict`` already holds the averaged weights.
        out: The safetensors file to write.
    """
    if out.suffix != '.safetensors':
        raise UserError(f'{out}: the name must end in .safetensors.')
    checkpoint = read_model_checkpoint(source)
    training_cfg = config_in(checkpoint, source)  # which leaves out the starting weights' path
    classes = saved_classes(checkpoint)
    if training_cfg.model.type != 'FeatureLossGFL' or not classes:
        raise UserError(f'{source}: not a checkpoint of configs/pretrain_nano_detector.py.')
    meta = dict(
        cfg=config_for_predicting(training_cfg).pretty_text,
        dataset_meta=dict(classes=classes),
        plgvit=dict(format=FORMAT, score_thr=checkpoint['meta'].get('plgvit', {}).get('score_thr')),
    )
    weights = {key: value for key, value in checkpoint['state_dict'].items() if not key.startswith('feature_head.')}
    write_safetensors(in_float16(weights, source), out, {META_KEY: json.dumps(meta)})
    return meta


def main() -> None:
    """Run the command."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument('checkpoint', help='a .pth file of plgvit train')
    parser.add_argument('out', type=Path, help='the .safetensors file to write')
    args = parser.parse_args()
    try:
        meta = pack(args.checkpoint, args.out)
    except UserError as error:
        sys.exit(str(error))
    threshold = meta['plgvit']['score_thr']
    print(f'Wrote {args.out} ({args.out.stat().st_size / 1e6:.1f} MB).')
    if threshold is None:
        print('The checkpoint was saved before any validation, so it has no score threshold.')
    else:
        print(f'The score threshold is {threshold:.3g}.')


if __name__ == '__main__':
    main()
