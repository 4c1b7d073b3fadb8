"""What the role of one tensor depends on in the model as a whole."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Iterable

from tensorwell.models._weights import residuals
from tensorwell.models._weights.architecture import Architecture, Config, Weight

HEAD_NAME = re.compile(
    r"(^|\.)(lm_head(\.decoder)?|predictions\.decoder|vocab_projector|proj_out|embed_out"
    r"|output_projection|generator_lm_head)\.weight$"
)
"""Of a head that a loader may tie to the embedding."""
_PLAIN_HEAD_NAME = re.compile(r"(head|output)\.weight")
_EMBEDDING_NAME = re.compile(r"(?i)(^|\.)(\w*emb\w*|wte|wpe|shared)\.weight$")
_EXPERTS_NAME = re.compile(r"experts?[._]|_moe\.")
_BRANCH_NORM_NAME = re.compile(r"post_(feedforward|ffn|mlp)_(layer)?norm\.")

# Attention adds much the same to every token. Unless the embeddings outweigh all the branches,
# tokens grow alike with depth, and pick the same few experts.
_BRANCH_SHARE = 0.5


class Network(Architecture):
    def __init__(self, weights: Iterable[Weight], config: Config) -> None:
        super().__init__(weights, config)
        self.branch_counts = residuals.branch_counts(self)
        self.gated = residuals.gated_convolutions(self)

    @functools.cached_property
    def renormalises(self) -> bool:
        """Whether layers rescale what they get. Batch norm in eval mode does not."""
        return any(
            re.search(r"(?i)norm|(^|[._])ln", w.name + w.layer)
            and not self.sibling(w, "running_var")
            for w in self.weights.values()
        )

    @functools.cached_property
    def is_t5(self) -> bool:
        return any(kind.endswith("SelfAttention.q.weight") for kind in self.kinds)

    @functools.cached_property
    def has_experts(self) -> bool:
        return any(map(_EXPERTS_NAME.search, self.kinds))

    def embedding_size(self, width: int) -> float:
        """The standard deviation of an embedding.

        A table that is also the head must be small, for logits that have a spread of one. T5
        shrinks those itself.
        """
        if self.is_t5 or not self.renormalises:
            return 1.0
        size = 1.0
        if self.has_experts and any(map(_BRANCH_NORM_NAME.search, self.kinds)):
            # Each branch has a size of one, whatever its weights are.
            size = math.sqrt(max(self.branch_counts.values(), default=1)) / _BRANCH_SHARE
        return size / (self._embedding_factor(width) if self._has_own_head else (width or 1) ** 0.5)

    @functools.cached_property
    def branch_size(self) -> float:
        """The size of the sum of a stack's branches."""
        if not self.has_experts or self._token_table is None:
            return 1.0
        width = self._token_table.shape[1]
        return min(_BRANCH_SHARE * self.embedding_size(width) * self._embedding_factor(width), 1.0)

    def _embedding_factor(self, width: int) -> float:
        """What the model multiplies an embedding by."""
        flags = self.config.values("scale_embedding", "mup_enabled")
        if any(flags) or self.config.has_type(".*gemma.*"):
            return math.sqrt(width or 1)
        return self.config.number("embedding_multiplier", "scale_emb") or 1.0

    @functools.cached_property
    def _token_table(self) -> Weight | None:
        tables = filter(is_embedding, self.weights.values())
        return max(tables, key=lambda w: math.prod(w.shape), default=None)

    @functools.cached_property
    def _has_own_head(self) -> bool:
        """An inner layer may have a head's name, but has far fewer rows than there are tokens."""
        table = self._token_table
        tied = {name for w in self.weights.values() if w.tied_to for name in (w.name, w.tied_to)}
        kinds = {k for k in self.kinds if HEAD_NAME.search(k) or _PLAIN_HEAD_NAME.fullmatch(k)}
        heads = (w for w in self.weights.values() if w.kind in kinds and w.name not in tied)
        return table is not None and any(
            w.rank == 2 and 2 * w.shape[0] > table.shape[0] for w in heads
        )


def is_embedding(w: Weight) -> bool:
    return w.is_real and w.rank == 2 and ("Embedding" in w.layer or _is_named_embedding(w.kind))


@functools.lru_cache(maxsize=4096)
def _is_named_embedding(kind: str) -> bool:
    return bool(_EMBEDDING_NAME.search(kind)) and not HEAD_NAME.search(kind)
