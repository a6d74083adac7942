"""Carrying an edit, which was decided at the working size, to a photo's every pixel."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import torch
import torch.nn.functional as F
from PIL import Image, ImageFilter
from torch import Tensor

from trgan import images
from trgan.direction import grade as grades
from trgan.direction.grade import Grading
from trgan.images import DeepImage, colour, raw
from trgan.networks import filters
from trgan.render import composite, painted, upsampling
from trgan.render.editor import Edit
from trgan.render.grading import finishing, regional
from trgan.render.layout import Layout
from trgan.render.photo import Photo
from trgan.render.upsampling import Shader

TABLE = 33  # points along each axis of a grade's colour table
STRIP = 2**19  # pixels


def _shift_in(profile: bytes | None, native: Tensor, before: Tensor, after: Tensor) -> Tensor:
    """A change from `before` to `after` in sRGB, as a shift of the `native` colours (3, h, w)."""
    if not profile or colour.is_srgb(profile):
        return after - before
    after = after.clamp(0, 1)
    table = images.to_tensor(colour.from_srgb(colour.lattice(18), profile)).view(1, 3, 18, 18, 18)
    places = torch.stack([before, after]).movedim(1, -1)[None] * 2 - 1
    start, end = F.grid_sample(table, places, padding_mode="border", align_corners=True)[0].unbind(
        1
    )
    # What lies outside sRGB stays, but fades as its colour does, or monochrome would keep a tint.
    chroma = [x.amax(0) - x.amin(0) + 0.01 for x in (before, after)]
    return end - start + (native - start) * ((chroma[1] / chroma[0]).clamp(max=1) - 1)


def table(grade: Tensor, profile: bytes | None = None) -> Tensor:
    """A grade in a profile's colour space: (3, blue, green, red)."""
    lattice = colour.lattice(TABLE)
    lattice.info["icc_profile"] = profile
    native, before = images.to_tensor(lattice), images.to_tensor(images.to_srgb(lattice))
    shift = _shift_in(profile, native, before, grades.apply(grade, before))
    exact = (native * (TABLE - 1)).round() / (TABLE - 1)  # the lattice, unrounded
    return (exact + shift).view(3, TABLE, TABLE, TABLE)


def create_grade_shader(grading: Grading, profile: bytes | None = None) -> Shader:
    """Return a shader that applies the grades of `grading` in the color space of `profile`."""
    if not grading.lut_grades:
        return upsampling.table_shader(table(grading.table, profile))
    lattice = colour.lattice(52)  # 8-bit levels in steps of exactly 5
    lattice.info["icc_profile"] = profile
    to_srgb = images.to_tensor(images.to_srgb(lattice)).view(3, 52, 52, 52)
    is_srgb = colour.is_srgb(profile)

    def shade(tile: upsampling.Tile, colors: Tensor) -> Tensor:
        native = colors.transpose(0, 1).clamp(0, 255) / 255
        before = native if is_srgb else grades.look_up(to_srgb, native)
        result = native + _shift_in(profile, native, before, grading.apply_grades(before))
        return 255 * result.transpose(0, 1) + 0.5

    return shade


