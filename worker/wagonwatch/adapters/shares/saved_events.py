"""A share's encoded events in the scratch folder, which is much quicker to open than to encode again."""

import shutil
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from wagonwatch.adapters.shares.runner import writing_scratch
from wagonwatch.core.events.batch import Events
from wagonwatch.core.events.rows import EVENT

_ARRAYS = ("rows", "values", "labels")
_ROOM_TO_SPARE = 30


@dataclass(frozen=True)
class SavedEvents:
    """It leaves out the wagons' ids and the categories, which the command keeps."""

    stem: Path

    @classmethod
    def save(cls, events: Events, folder: Path) -> Self | None:
        """None if the folder is short of room, which the command may need for what it cannot do without."""
        arrays: list[NDArray[Any]] = [events.rows.view(np.uint8), events.values, events.labels]
        if shutil.disk_usage(folder).free < _ROOM_TO_SPARE * sum(array.nbytes for array in arrays):
            return None
        saved = cls(folder / f"events-{uuid.uuid4().hex}")
        for name, array in zip(_ARRAYS, arrays, strict=True):
            with writing_scratch(saved._path(name)):
                np.save(saved._path(name), array)
        return saved

    def open(self, wagon_ids: list[str]) -> Events:
        """Changes to the arrays do not reach the files."""
        rows, values, labels = map(self._mapped, _ARRAYS)
        return Events(wagon_ids, rows.view(EVENT), values, labels)

    def _mapped(self, name: str) -> NDArray[Any]:
        return np.asarray(np.load(self._path(name), mmap_mode="c"))

    def _path(self, name: str) -> Path:
        return self.stem.with_suffix(f".{name}.npy")
