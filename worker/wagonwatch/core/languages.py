"""The languages in which alerts can be written: one for each file in `alerts/locales/`."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal

LOCALES_FOLDER = Path(__file__).parent / "alerts" / "locales"
LANGUAGES = tuple(sorted(path.stem for path in LOCALES_FOLDER.glob("*.toml")))

if TYPE_CHECKING:
    Language = str
else:
    # Pydantic checks a value against the files, which a type checker cannot see.
    Language = Literal[LANGUAGES]