def _look_up(table: Tensor, image: Image.Image) -> Image.Image:
    """Pillow applies a table on one core, so share strips among as many as PyTorch uses."""
    look = ImageFilter.Color3DLUT(table.shape[1], table.flatten(1).T.contiguous().numpy())
    result, rows = Image.new(image.mode, image.size, None), max(1, STRIP // image.width)

    def strip(top: int) -> None:
        box = 0, top, image.width, min(top + rows, image.height)
        result.paste(image.crop(box).filter(look), box)

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        list(pool.map(strip, range(0, image.height, rows)))
    return result


@dataclass(frozen=True)
class Renderer:
    """Applies an edit of `photo.small` to the whole photo, and then a grade."""

    photo: Photo
    mask: Image.Image | None = None  # "L", of the photo's size: black is left as it is

    def image(self, edit: Edit | None, grading: Grading) -> Image.Image:
        """The result in the photo's own colour space, with its transparency and metadata."""
        result = source = self.photo.image
        if self.photo.deep:  # rounded last, or a strong edit would spread its levels into bands
            result = self.deep(edit, grading).to_image()
        else:
            if edit:
                result = upsampling.paint(result, self._shader(edit))
            if grading.lut_grades:
                result = upsampling.paint(result, create_grade_shader(grading, self._profile))
            elif grading.table.any():
                result = _look_up(table(grading.table, self._profile), result)
            if grading.effects:
                result = upsampling.paint(result, self._effects(edit, grading))
            if self.mask:
                result = Image.composite(result, source, self.mask)
        result = result.copy() if result is source else result
        result.info = source.info.copy()
        result.info.pop(raw.CAMERA_PREVIEW, None)  # An edited image is no longer a RAW file.
        if "icc_profile" in result.info:  # Pillow's own `save` would drop it from a JPEG
            result.encoderinfo = {"icc_profile": result.info["icc_profile"]}
        return result

    def deep(self, edit: Edit | None, grading: Grading) -> DeepImage:
        """The same in 16 bits."""
        result = source = self.photo.deep or DeepImage.of(self.photo.image)
        if edit:
            result = upsampling.paint_deep(result, self._shader(edit))
        if grading:
            result = upsampling.paint_deep(result, self._grading(edit, grading))
        if result is source:
            result = source.with_samples(source.samples.copy())
        elif self.mask:
            painted.blend(source, result, self.mask)
        result.info.pop(raw.CAMERA_PREVIEW, None)
        return result

    def tensor(self, pixels: Tensor, edit: Edit | None, grading: Grading) -> Tensor:
        """The same for the photo's sRGB `pixels` (3, h, w), unrounded and with their gradient."""
        result = upsampling.paint_tensor(pixels, self._shader(edit)) if edit else pixels
        result = (grading.apply_grades(result) if grading else result).clamp(0, 1)
        if grading.effects:
            result = upsampling.paint_tensor(result, self._effects(edit, grading))
        return pixels.lerp(result, images.to_tensor(self.mask)) if self.mask else result

    @property
    def _profile(self) -> bytes:
        return self.photo.image.info.get("icc_profile", b"")

    def _shader(self, edit: Edit) -> Shader:
        photo, shifted = self.photo, self._shifted(edit) if edit.shifts else regional.chain([])
        if not edit.zones or not edit.layout:
            return shifted
        layout, grade = edit.layout, partial(self._grading, edit)
        matte = self._matte(layout)[0] if layout.has_sky else None
        return regional.shader(shifted, edit.zones, grade, photo.native, matte, photo.image.size)

    def _grading(self, edit: Edit | None, grading: Grading) -> Shader:
        shaders = [self._effects(edit, grading)] if grading.effects else []
        if grading.lut_grades or grading.table.any():
            shaders.insert(0, create_grade_shader(grading, self._profile))
        return shaders[0] if len(shaders) == 1 else regional.chain(shaders)

    def _effects(self, edit: Edit | None, grading: Grading) -> Shader:
        """Local contrast needs to know, at the working size, what the picture has become."""
        small = self.photo.small
        edited = small + edit.shifts[0] if edit and edit.shifts else small
        if edit and len(edit.shifts) > 1 and edit.layout:
            sky = (small + edit.shifts[1]) * (1 - sum(opacity for _, opacity in edit.skies))
            sky += sum(new.draw(small.shape[1:]) * opacity for new, opacity in edit.skies)
            edited = edited.lerp(sky, edit.layout.sky)
        graded = grades.apply(grading.table, edited.clamp(0, 1)).clamp(0, 1)
        graded = self.photo.native + _shift_in(self._profile, self.photo.native, small, graded)
        return finishing.shader(grading.effects, graded, self.photo.image.size)

    def _matte(self, layout: Layout) -> Tensor:
        is_srgb = colour.is_srgb(self._profile)
        return layout.matte if is_srgb else layout.fit_matte(self.photo.native_medium)

    def _shifted(self, edit: Edit) -> Shader:
        photo = self.photo
        if edit.layout and len(edit.shifts) > 1:
            return self._composite(edit, edit.layout)
        maps = self._maps(photo.native, photo.small, *edit.shifts)
        return upsampling.shader(maps, photo.image.size)

    def _maps(self, native: Tensor, before: Tensor, shift: Tensor) -> Tensor:
        shift = _shift_in(self._profile, native, before, (before + shift).clamp(0, 1))
        if not shift.any():
            return F.pad(shift[:, None], (0, 0, 0, 0, 3, 0))
        maps = upsampling.fit(native, shift)
        if self.photo.image.size == (shift.shape[2], shift.shape[1]) and before is self.photo.small:
            maps[:, 3] += shift - filters.through(maps, native)  # every pixel's shift is known
        return maps

    def _composite(self, edit: Edit, layout: Layout) -> Shader:
        profile = self._profile
        native, matte = [layer.picture for layer in layout.layers], self._matte(layout)
        if not colour.is_srgb(profile):
            native = [filters.fill(self.photo.native, layer.known) for layer in layout.layers]
        shifts = list(edit.shifts)
        if sum(opacity for _, opacity in edit.skies) > composite.OPAQUE:
            shifts[1] = 0 * shifts[1]  # none of the old sky shows
        land, sky = (
            self._maps(own, layer.picture, shift)
            for own, layer, shift in zip(native, layout.layers, shifts, strict=True)
        )
        new = [
            composite.NewSky(
                placed,
                images.to_tensor(colour.from_srgb(placed.source(self.photo.image.width), profile)),
                opacity,
            )
            for placed, opacity in edit.skies
        ]
        grain = None
        if new:  # it dims with the sky, as the land's does with the land
            dimming = (new[0].source.mean() / (native[1].mean() + 1e-3)).clamp(0.1, 1).sqrt()
            grain = dimming * composite.grain(
                self.photo.image, layout.layers[1].known, self.photo.small
            )
        # Where land and sky are edited alike, the skyline needs no mending.
        apart = (edit.shifts[0] - edit.shifts[1]).abs().amax(0, keepdim=True)
        contrast = filters.ramp(filters.soften(apart, 48) + sum(x.opacity for x in new), 0, 0.15)
        matte = torch.stack(
            [matte[0], matte[0].lerp(matte[1], filters.resample(contrast, matte.shape[2:]))]
        )
        bounds = composite.land_bounds(
            filters.through(land, native[0]) + native[0], layout.sky, contrast
        )
        return composite.shader(
            self.photo.image.size, land, sky, matte, native[1], bounds, new, grain
        )
