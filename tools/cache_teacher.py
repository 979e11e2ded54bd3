"""Store the teacher's features of each photo, for the feature loss of configs/pretrain_nano_detector.py.

    python tools/cache_teacher.py data/photos

It reads the folder `images` there, and writes one file of about 150 kB for each photo into the folder `teacher`. Run it
again after an interruption, and it keeps the finished files.
"""

import argparse
import math
import sys
from pathlib import Path

import numpy as np
import torch
from mmengine.device import get_device
from PIL import Image
from torchvision.transforms.functional import to_tensor
from tqdm import tqdm

from plgvit_mm.distill.teacher import STRIDE, Teacher
from plgvit_mm.errors import UserError
from plgvit_mm.ops.precision import has_fast_bfloat16

CELLS = 192  # in each feature map, whatever the photo's shape. The student has as many in a crop.


def features_of(photo: Path, teacher: Teacher) -> np.ndarray:
    """Return the teacher's last feature map of a whole photo, as ``(rows, columns, channels)`` in float16."""
    with Image.open(photo) as image:
        cell_side = math.sqrt(image.width * image.height / CELLS)
        columns = max(1, round(image.width / cell_side))
        rows = max(1, round(image.height / cell_side))
        resized = image.convert('RGB').resize((columns * STRIDE, rows * STRIDE))
    device = torch.device(get_device())
    dtype = torch.bfloat16 if has_fast_bfloat16(device) else torch.float32
    batch = to_tensor(resized).unsqueeze(0).to(device)
    feature_map = teacher(batch, dtype)[-1][0]
    return feature_map.permute(1, 2, 0).half().contiguous().cpu().numpy()


def write_features(root: Path, teacher_name: str) -> None:
    """Write ``root/teacher/NAME.npy`` for each ``root/images/NAME.jpg`` that has none yet."""
    photos = sorted(root.glob('images/*.jpg'))
    if not photos:
        raise UserError(f'{root}: there are no photos in its folder images. Run tools/prepare_photos.py first.')
    teacher = Teacher(teacher_name)
    teacher.model.set_attn_implementation('eager')  # a CPU's fused attention is slow in bfloat16
    folder = root / 'teacher'
    folder.mkdir(exist_ok=True)
    unfinished = folder / 'unfinished.npy'
    for photo in tqdm(photos, 'Teacher', unit='photo', disable=None):
        out = folder / f'{photo.stem}.npy'
        if not out.exists():
            np.save(unfinished, features_of(photo, teacher))
            unfinished.replace(out)
    print(f'{folder} holds the features of {len(photos):,} photos.')


def main() -> None:
    """Run the command."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument('root', type=Path, help='the folder that tools/prepare_photos.py wrote')
    parser.add_argument('--teacher', default='facebook/dinov2-small', help='default: %(default)s')
    args = parser.parse_args()
    try:
        write_features(args.root, args.teacher)
    except UserError as error:
        sys.exit(str(error))


if __name__ == '__main__':
    main()
