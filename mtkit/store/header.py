"""The JSON files that head our stored folders. Each carries the version of its format."""

import json
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from mtkit.util.errors import DamagedError, MtkitError
from mtkit.util.files import write_text

FORMAT_VERSION = 3  # a release writes its own version, and reads all earlier ones


class Header(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    format_version: int = FORMAT_VERSION

    def write(self, path: Path) -> None:
        stamped = self.model_copy(update={"format_version": FORMAT_VERSION})
        write_text(path, stamped.model_dump_json(indent=2) + "\n")


H = TypeVar("H", bound=Header)


def read_header(schema: type[H], path: Path, remedy: str) -> H:
    try:
        fields = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        raise DamagedError(f"{path} is missing", remedy) from None
    except (ValueError, RecursionError) as error:
        raise DamagedError(f"{path} is damaged: {error}", remedy) from None

    version = fields.get("format_version") if isinstance(fields, dict) else None
    if not isinstance(version, int):
        raise DamagedError(f"{path} has no format_version, so mtkit did not write it", remedy)
    if version > FORMAT_VERSION:
        raise MtkitError(
            f"{path} has format version {version}, and this mtkit reads up to {FORMAT_VERSION}. "
            "Upgrade mtkit."
        )
    try:
        return schema.model_validate(fields)
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(map(str, problem["loc"]))
        if problem["type"] in ("extra_forbidden", "literal_error"):  # not to be set aside as damage
            raise MtkitError(
                f"{path} has {key} = {problem['input']!r}, which this mtkit does not know. "
                "Use the version that wrote it, or a later one."
            ) from None
        raise DamagedError(f"{path} is damaged: {key}: {problem['msg']}", remedy) from None
