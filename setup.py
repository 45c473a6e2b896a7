"""Installs the library, and experiments/ as gnnattn.experiments."""

import pathlib
import re

import setuptools

HERE = pathlib.Path(__file__).parent
PLANNER = ["up-fast-downward>=1.0"]
TENSORBOARD = ["tensorboardX"]
NOTEBOOK = ["ipykernel", "nbclient"]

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
    install_requires=[
        "absl-py",
        "chex",
        "cloudpickle",
        "flax",
        "jax>=0.10",
        "jraph",
        "matplotlib>=3.8",
        "numpy>=2",
        "optax",
        "orbax-checkpoint",
        "psutil",
        "pymimir==0.13.63",
        "safetensors",
        "scipy",
        "tqdm",
    ],
    extras_require={
        "planner": PLANNER,
        "cuda": ["jax[cuda12]"],
        "tpu": ["jax[tpu]"],
        "peer": ["torch==2.13.0", "pymimir-rgnn==0.2.10"],
        "tensorboard": TENSORBOARD,
        "test": [
            *PLANNER,
            *TENSORBOARD,
            *NOTEBOOK,
            "pip",
            "pytest",
            "pytest-xdist",
            "setuptools>=70.1",
            "unified-planning",
        ],
        "lint": ["mypy", "ruff", "types-psutil"],
    },
    entry_points={"console_scripts": ["gnnattn = gnnattn.experiments.cli:main"]},
)
