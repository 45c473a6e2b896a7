"""Installs the library, and experiments/ as gnnattn.experiments."""

import os
import pathlib
import re
import sys
import sysconfig

import jax.ffi
import setuptools
from pybind11.setup_helpers import Pybind11Extension

HERE = pathlib.Path(__file__).parent
PLANNER = ["up-fast-downward>=1.0.0"]
TENSORBOARD = ["tensorboardX>=2.6.2.2"]
GCS = ["gcsfs>=2025.3.0"]
UNIFIED_PLANNING = ["unified-planning>=1.3.0"]
MIMIR_WHEELS = (
    "python_version < '3.15' and (sys_platform == 'linux' and platform_machine == 'x86_64'"
    " or sys_platform == 'darwin' and platform_machine == 'arm64')"
)
MIMIR = [f"pymimir==0.13.63; {MIMIR_WHEELS}"]
FLAGS = os.environ.get("GNNATTN_CXXFLAGS", "").split()
NOTEBOOK = ["ipykernel", "mctx", "nbclient"]
# On a GPU, these releases make a scatter-add hundreds of times slower where many rows share an index, as ours do.
SOUND_ON_GPUS = "!=0.10.2,!=0.11.0"
OLDEST_JAX = (0, 7, 2)


def xla_headers() -> list[str]:
    """The folders to search, in order. XLA refuses a handler from newer headers than its own, but not from older ones.

    So those of a jaxlib that the environment already has come before those of the isolated build's, which is the one
    that a new environment will get.
    """
    installed = [pathlib.Path(sysconfig.get_path("platlib"))]
    if "UV" in os.environ:  # Its platlib is the build's own, and it does not say where it installs.
        installed = sites_with_jaxlib([sys.prefix, *likely_environments()])
    return [*(str(site / "jaxlib" / "include") for site in installed), jax.ffi.include_dir()]


def likely_environments() -> list[str]:
    """Where uv looks for one: on the PATH, as an active one is, and in a .venv in or above the user's folder."""
    on_path = [os.path.dirname(folder.rstrip(os.sep)) for folder in os.get_exec_path()]
    start = pathlib.Path(os.environ.get("PWD", HERE))
    nearby = [str(folder / ".venv") for folder in (start, *start.parents)]
    return [*on_path, *nearby, sys.base_prefix]


def sites_with_jaxlib(environments: list[str]) -> list[pathlib.Path]:
    """The folders of packages for this Python that have a jaxlib that gnnattn runs on, the oldest first."""
    found = []
    for environment in environments:
        pattern = f"lib*/python{sysconfig.get_python_version()}/*-packages/jaxlib-*.dist-info"
        for record in pathlib.Path(environment).glob(pattern):
            version = tuple(map(int, re.findall("[0-9]+", record.name)[:3]))
            if version >= OLDEST_JAX:
                found.append((version, record.parent))
    return [site for _, site in sorted(found)]


def extension(folder: pathlib.Path) -> Pybind11Extension:
    """A module of the compiled back end. Without a compiler, gnnattn installs with fewer and slower searches."""
    sources = sorted(path.relative_to(HERE).as_posix() for path in folder.iterdir())
    return Pybind11Extension(
        f"gnnattn.native._{folder.name}",
        [name for name in sources if name.endswith(".cpp")],
        depends=sources,
        include_dirs=xla_headers(),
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
    packages=[
        *setuptools.find_packages(include=["gnnattn", "gnnattn.*"]),
        *(f"gnnattn.{name}" for name in setuptools.find_packages(include=["experiments", "experiments.*"])),
    ],
    package_dir={"gnnattn": "gnnattn", "gnnattn.experiments": "experiments"},
    package_data={"gnnattn": ["py.typed", "*.pyi", "pretrained/*/*.safetensors"]},
    ext_modules=[extension(folder) for folder in sorted({path.parent for path in HERE.glob("gnnattn/native/*/*.cpp")})],
    options={"build_ext": {"parallel": 2}},
    install_requires=[  # .ci/run tests these very versions. Those of JAX and Flax are Colab's.
        "absl-py>=1.4.0",
        "chex>=0.1.90",
        "cloudpickle>=3.0.0",
        "flatbuffers>=25.2.10",
        "flax>=0.11.2",
        "fsspec>=2025.3.0",
        "greenlet>=3.1.1",
        "jax>=0.7.2",
        "jraph>=0.0.6.dev0",
        "lazy-loader>=0.4",
        "loky>=3.5.1",
        "matplotlib>=3.9.2",
        "numpy>=2.0.2",
        "optax>=0.2.5",
        "orbax-checkpoint>=0.11.24",
        "psutil>=5.9.5",
        "safetensors>=0.4.5",
        "scipy>=1.13.1",
        "tabulate>=0.9.0",
        "tensorstore>=0.1.76",
        "tqdm>=4.66.1",
    ],
    extras_require={
        "planner": PLANNER,
        "cuda": [f"jax[cuda12]{SOUND_ON_GPUS}", f"jaxlib{SOUND_ON_GPUS}"],
        "tpu": ["jax[tpu]", *GCS],
        "gcs": GCS,
        "up": UNIFIED_PLANNING,
        "peer": [*MIMIR, "torch==2.13.0", f"pymimir-rgnn==0.2.10; {MIMIR_WHEELS}"],
        "tensorboard": TENSORBOARD,
        "test": [
            *MIMIR,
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
        "lint": ["clang-format==23.*", "mypy", "ruff", "types-psutil", "types-tabulate"],
    },
    entry_points={"console_scripts": ["gnnattn = gnnattn.experiments.cli:main"]},
)
