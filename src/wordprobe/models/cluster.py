"""Shards on a Ray cluster. The model and our code travel with them, so no disk is shared."""

import logging
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import torch
from safetensors.torch import load, save

from wordprobe.errors import WordprobeError
from wordprobe.models.checkpoints import Checkpoint
from wordprobe.models.model import Model
from wordprobe.models.settings import Compute, Loading

Shard = TypeVar("Shard")
ShardPass = Callable[[Model, Shard], dict[str, torch.Tensor]]
RETRIES = 3
THREADS_PER_TASK = 4
_loaded: dict[str, tuple[Model, tempfile.TemporaryDirectory[str]]] = {}  # on a worker
_shipped: WeakKeyDictionary[Model, Any] = WeakKeyDictionary()  # the reference to its files
_stays_connected = ContextVar("stays_connected", default=False)

try:
    import ray
except ImportError:
    raise WordprobeError(
        "`compute.ray_address` needs Ray. Install wordprobe with its extra, `[ray]`."
    ) from None


def run_on_cluster(
    job: ShardPass[Shard], model: Model, shards: dict[Path, Shard]
) -> Iterator[tuple[Path, dict[str, torch.Tensor]]]:
    waiting, running = iter(shards.items()), dict[Any, Path]()
    try:
        files = _shipped[model] if model in _shipped else _ship(model)
        resources, slots = _task_resources(model.compute.device)
        task: Any = ray.remote(max_retries=RETRIES, **resources)(_run_shard)
        device = "cuda" if "num_gpus" in resources else "cpu"
        compute = Compute(device=device, batch_tokens=model.compute.batch_tokens)
        # In a list, the reference is not resolved for a worker that has the model already.
        loading, threads = model.checkpoint.loading, resources["num_cpus"]
        common = (ray.put(job), [files], loading, compute, threads, _versions())
        while True:
            for path, shard in islice(waiting, 2 * slots - len(running)):
                running[task.remote(shard, *common)] = path
            if not running:
                return
            (done,), _ = ray.wait(list(running))
            yield running.pop(done), load(ray.get(done))
    except ray.exceptions.RayError as error:
        cause = getattr(error, "cause", error)
        raise WordprobeError(f"{cause} (on the cluster; finished shards are kept)") from error
    finally:
        if running or not _stays_connected.get():  # leaving also cancels what still runs
            _disconnect()


@contextmanager
def staying_connected() -> Iterator[None]:
    """Within it, a model is sent to the cluster once, and its workers keep it between passes."""
    token = _stays_connected.set(True)
    try:
        yield
    finally:
        _stays_connected.reset(token)
        _disconnect()


def _ship(model: Model) -> Any:
    """Connect anew, which frees the last model, and put this one's files on the cluster."""
    _disconnect()
    _connect(str(model.compute.ray_address))
    named = model.checkpoint.named_files()
    _shipped[model] = ray.put({name: path.read_bytes() for name, path in named.items()})
    return _shipped[model]


def _disconnect() -> None:
    _shipped.clear()
    ray.shutdown()


def _connect(address: str) -> None:
    package = str(Path(__file__).parents[1])
    try:
        ray.init(
            address,
            runtime_env={"py_modules": [package], "excludes": ["__pycache__"]},
            logging_level=logging.ERROR,
            log_to_driver=False,
        )
    except (ConnectionError, ValueError) as error:
        raise WordprobeError(
            f"Cannot join a Ray cluster at {address}. Check that it runs and that RAY_AUTH_MODE "
            "and its token match, or set `compute.ray_address: null`."
        ) from error


def _task_resources(device: str) -> tuple[dict[str, Any], int]:
    """What one shard reserves, and how many can run at once."""
    cluster = ray.cluster_resources()
    if device != "cpu" and cluster.get("GPU"):
        return {"num_gpus": 1, "num_cpus": 1, "max_calls": 0}, int(cluster["GPU"])
    nodes = ray.nodes()
    cores = [int(node["Resources"].get("CPU", 0)) for node in nodes if node["Alive"]]
    if device not in ("auto", "cpu") or not any(cores):
        raise WordprobeError(f"The Ray cluster has no worker for `compute.device: {device}`.")
    threads = min(THREADS_PER_TASK, *filter(None, cores))
    return {"num_cpus": threads}, sum(count // threads for count in cores)


def _versions() -> dict[str, str]:
    """Without the build, as in `+cpu`: a driver with no GPU may serve workers that have one."""
    return {name: version(name).partition("+")[0] for name in ("torch", "transformers")}


def _require_versions(drivers: dict[str, str]) -> None:
    for name, found in _versions().items():
        if found != drivers[name]:
            raise WordprobeError(
                f"A Ray worker has {name} {found}, and this machine has {drivers[name]}, which is "
                f"what the lineage records. Install {name}=={drivers[name]} on every worker."
            )


def _run_shard(
    shard: Shard,
    job: ShardPass[Shard],
    files: list[Any],
    loading: Loading,
    compute: Compute,
    threads: int,
    versions: dict[str, str],
) -> bytes:
    key = files[0].hex()
    if key not in _loaded:
        _require_versions(versions)
        _loaded.clear()
        torch.set_num_threads(min(threads, os.cpu_count() or 1))
        scratch = tempfile.TemporaryDirectory()
        folder = Path(scratch.name)
        for name, content in ray.get(files[0]).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        _loaded[key] = Model(Checkpoint(folder, loading), compute), scratch
    return save({name: found.cpu() for name, found in job(_loaded[key][0], shard).items()})
