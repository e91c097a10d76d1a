"""Published weights and models: downloads, their cache, and repositories with a `hubconf.py`."""

from ofjax.hub.cache import get_dir as get_dir, set_dir as set_dir
from ofjax.hub.checkpoints import load_state_dict_from_url as load_state_dict_from_url
from ofjax.hub.download import download_url_to_file as download_url_to_file
from ofjax.hub.entry_points import help as help, list as list, load as load
