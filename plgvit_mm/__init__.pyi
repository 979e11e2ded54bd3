# The public API. Type checkers read this file, and so does lazy_loader when the package is imported.
from .analysis.comparison.results import Comparison as Comparison
from .api.checking import check as check
from .api.comparing import compare as compare
from .api.exporting import export as export
from .api.initialising import init as init
from .api.loading import load as load
from .api.prediction import infer as infer
from .api.serving import serve as serve
from .api.testing import test as test
from .api.training import train as train
from .errors import UserError as UserError
from .inference.model import Model as Model
from .models import PLGViT as PLGViT
from .tasks.classification import Classification as Classification
from .tasks.detection import Detections as Detections
from .tasks.segmentation import Segmentation as Segmentation
from .version import __version__ as __version__
