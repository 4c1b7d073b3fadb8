"""A model that has only a configuration, which transformers builds on the meta device."""

from __future__ import annotations

from typing import Any

from tensorwell.models._choices import Choice
from tensorwell.models._weights import limits
from tensorwell.models._weights.architecture import Config
from tensorwell.models._weights.model_files import OTHER_WEIGHTS, QUANTIZATION_FILES, ModelFiles
from tensorwell.models._weights.recipes import Overrides

BUILD_IT_YOURSELF = (
    "build the model on PyTorch's meta device, and give that to tensorwell.models.weights"
)

# For a configuration that names no class, the first of these that knows its type.
_MAPPINGS = (
    "MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING",
    "MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING",
    "MODEL_FOR_SPEECH_SEQ_2_SEQ_MAPPING",
    "MODEL_FOR_MASKED_LM_MAPPING",
    "MODEL_FOR_CAUSAL_LM_MAPPING",
    "MODEL_MAPPING",
)


class ConfiguredModel(ModelFiles):
    """Its entry is its configuration, under any name."""

    def support_files(self) -> dict[str, bytes]:
        return super().support_files() | {"config.json": self.repository.read(self.entry)}

    def is_own_file(self, name: str) -> bool:
        """Weights may lie beside the configuration, although they are not read."""
        suffixes = (".safetensors", ".index.json", *OTHER_WEIGHTS)
        has_weights = any(file.endswith(suffixes) for file in self.repository.files)
        return (has_weights and name.endswith(suffixes)) or super().is_own_file(name)

    def choices(self, overrides: Overrides) -> list[Choice]:
        settings = self.read_object(self.entry)
        where = self.repository.describe(self.entry)
        limits.check_configured_size(config := Config(settings), where)
        subject = f"with no safetensors weights, the model is built from {where}"
        quantizing = [file for file in QUANTIZATION_FILES if file in self.repository.files]
        quantizing += filter(config.values, ("quantization_config", "compression_config"))
        if quantizing:
            raise ValueError(
                f"{subject}, which does not say how each layer is quantised; remove its "
                f"{quantizing[0]} to get plain weights"
            )
        if not isinstance(model_type := settings.get("model_type"), str):
            raise ValueError(f"{subject}, which has no model_type; {BUILD_IT_YOURSELF}")
        try:
            import torch
            import transformers
        except ImportError as error:
            raise ImportError(
                f"{subject}; install transformers and torch for that ({error})"
            ) from error
        from tensorwell.models._weights import pretrained

        version = f"transformers {transformers.__version__}"
        if model_type not in transformers.CONFIG_MAPPING:
            raise ValueError(
                f"{subject}, and {version} does not know its model_type, {model_type!r}; upgrade "
                f"transformers, or {BUILD_IT_YOURSELF}"
            )
        try:
            with torch.device("meta"):
                model = _build(transformers, settings)
        except Exception as error:  # A constructor may raise anything.
            raise ValueError(f"{subject}, and {version} cannot do that: {error}") from error
        return pretrained.checkpoint(model, overrides)[0]


def _build(transformers: Any, settings: dict[str, Any]) -> Any:
    """Runs none of the model's own Python files."""
    config = transformers.CONFIG_MAPPING[settings["model_type"]].from_dict(settings)
    if config.architectures:
        kind = getattr(transformers, config.architectures[0], None)
        if not (isinstance(kind, type) and issubclass(kind, transformers.PreTrainedModel)):
            raise ValueError(f"it has no class {config.architectures[0]!r}")
    else:
        mappings = (getattr(transformers, name) for name in _MAPPINGS)
        kind = next((m[type(config)] for m in mappings if type(config) in m), None)
        if not isinstance(kind, type):
            raise ValueError("that does not say which class to build; add 'architectures'")
    if getattr(config, "use_pretrained_backbone", False):  # It would download real weights.
        config.use_pretrained_backbone = False
    # Any other attention may need a package, or fetch a kernel.
    return kind._from_config(config, attn_implementation="eager")  # type: ignore[attr-defined]
