"""Translating texts with a pretrained model, sentence by sentence."""

import itertools
import re
from functools import cached_property
from typing import Any

import torch

from semisup.base.clock import Clock
from semisup.base.errors import InputError
from semisup.base.placement import Placement
from semisup.data.inputs import digest
from semisup.networks.pretrained.cache import read_cached, write_cached
from semisup.networks.pretrained.files import digest_auxiliary_files
from semisup.networks.pretrained.hub import locate_for_fit
from semisup.networks.pretrained.quiet import quiet_transformers

_BATCH, _MOST_TOKENS, _TEMPERATURE = 32, 256, 0.9
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])")


class Translator:
    def __init__(self, name: str, placement: Placement, clock: Clock) -> None:
        self.name, self.placement, self.clock = name, placement, clock
        self.folder, self.revision = locate_for_fit(name, clock)

    def translate(self, texts: list[str], sample: int | None = None) -> list[str]:
        """The likeliest translations, or those of the numbered `sample`, which vary more. Both are cached."""
        split = [[sentence for sentence in _SENTENCE_END.split(text) if sentence.strip()] for text in texts]
        fingerprint = digest(self.revision, digest_auxiliary_files(self.folder).hex()).hex()
        keys = {sentence: digest("translation", fingerprint, sample, sentence) for sentence in itertools.chain(*split)}
        known, fresh = read_cached(list(keys.values())), {}
        missing = sorted((sentence for sentence, key in keys.items() if key not in known), key=len)
        batches = [missing[start : start + _BATCH] for start in range(0, len(missing), _BATCH)]
        try:
            for number in self.clock.track("translating", [sum(map(len, batch)) for batch in batches]):
                for sentence, translated in zip(batches[number], self._generate(batches[number], sample), strict=True):
                    fresh[keys[sentence]] = translated.encode()
        finally:  # an interrupted fit keeps what it has
            write_cached(fresh)
        known |= fresh
        return [" ".join(known[keys[sentence]].decode() for sentence in text) for text in split]

    def _generate(self, sentences: list[str], sample: int | None) -> list[str]:
        device, sampling = self.placement.device, {"temperature": _TEMPERATURE} if sample is not None else {}
        with torch.random.fork_rng([device.index] if device.type == "cuda" else []), quiet_transformers():
            tokenizer, model = self._loaded
            torch.manual_seed(int.from_bytes(digest(sample, *sentences)[:7]))
            tokens = tokenizer(sentences, padding=True, truncation=True, max_length=_MOST_TOKENS, return_tensors="pt")
            output = model.generate(
                input_ids=tokens["input_ids"].to(device),
                attention_mask=tokens["attention_mask"].to(device),
                do_sample=sample is not None,
                num_beams=1,
                max_new_tokens=2 * tokens["input_ids"].shape[1],
                **sampling,
            )
        return tokenizer.batch_decode(output, skip_special_tokens=True)

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

        try:
            model = AutoModelForSeq2SeqLM.from_pretrained(self.folder, dtype=torch.float32, trust_remote_code=False)
        except ValueError:
            raise InputError(f"{self.name!r} is no translation model: it needs an encoder and a decoder.") from None
        return AutoTokenizer.from_pretrained(self.folder, trust_remote_code=False), model.to(self.placement.device)
