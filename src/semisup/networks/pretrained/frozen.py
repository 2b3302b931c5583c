"""Images or texts to the features of a frozen encoder."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from semisup.base.clock import Clock
from semisup.base.packing import saved
from semisup.base.placement import Placement
from semisup.base.processes import join_processes
from semisup.data.inputs import Images, Texts, digest
from semisup.data.pixels import Pixels
from semisup.data.rows import Rows
from semisup.networks.pretrained.cache import read_cached, write_cached
from semisup.networks.pretrained.encoders import Encoder

# On a CPU, batches this small keep their activations in the cache.
_PIXELS_PER_BATCH = {"cpu": 2**18, "cuda": 2**23, "mps": 2**21}
_TOKENS_PER_BATCH = {"cpu": 2048, "cuda": 65536, "mps": 16384}


@saved("frozen-features")
@dataclass
class FrozenFeatures:
    encoder: Encoder
    pixels: Pixels | None = None
    _body: tuple[Placement, nn.Module] | None = field(default=None, init=False, repr=False, compare=False)

    def prepare(self, inputs: Images | Texts, placement: Placement, clock: Clock) -> Rows:
        rows, features = zip(*self._batches(inputs, placement, clock), strict=True)
        return Rows(torch.cat(features)[np.concatenate(rows).argsort()], "embeddings")

    def prepare_cached(self, inputs: Images | Texts, placement: Placement, clock: Clock) -> Rows:
        """The same for training, which all processes share, computing only what no earlier fit has."""
        parts = join_processes(placement.device).split(
            len(inputs), lambda rows: self._cached(inputs.take(rows), placement, clock)
        )
        return Rows(torch.from_numpy(np.concatenate(parts)), "embeddings")

    def _compute_key_prefix(self, placement: Placement) -> bytes:
        """Hash everything but the row that determines its features."""
        # Default values are omitted, so that a new field of Pixels does not invalidate existing entries.
        pixels = self.pixels and {
            f.name: value for f in fields(self.pixels) if (value := getattr(self.pixels, f.name)) != f.default
        }
        return digest(self.encoder.compute_fingerprint().hex(), placement.precision, pixels)[:12]

    def _cached(self, inputs: Images | Texts, placement: Placement, clock: Clock) -> np.ndarray:
        prefix = self._compute_key_prefix(placement)
        keys = [prefix + row[:20] for row in inputs.row_digests()]
        known = read_cached(keys)
        fresh: dict[bytes, bytes] = {}
        missing = np.array(list({key: row for row, key in enumerate(keys) if key not in known}.values()), dtype=int)
        try:
            for rows, features in self._batches(inputs.take(missing), placement, clock) if len(missing) else ():
                fresh.update(
                    zip((keys[row] for row in missing[rows]), map(np.ndarray.tobytes, features.numpy()), strict=True)
                )
        finally:  # an interrupted fit keeps what it has
            write_cached(fresh)
        known |= fresh
        return np.stack([np.frombuffer(known[key], np.float32) for key in keys])

    def _batches(
        self, inputs: Images | Texts, placement: Placement, clock: Clock
    ) -> Iterator[tuple[np.ndarray, Tensor]]:
        body = self.placed_body(placement)
        for rows, batch in self.input_batches(inputs, placement, clock):
            with torch.no_grad():
                features = F.normalize(body(batch.to(placement.device)).float()).cpu()
            yield rows, features

    def input_batches(
        self, inputs: Images | Texts, placement: Placement, clock: Clock
    ) -> Iterator[tuple[np.ndarray, Tensor]]:
        """Positions in `inputs`, and what the encoder reads for them."""
        if isinstance(inputs, Images):
            return self._image_batches(inputs, placement, clock)
        return self._text_batches(inputs, placement, clock)

    def _image_batches(self, images: Images, placement: Placement, clock: Clock) -> Iterator[tuple[np.ndarray, Tensor]]:
        assert self.pixels is not None
        pixels, positions = self.pixels.matched_to(images), np.arange(len(images))
        size = max(4, _PIXELS_PER_BATCH[placement.device.type] // self.encoder.size**2)
        for rows in clock.chunks("encoding the images", len(images), size):
            chunk = Rows(pixels.read(images, rows), "pixels", device=placement.device)
            yield positions[rows], chunk[torch.arange(len(chunk))]

    def _text_batches(self, texts: Texts, placement: Placement, clock: Clock) -> Iterator[tuple[np.ndarray, Tensor]]:
        """Texts of about one length go together, so that next to nothing is padding."""
        tokens = self.encoder.tokenize(texts.values, clock).values
        lengths = (tokens >= 0).sum(1).clamp(min=1).numpy()
        order, batches = np.argsort(-lengths, kind="stable"), []
        while len(order):
            size = max(1, _TOKENS_PER_BATCH[placement.device.type] // lengths[order[0]])
            batches.append(order[:size])
            order = order[size:]
        for piece in clock.track("encoding the texts", [int(len(rows) * lengths[rows[0]]) for rows in batches]):
            yield batches[piece], tokens[batches[piece]].long()

    def placed_body(self, placement: Placement) -> nn.Module:
        if self._body is None or self._body[0] != placement:
            body, _ = self.encoder.body()
            # Casting the weights once is faster than autocast. Scaling the pixels stays in float32.
            body.get_submodule("model").to(placement.dtype)
            self._body = placement, body.to(placement.device)
        return self._body[1]
