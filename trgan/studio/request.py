"""The request schema. Browsers persist these field names, so renaming one needs a migration."""

from pathlib import PurePosixPath
from typing import Annotated, Self

from pydantic import BaseModel, Field, model_validator

from trgan import tables

MAX_STRENGTH = 2  # sliders range from -MAX_STRENGTH to MAX_STRENGTH
SEED_COUNT = 2**32
MAX_CHANGES = 4
ALL_CODES = "*"  # wildcard for every code of a layer

Strength = Annotated[float, Field(ge=-MAX_STRENGTH, le=MAX_STRENGTH)]
Name = Annotated[str, Field(max_length=1000)]
FileId = Annotated[Name, Field(pattern=r"^[^\x00]+$")]  # an example name, or an upload's HASH/NAME
Seed = Annotated[int, Field(ge=0, lt=SEED_COUNT)]


def get_stem(file_id: str) -> str:
    return PurePosixPath(file_id).stem


class DirectionSource(BaseModel, frozen=True, extra="forbid"):
    """The input that defines a direction: exactly one of these attributes, or the pair.

    Attributes:
        name: A key of the model's `directions`.
        saved: A direction file or a LUT.
        reference: An image whose appearance is transferred.
        before: The first image of an example pair.
        after: The second image of an example pair.
    """

    name: Name | None = None
    saved: FileId | None = None
    reference: FileId | None = None
    before: FileId | None = None
    after: FileId | None = None

    @model_validator(mode="after")
    def _validate_exclusive_fields(self) -> Self:
        set_fields = {key for key, value in self if value is not None}
        if set_fields not in ({"name"}, {"saved"}, {"reference"}, {"before", "after"}):
            raise ValueError("set exactly one of name, saved, reference, or before and after")
        return self

    @property
    def file_ids(self) -> list[str]:
        return list(filter(None, (self.saved, self.reference, self.before, self.after)))

    @property
    def is_lut(self) -> bool:
        """Whether `saved` is a .cube file or a HaldCLUT."""
        return PurePosixPath(self.saved or "").suffix.lower() in tables.SUFFIXES

    @property
    def slug(self) -> str:
        """The source's component of a download's filename."""
        stems = "-to-".join(map(get_stem, self.file_ids))
        return self.name or (f"like-{stems}" if self.reference else stems)


class WeightedSource(BaseModel, frozen=True, extra="forbid"):
    """One term of the edit: `strength` times the direction of `source`."""

    source: DirectionSource
    strength: Strength = 1.0


class EditRequest(BaseModel, frozen=True, extra="forbid"):
    """All settings that determine the output. Unknown layer, code and region names are ignored.

    Attributes:
        model: The display name of a served model.
        picture: The input: the seed of a generated scene, or the file ID of a photo.
        changes: The weighted directions to sum.
        codes: Manual offsets, by layer name and then by code name or `ALL_CODES`.
        layers_off: The disabled layers.
        parts_off: The disabled components of a copied edit, such as "vignette".
        protected: The regions excluded from the edit.
        keep_sky: Whether sky replacement is disabled.
    """

    model: Name
    picture: Seed | FileId
    changes: list[WeightedSource] = Field([], max_length=MAX_CHANGES)
    codes: dict[Name, dict[Name, Strength]] = Field({}, max_length=100)
    layers_off: list[Name] = Field([], max_length=100)
    parts_off: list[Name] = Field([], max_length=100)
    protected: list[Name] = Field([], max_length=1000)
    keep_sky: bool = False

    @property
    def file_ids(self) -> list[str]:
        photo_ids = [self.picture] if isinstance(self.picture, str) else []
        return photo_ids + [file_id for term in self.changes for file_id in term.source.file_ids]
