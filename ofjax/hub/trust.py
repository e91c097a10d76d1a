"""Whether the user lets a repository's code run."""

import warnings
from pathlib import Path
from typing import Literal

from ofjax.hub.cache import get_dir

Trust = bool | Literal["check"] | None

_TRUSTED_OWNER = "oneflow-inc"


def require_trust(owner: str, name: str, is_cached: bool, trust_repo: Trust) -> None:
    """Warn, ask or refuse, as `hub.load` describes, and remember a yes."""
    record, entry = Path(get_dir(), "trusted_list"), f"{owner}_{name}"
    is_listed = record.exists() and entry in record.read_text().split()
    is_trusted = is_listed or is_cached or owner.lower() == _TRUSTED_OWNER
    if trust_repo is None:
        if not is_trusted:
            warnings.warn(
                f"{owner}/{name} is an untrusted repository, and its code is about to run. Pass "
                "trust_repo=True to trust it, or trust_repo='check' to be asked.",
                stacklevel=4,
            )
        return
    if not trust_repo or (trust_repo == "check" and not is_trusted):
        answer = input(f"Run the code of {owner}/{name}, and trust it from now on? (y/N) ")
        if answer.strip().lower() in ("", "n", "no"):
            raise RuntimeError(f"Untrusted repository: {owner}/{name}")
        if answer.strip().lower() not in ("y", "yes"):
            raise ValueError(f"the answer must be yes or no, not {answer!r}")
    if not is_listed:
        record.parent.mkdir(parents=True, exist_ok=True)
        with record.open("a") as file:
            print(entry, file=file)
