"""The public names. `__init__.py` reads this list, and so do type checkers."""

from . import pddl as pddl
from . import up as up
from .analysis.attention_map import plot_attention as plot_attention
from .analysis.explain import explain as explain
from .analysis.floor import wl_floor as wl_floor
from .analysis.probes import probe as probe
from .data.graphs_tuple import from_graphs_tuple as from_graphs_tuple
from .data.graphs_tuple import graph_labels as graph_labels
from .data.graphs_tuple import to_graphs_tuple as to_graphs_tuple
from .data.signature import Signature as Signature
from .data.state import State as State
from .env.environment import Env as Env
from .env.making import make_env as make_env
from .env.state import EnvState as EnvState
from .generators import generate as generate
from .inference.coverage import evaluate as evaluate
from .inference.predictor import Predictor as Predictor
from .inference.predictor import predict as predict
from .inference.solving import solve as solve
from .labelling.curriculum import label as label
from .models import equivalences as equivalences
from .models.batches import fixed_layout as fixed_layout
from .models.batches import labelled_batches as labelled_batches
from .models.batches import make_batch as make_batch
from .models.config import Config as Config
from .models.loading import load_model as load_model
from .models.model import Model as Model
from .models.module import Network as Network
from .models.presets import PRESETS as PRESETS
from .models.presets import preset as preset
from .models.rules import register as register
from .planning.solution import Solution as Solution
from .planning.task import Task as Task
from .planning.task import load_task as load_task
from .runtime.errors import InputError as InputError
from .runtime.errors import TrainingStopped as TrainingStopped
from .search.base import Budget as Budget
from .search.base import Guide as Guide
from .search.base import Stopped as Stopped
from .search.options import SearchOptions as SearchOptions
from .search.table import SEARCHES as SEARCHES
from .study.reporting import report as report
from .study.sweeping import sweep as sweep
from .training.pipeline import train as train

__version__: str
