"""Where libraries keep their own downloads."""

import os
import re
from urllib.parse import urlparse as urlparse

from ofjax.hub import get_dir

HASH_REGEX = re.compile(r"-([0-9a-f]*)\.")  # The start of a hash, in a file's name.


def _get_torch_home() -> str:
    return os.path.dirname(get_dir())
