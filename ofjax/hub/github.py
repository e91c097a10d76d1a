"""Copies of GitHub repositories in the cache."""

import contextlib
import itertools
import json
import os
import re
import sys
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.error import HTTPError, URLError
from urllib.parse import quote

from ofjax.hub.archives import unpack
from ofjax.hub.cache import get_dir, staging
from ofjax.hub.download import announce, download_url_to_file, open_url
from ofjax.hub.trust import Trust, require_trust

SITE = "https://github.com"
API = "https://api.github.com"


@dataclass(frozen=True)
class _Repository:
    owner: str
    name: str
    ref: str

    def __str__(self) -> str:
        return f"{self.owner}/{self.name}"

    @property
    def folder(self) -> Path:
        return Path(get_dir(), f"{self.owner}_{self.name}_{self.ref.replace('/', '_')}")

    @property
    def archive_url(self) -> str:
        return f"{SITE}/{self}/zipball/{quote(self.ref)}"


def checkout(
    github: str, force_reload: bool, skip_validation: bool, trust_repo: Trust, verbose: bool = True
) -> Path:
    """The folder with the files of `owner/name[:ref]`, downloaded if need be."""
    if trust_repo not in (None, True, False, "check"):
        raise ValueError(f"trust_repo must be True, False, 'check' or None, not {trust_repo!r}")
    repository = _parse(github)
    is_cached = repository.folder.is_dir()
    require_trust(repository.owner, repository.name, is_cached, trust_repo)
    if force_reload or not is_cached:
        if not skip_validation:
            _require_own_ref(repository)
        _download(repository)
    elif verbose:
        print(f"Using cache found in {repository.folder}", file=sys.stderr)
    return repository.folder


def _parse(github: str) -> _Repository:
    parts = re.fullmatch(r"(\w[\w-]*)/([\w.-]+)(?::([^\s:\\]+))?", str(github))
    if not parts or ".." in parts[0]:
        raise ValueError(
            f"a repository is 'owner/name' or 'owner/name:ref', not {github!r}. "
            "To load from a folder, pass source='local'."
        )
    owner, name, ref = parts.groups()
    return _Repository(owner, name, ref) if ref else _default_branch(owner, name)


def _default_branch(owner: str, name: str) -> _Repository:
    main, master = _Repository(owner, name, "main"), _Repository(owner, name, "master")
    try:
        with open_url(f"{SITE}/{main}/tree/main/"):
            return main
    except HTTPError as error:
        if error.code != HTTPStatus.NOT_FOUND:
            raise
        error.close()
        return master
    except URLError:  # Offline, a copy in the cache will do.
        for repository in (main, master):
            if repository.folder.is_dir():
                return repository
        raise


def _branches_and_tags(repository: _Repository) -> Iterator[dict[str, Any]]:
    for kind in ("branches", "tags"):
        for page in itertools.count(1):
            url = f"{API}/repos/{repository}/{kind}?per_page=100&page={page}"
            with open_url(url, os.environ.get("GITHUB_TOKEN")) as response:
                entries = json.load(response)
            if not entries:
                break
            yield from entries


def _require_own_ref(repository: _Repository) -> None:
    """GitHub serves a fork's commits under the original's name too, and anyone can make a fork."""
    ref = re.sub("^refs/(heads|tags)/", "", repository.ref)
    if not any(
        entry["name"] == ref or entry["commit"]["sha"].startswith(ref)
        for entry in _branches_and_tags(repository)
    ):
        raise ValueError(
            f"Cannot find {ref} among the branches and tags of {repository}. If it is a fork's, "
            "name the fork. For an older commit, pass skip_validation=True."
        )


def _download_archive(repository: _Repository, archive: Path) -> None:
    try:
        download_url_to_file(repository.archive_url, archive, progress=False)
    except HTTPError as error:
        if error.code != HTTPStatus.MULTIPLE_CHOICES:
            raise
        error.close()
        ref = repository.ref
        warnings.warn(f"{ref} is taken as the branch; the tag is refs/tags/{ref}", stacklevel=5)
        branch = replace(repository, ref=f"refs/heads/{ref}")
        download_url_to_file(branch.archive_url, archive, progress=False)


def _download(repository: _Repository) -> None:
    folder = repository.folder
    announce(repository.archive_url, folder)
    with staging(folder) as stage:
        _download_archive(repository, archive := stage / f"{folder.name}.zip")
        unpack(archive, stage / "new")
        hubconf = next(stage.glob("new/*/hubconf.py"), None)
        if hubconf is None:
            raise FileNotFoundError(f"{repository}:{repository.ref} has no hubconf.py")
        with contextlib.suppress(FileNotFoundError):
            folder.rename(stage / "old")
        try:
            hubconf.parent.rename(folder)
        except OSError:
            if not folder.is_dir():  # Otherwise another process has just put the same files there.
                raise
