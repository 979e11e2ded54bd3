import runpy
from pathlib import Path

from setuptools import find_packages, setup

ROOT = Path(__file__).parent

setup(
    name='plgvit-mm',
    version=runpy.run_path(str(ROOT / 'plgvit_mm' / 'version.py'))['__version__'],
    description='The PLG-ViT backbone for MMDetection, MMSegmentation and MMPreTrain',
    long_description=(ROOT / 'README.md').read_text(encoding='utf-8'),
    long_description_content_type='text/markdown',
    license='Apache-2.0',
    python_requires='>=3.10',
    # The configs sit at the top of the checkout, as OpenMMLab users expect, and inside the installed package.
    packages=[
        *find_packages(include=['plgvit_mm*']),
        'plgvit_mm.configs',
        *(f'plgvit_mm.configs.{folder.name}' for folder in (ROOT / 'configs').iterdir() if any(folder.glob('*.py'))),
    ],
    package_dir={'plgvit_mm.configs': 'configs'},
    package_data={
        'plgvit_mm': [
            'py.typed',
            '*.pyi',  # the list of the API, which the package reads when it is imported
            'pretrained/*',
            'ops/cpu/*.[ch]',
            'evaluation/*.jinja',
            'evaluation/*.js',
            'evaluation/*.css',
        ],
        'plgvit_mm.configs': ['*.yml'],
    },
    install_requires=[
        'torch>=2.1',
        'torchvision>=0.16',
        'mmengine==0.10.7',
        'mmcv-lite==2.1.0',  # mmdet and mmseg refuse 2.2
        'mmdet==3.3.0',
        'mmsegmentation==1.2.2',
        'mmpretrain==1.2.0',
        'filelock',
        'jinja2',
        'lazy_loader>=0.4',
        'lxml>=5',
        'matplotlib>=3.7',
        'numpy',
        'opencv-python',
        'pillow>=11',
        'platformdirs',
        'pycocotools',
        'pyyaml',
        'rich',
        'wrapt>=1.15',
        'yapf',
        'safetensors',
        'scipy',
        'tqdm',
        'ftfy',  # mmseg imports these two without declaring them
        'regex',
        'setuptools<81',  # MMEngine finds `mmdet::` configs with pkg_resources
    ],
    extras_require={
        'export': ['onnx', 'onnxruntime', 'onnxscript'],
        'distill': ['transformers', 'timm'],
        'benchmark': ['timm'],
        'video': ['av>=15'],
        'serve': ['gradio>=6.34,<7', 'onnxruntime'],
        'supervision': ['supervision>=0.34'],
        'timm': ['timm>=1.0'],
    },
    entry_points={'console_scripts': ['plgvit = plgvit_mm.cli:main']},
)
