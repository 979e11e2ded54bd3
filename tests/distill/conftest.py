import pytest
import torch


@pytest.fixture(scope='session')
def teachers(tmp_path_factory):
    """A folder of tiny teachers with random weights, saved as the hub saves them."""
    transformers = pytest.importorskip('transformers')
    folder = tmp_path_factory.mktemp('teachers')
    sizes = dict(hidden_size=24, num_hidden_layers=4, num_attention_heads=2, image_size=56, patch_size=14)
    configs = dict(
        vit=transformers.ViTConfig(**sizes, intermediate_size=32),
        registers=transformers.Dinov2WithRegistersConfig(**sizes, num_register_tokens=4),
        cnn=transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16, 24, 32], depths=[1] * 4),
    )
    torch.manual_seed(0)
    for name, config in configs.items():
        transformers.AutoModel.from_config(config).save_pretrained(folder / name)
        transformers.ViTImageProcessor(image_mean=[0.2, 0.4, 0.6], image_std=[0.5] * 3).save_pretrained(folder / name)
    return folder
