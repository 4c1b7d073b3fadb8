"""The cursor behind `tw_random`."""

from __future__ import annotations

from typing import Any

import tensorwell


class RecordingCursor(tensorwell.Cursor):
    def __init__(self, seed: int, name: str) -> None:
        super().__init__(seed, name)
        self.draws: list[tensorwell.Tensor] = []

    def draw(self, *arguments: Any, **keywords: Any) -> tensorwell.Tensor:
        tensor = super().draw(*arguments, **keywords)
        self.draws.append(tensor)
        return tensor
