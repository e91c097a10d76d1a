"""An older name of `hub`."""

from tqdm import tqdm as tqdm

from ofjax.hub import load_state_dict_from_url

load_url = load_state_dict_from_url
