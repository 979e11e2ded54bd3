"""The table of the weights that come with the package. Importing it does not import PyTorch."""

from dataclasses import dataclass
from pathlib import Path

_FOLDER = Path(__file__).resolve().parent / 'pretrained'


@dataclass(frozen=True)
class Weights:
    """One file in ``plgvit_mm/pretrained``.

    Attributes:
        file_name: The name of the file.
        size: The size of its PLG-ViT backbone.
        model: The value of ``plgvit init --model`` for a whole model, or ``None`` for a backbone alone.
    """

    file_name: str
    size: str
    model: str | None = None

    @property
    def path(self) -> Path:
        """The location of the file."""
        return _FOLDER / self.file_name


WEIGHTS = {
    'plgvit_mm::nano': Weights('nano.safetensors', size='nano'),
    'plgvit_mm::nano-detector': Weights('nano-detector.safetensors', size='nano', model='gfl'),
}


def weights_for(size: str, model: str | None = None) -> str | None:
    """Return the name of the weights for a whole model, or without ``model`` for a backbone, if there are any."""
    for name, weights in WEIGHTS.items():
        if weights.size == size and weights.model == model:
            return name
    return None
