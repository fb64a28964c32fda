"""These download other people's environments, so only `./run parity` runs them."""

import os
import subprocess

import pytest

from harness import ROOT

collect_ignore_glob = [] if os.environ.get("ROLLQ_PARITY_TEST") else ["*"]


@pytest.fixture(scope="session")
def checkout():
    """checkout("owner/name", revision, path) gives that path of a GitHub repository.

    $ROLLQ_TEST_MIRROR may name a folder that has the repository already, as `owner+name/repo`."""

    def get(name, revision, path):
        base = ROOT / ".tools/public" / name.replace("/", "+")
        mirror = os.environ.get("ROLLQ_TEST_MIRROR")
        clone = f"{mirror}/{base.name}/repo" if mirror else base / "repo"
        if not os.path.exists(clone):
            assert not mirror, f"there is no {clone}"
            url = f"https://github.com/{name}"
            subprocess.run(["git", "clone", "--quiet", "--bare", url, clone], check=True)
        folder = base / revision
        if not (folder / path).exists():
            folder.mkdir(parents=True, exist_ok=True)
            archive = subprocess.check_output(["git", "-C", clone, "archive", revision, path])
            subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        return folder / path

    return get
