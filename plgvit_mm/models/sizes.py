"""The table of the backbone's sizes. This module does not import PyTorch."""

from dataclasses import dataclass

PAPER_WINDOW_SIZE = 7
PAPER_GLOBAL_WINDOW_SIZE = 14


@dataclass(frozen=True)
class Size:
    """One named size of PLG-ViT.

    Attributes:
        embed_dims: The channels of the first stage. Each later stage has twice as many as the one before.
        depths: The number of blocks in each of the four stages.
        head_dim: The channels of an attention head.
        head_channels: The channels of the neck and the task head that ``plgvit init`` puts on this backbone.
        window_size: The default side of the local windows.
        global_window_size: The default side of the global window.
    """

    embed_dims: int
    depths: tuple[int, int, int, int]
    head_dim: int
    head_channels: int
    window_size: int = PAPER_WINDOW_SIZE
    global_window_size: int = PAPER_GLOBAL_WINDOW_SIZE


SIZES = {
    # The three sizes of the paper's Section 3.3.
    'tiny': Size(embed_dims=64, depths=(3, 4, 16, 4), head_dim=32, head_channels=128),
    'small': Size(embed_dims=96, depths=(3, 3, 16, 3), head_dim=24, head_channels=192),
    'base': Size(embed_dims=128, depths=(3, 3, 16, 3), head_dim=32, head_channels=256),
    # Nano is for small images, where the paper's windows would be mostly padding.
    'nano': Size(
        embed_dims=48, depths=(1, 1, 3, 2), head_dim=24, head_channels=64, window_size=4, global_window_size=8
    ),
}
