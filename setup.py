"""Installs the library, and experiments/ as gnnattn.experiments."""

import os
import pathlib
import re

import setuptools
from pybind11.setup_helpers import Pybind11Extension

HERE = pathlib.Path(__file__).parent
PLANNER = ["up-fast-downward>=1.0.0"]
TENSORBOARD = ["tensorboardX>=2.6.2.2"]
GCS = ["gcsfs>=2025.3.0"]
UNIFIED_PLANNING = ["unified-planning>=1.3.0"]
FLAGS = os.environ.get("GNNATTN_CXXFLAGS", "").split()
NOTEBOOK = ["ipykernel", "nbclient"]


def extension(folder: pathlib.Path) -> Pybind11Extension:
    """A module of the compiled back end. It is optional: without a compiler, gnnattn runs on JAX and pymimir."""
    sources = sorted(path.relative_to(HERE).as_posix() for path in folder.iterdir())
    return Pybind11Extension(
        f"gnnattn.native._{folder.name}",
        [name for name in sources if name.endswith(".cpp")],
        depends=sources,
        cxx_std=17,
        extra_compile_args=["-O2", "-ffp-contract=fast", *FLAGS],
        extra_link_args=list(FLAGS),
        optional=True,
    )


setuptools.setup(
    name="gnnattn",
    version=re.findall(r'__version__ = "(.+)"', (HERE / "gnnattn" / "__init__.py").read_text(encoding="utf-8"))[0],
    description="Relational GNNs, with and without attention, that learn to solve PDDL problems",
    long_description=(HERE / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    python_requires=">=3.11",
    packages=[*setuptools.find_packages(include=["gnnattn", "gnnattn.*"]), "gnnattn.experiments"],
    package_dir={"gnnattn": "gnnattn", "gnnattn.experiments": "experiments"},
    package_data={"gnnattn": ["py.typed", "pretrained/*/*.safetensors"]},
    ext_modules=[extension(folder) for folder in sorted({path.parent for path in HERE.glob("gnnattn/native/*/*.cpp")})],
    options={"build_ext": {"parallel": 2}},
    install_requires=[  # .ci/run tests these very versions. Those of JAX and Flax are Colab's.
        "absl-py>=1.4.0",
        "chex>=0.1.90",
        "cloudpickle>=3.0.0",
        "flax>=0.11.2",
        "fsspec>=2025.3.0",
        "jax>=0.7.2",
        "jraph>=0.0.6.dev0",
        "matplotlib>=3.9.2",
        "numpy>=2.0.2",
        "optax>=0.2.5",
        "orbax-checkpoint>=0.11.24",
        "psutil>=5.9.5",
        "pymimir==0.13.63",
        "safetensors>=0.4.5",
        "scipy>=1.13.1",
        "tqdm>=4.66.1",
    ],
    extras_require={
        "planner": PLANNER,
        "cuda": ["jax[cuda12]"],
        "tpu": ["jax[tpu]", *GCS],
        "gcs": GCS,
        "up": UNIFIED_PLANNING,
        "peer": ["torch==2.13.0", "pymimir-rgnn==0.2.10"],
        "tensorboard": TENSORBOARD,
        "test": [
            *PLANNER,
            *TENSORBOARD,
            *NOTEBOOK,
            *UNIFIED_PLANNING,
            "pip",
            "pybind11>=3",
            "pytest",
            "pytest-xdist",
            "setuptools>=70.1",
        ],
        "lint": ["mypy", "ruff", "types-psutil"],
    },
    entry_points={"console_scripts": ["gnnattn = gnnattn.experiments.cli:main"]},
)
