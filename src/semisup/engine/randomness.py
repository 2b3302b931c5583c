"""Random streams named by where they are used, so that none has a state to save."""

import contextlib
import hashlib
from collections.abc import Iterator

import torch


def derive_seed(*name: object) -> int:
    return int.from_bytes(hashlib.blake2b(repr(name).encode(), digest_size=7).digest())


def reseed(device: torch.device, *name: object) -> None:
    """Point the global generators, which dropout and users' modules draw from, at the named stream."""
    seed = derive_seed(*name)
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.init()
        torch.cuda.default_generators[device.index].manual_seed(seed)
    elif device.type == "mps":
        torch.mps.manual_seed(seed)


class SameNoise:
    """Passes made in `with noise():` all get the same dropout masks and added noise."""

    def __init__(self, device: torch.device) -> None:
        self.device, self.seed = device, int(torch.randint(2**62, ()))

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        with own_generators(self.device):
            reseed(self.device, self.seed)
            yield


@contextlib.contextmanager
def own_generators(device: torch.device) -> Iterator[None]:
    """Give the user's global generators back as they were."""
    if device.type == "cpu":
        fork = torch.random.fork_rng(devices=[])
    else:
        fork = torch.random.fork_rng(devices=[device.index or 0], device_type=device.type)
    with fork:
        yield
