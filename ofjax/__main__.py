"""`python -m ofjax --doctor` reports on the installation, and fails if the alias is hidden."""

import argparse
import importlib.metadata
import importlib.util
import platform
import sys
from pathlib import Path

import ofjax
from ofjax.engine.xla import disk_cache, runtime


def _hidden_by() -> str | None:
    """Where `import oneflow` leads, unless that is the alias."""
    if sys.modules.get("oneflow") is ofjax:
        return None
    spec, alias = (
        importlib.util.find_spec("oneflow"),
        Path(ofjax.__file__).parent.with_name("oneflow.py"),
    )
    origin = spec and spec.origin
    return None if origin and alias.samefile(origin) else origin or "nothing"


def _cache() -> str:
    if (folder := disk_cache.directory()) is None:
        return "off"
    sizes = [file.stat().st_size for file in folder.glob("*-cache")]
    return f"{folder}: {len(sizes)} programs, {sum(sizes) / 2**20:.0f} MiB"


def main() -> None:
    """Print the versions, the devices and the cache."""
    parser = argparse.ArgumentParser("python -m ofjax", description=__doc__)
    parser.add_argument("--doctor", action="store_true", required=True, help="print the report")
    parser.parse_args()
    gpus = [ofjax.cuda.get_device_name(i) for i in range(ofjax.cuda.device_count())]
    report = {
        "ofjax": f"{ofjax.ofjax_version}, in {Path(ofjax.__file__).parent}",
        "python": f"{platform.python_version()}, on {platform.platform()}",
        **{name: importlib.metadata.version(name) for name in ("jax", "jaxlib", "numpy")},
        "cuda": f"{', '.join(gpus) or 'no device'} (JAX's platform {runtime.ACCELERATOR!r})",
        "cache": _cache(),
    }
    for name, value in report.items():
        print(f"{name:8}{value}")
    if other := _hidden_by():
        sys.exit(
            f"`import oneflow` finds {other}, and not ofjax. Uninstall or rename that, or write "
            "`import ofjax as flow`."
        )
    print("oneflow is ofjax")


if __name__ == "__main__":
    main()
