"""JPEG, PNG, GIF and BMP, through Pillow. Ordinary JPEG files go straight to libjpeg-turbo, outside the GIL."""

from __future__ import annotations

import io
import struct
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from eddyflow.graph import Dims, Op, Operation, Value, errors, register, shapes, static_dims
from eddyflow.ops.conversion import single_string

MAX_PIXELS = 2**28  # Of one file, over all its frames.
_JPEG_START = b"\xff\xd8"
_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}


def _pillow() -> Any:
    try:
        from PIL import Image
    except ImportError:
        raise errors.UnimplementedError.of("Image files need Pillow: pip install pillow") from None
    return Image


@contextmanager
def _opened(contents: Value) -> Iterator[Any]:
    data, pillow = single_string(contents), _pillow()
    try:
        with pillow.open(io.BytesIO(data), formats=("JPEG", "PNG", "GIF", "BMP")) as image:
            if image.width * image.height * (image.n_frames if image.format == "GIF" else 1) > MAX_PIXELS:
                raise ValueError(f"The image claims more than {MAX_PIXELS} pixels")
            yield image
    except pillow.UnidentifiedImageError:
        raise ValueError(
            f"Expected an image (JPEG, PNG, GIF or BMP), but got {len(data)} bytes that start with {data[:16]!r}"
        ) from None
    except (OSError, SyntaxError, EOFError, struct.error, pillow.DecompressionBombError) as error:
        raise ValueError(f"Invalid image data of {len(data)} bytes: {error}") from None


def _pixels(image: Any, channels: int) -> np.ndarray:
    """[height, width, channels] in uint8, or uint16 for deep grey. 0 channels means as many as the file has."""
    if image.mode.startswith("I"):
        grey = np.asarray(image).astype(np.uint16)[..., None]
        colors = np.repeat(grey, 3 if channels > 2 else 1, -1)
        return np.concatenate([colors, np.full_like(grey, 65535)], -1) if channels in (2, 4) else colors
    if not channels:
        channels = {"1": 1, "L": 1, "LA": 2, "RGBA": 4}.get(image.mode, 3)
        channels += image.mode == "P" and "transparency" in image.info
    if channels <= 2 and image.format == "PNG" and image.mode not in ("1", "L", "LA"):
        color = np.asarray(image.convert("RGBA"))
        luma = (color[..., :3] @ np.array([9797, 19234, 3737])) >> 15  # libpng truncates where Pillow rounds.
        return np.stack([luma, color[..., 3]], -1)[..., :channels].astype(np.uint8)
    if image.mode == "P" and "transparency" in image.info:
        image = image.convert("RGBA")  # Pillow warns if it goes straight to a mode without alpha.
    if image.mode != _MODES[channels]:
        image = image.convert(_MODES[channels])
    return np.asarray(image).reshape(image.height, image.width, channels)


def _plain_jpeg(data: bytes, attrs: dict[str, Any]) -> np.ndarray | None:
    """The pixels of a sound grey or colour JPEG file at its full size. Pillow reads the others, and reports damage."""
    if not data.startswith(_JPEG_START) or attrs["channels"] not in (0, 1, 3) or attrs.get("ratio", 1) != 1:
        return None
    import simplejpeg

    with suppress(ValueError, KeyError):
        height, width, colors, _ = simplejpeg.decode_jpeg_header(data)
        if height * width <= MAX_PIXELS and colors in ("Gray", "YCbCr", "RGB"):
            is_grey = attrs["channels"] == 1 or (colors == "Gray" and not attrs["channels"])
            return simplejpeg.decode_jpeg(
                data,
                "GRAY" if is_grey else "RGB",
                fastdct=attrs.get("dct_method") != "INTEGER_ACCURATE",
                fastupsample=not attrs.get("fancy_upscaling", True),
            )
    return None


class Decode(Op):
    """As in TensorFlow, each of these ops reads the other formats too."""

    signature = "contents: string -> image: uint8"
    attrs = "channels: int = 0"
    differentiable = False

    def shape(self, op: Operation) -> Dims:
        shapes.with_rank(op.inputs[0].dims, 0)
        if not 0 <= op.attrs["channels"] <= 4 or op.attrs.get("ratio", 1) not in (1, 2, 4, 8):
            raise ValueError("channels must be from 0 to 4, and ratio 1, 2, 4 or 8")
        if op.attrs.get("dct_method", "") not in ("", "INTEGER_FAST", "INTEGER_ACCURATE"):
            raise ValueError("dct_method must be '', 'INTEGER_FAST' or 'INTEGER_ACCURATE'")
        return (None, None, op.attrs["channels"] or None)

    def kernel(self, op: Operation, contents: Value) -> Value:
        channels, ratio = op.attrs["channels"], op.attrs.get("ratio", 1)
        wanted = op.outputs[0].dtype.numpy
        if wanted == np.uint8 and (pixels := _plain_jpeg(single_string(contents), op.attrs)) is not None:
            return pixels
        if op.attrs.get("try_recover_truncated") and single_string(contents).startswith(_JPEG_START):
            contents = np.array(contents.item() + b"\xff\xd9", object)  # The decoder fills in up to an end marker.
        with _opened(contents) as image:
            if image.format == "GIF":
                if image.n_frames > 1:
                    raise ValueError(f"Got {image.n_frames} frames, but only decode_gif and decode_image read those")
                channels = channels or 3
            elif image.format in ("JPEG", "MPO"):
                size = (-(-image.width // ratio), -(-image.height // ratio))
                image.draft("L" if channels == 1 else None, (image.width // ratio or 1, image.height // ratio or 1))
                image = image if image.size == size else image.resize(size)
            pixels = _pixels(image, channels)
        if pixels.dtype == wanted:
            return pixels
        return pixels >> 8 if wanted == np.uint8 else pixels.astype(wanted) * 257


@register
class DecodeBmp(Decode):
    pass


@register
class DecodePng(Decode):
    signature = "contents: string -> image: dtype"
    attrs = "channels: int = 0; dtype: integer = uint8"

    def kernel(self, op: Operation, contents: Value) -> Value:
        pixels, header = super().kernel(op, contents), single_string(contents)[:26]
        if pixels.dtype == np.uint8 or header[1:4] != b"PNG" or header[24] != 16 or header[25] == 0:
            return pixels
        if header[25] == 4 or pixels.shape[-1] < 3:
            raise errors.UnimplementedError.of(
                "Only grey, RGB and RGBA PNG files of 16 bits can be decoded to uint16, and colour ones not to grey"
            )
        # Pillow keeps only the high byte of 16-bit colour. Told that the byte order is the other, it gives the low one.
        with _opened(contents) as image:
            image.tile = [tile._replace(args=tile.args.replace("16B", "16L")) for tile in image.tile]
            return pixels & 0xFF00 | _pixels(image, op.attrs["channels"])


@register
class DecodeJpeg(Decode):
    attrs = """channels: int = 0; ratio: int = 1; fancy_upscaling: bool = True; try_recover_truncated: bool = False;
        acceptable_fraction: float = 1.0; dct_method: string = ''"""


@register
class DecodeAndCropJpeg(DecodeJpeg):
    signature = "contents: string, crop_window: int32 -> image: uint8"

    def shape(self, op: Operation) -> Dims:
        return (*shapes.with_rank(static_dims(op.inputs[1]), 4)[2:], super().shape(op)[2])

    def kernel(self, op: Operation, contents: Value, window: Value = None) -> Value:
        pixels = super().kernel(op, contents)
        top, left, height, width = window.tolist()
        crop = pixels[top : top + height, left : left + width]
        if min(top, left) < 0 or min(height, width) <= 0 or crop.shape[:2] != (height, width):
            raise ValueError(f"The crop window {window} does not fit an image of shape {pixels.shape}")
        return crop


@register
class DecodeGif(Op):
    signature = "contents: string -> image: uint8"
    differentiable = False

    def shape(self, op: Operation) -> Dims:
        return (None, None, None, 3)

    def kernel(self, op: Operation, contents: Value, channels: int = 3) -> Value:
        with _opened(contents) as image:
            frames = []
            for frame in range(image.n_frames if image.format == "GIF" else 1):
                image.seek(frame)
                frames.append(_pixels(image, channels))
        return np.stack(frames)


@register
class DecodeImage(Decode):
    """Whichever format the bytes are in. A GIF has a leading axis of frames if `expand_animations`."""

    attrs = "channels: int = 0; expand_animations: bool = True"

    def shape(self, op: Operation) -> Dims:
        dims = super().shape(op)
        return None if op.attrs["expand_animations"] else dims

    def kernel(self, op: Operation, contents: Value) -> Value:
        if not single_string(contents).startswith(b"GIF"):
            return super().kernel(op, contents)
        frames = DecodeGif().kernel(op, contents, op.attrs["channels"] or 3)
        return frames if op.attrs["expand_animations"] else frames[0]


@register
class ExtractJpegShape(Op):
    signature = "contents: string -> image_shape: output_type"
    attrs = "output_type: index = int32"
    differentiable = False

    def shape(self, op: Operation) -> Dims:
        return (3,)

    def kernel(self, op: Operation, contents: Value) -> Value:
        with _opened(contents) as image:
            return [image.height, image.width, len(image.getbands())]


def png_bytes(pixels: np.ndarray, compression: int = -1) -> bytes:
    """Written directly, so that image summaries need no Pillow, which also lacks 16-bit colour."""
    if pixels.ndim != 3 or not pixels.size or pixels.shape[2] > 4 or pixels.dtype not in (np.uint8, np.uint16):
        raise ValueError(f"Expected a uint8 or uint16 image of 1 to 4 channels, not {pixels.dtype} {pixels.shape}")
    height, width, channels = pixels.shape
    rows = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">")).reshape(height, -1).view(np.uint8)
    above = np.insert(np.diff(rows, axis=0, prepend=np.uint8(0)), 0, 2, axis=1)  # Filter 2: minus the row above.
    header = struct.pack(">IIBBBBB", width, height, 8 * pixels.itemsize, (0, 4, 2, 6)[channels - 1], 0, 0, 0)
    chunks = (b"IHDR" + header, b"IDAT" + zlib.compress(above.tobytes(), compression), b"IEND")
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )


class Encode(Op):
    differentiable = False

    def shapes(self, op: Operation) -> Sequence[Dims]:
        shapes.with_rank(op.inputs[0].dims, 3)
        return [()]


@register
class EncodePng(Encode):
    signature = "image: T -> contents: string"
    attrs = "compression: int = -1; T: integer = uint8"

    def kernel(self, op: Operation, image: Value) -> Value:
        return np.array(png_bytes(image, op.attrs["compression"]), object)


def _jpeg(pixels: np.ndarray, **options: Any) -> Value:
    if pixels.ndim != 3 or pixels.shape[2] not in (1, 3) or not pixels.size or not 0 <= options["quality"] <= 100:
        raise ValueError(f"Expected an image of 1 or 3 channels, not {pixels.shape}, and a quality from 0 to 100")
    stream = io.BytesIO()
    _pillow().fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(stream, "JPEG", **options)
    return np.array(stream.getvalue(), object)


@register
class EncodeJpeg(Encode):
    signature = "image: uint8 -> contents: string"
    attrs = """format: string = ''; quality: int = 95; progressive: bool = False; optimize_size: bool = False;
        chroma_downsampling: bool = True; density_unit: string = 'in'; x_density: int = 300; y_density: int = 300;
        xmp_metadata: string = ''"""

    def kernel(self, op: Operation, image: Value) -> Value:
        attrs = op.attrs
        if attrs["format"] not in ("", {1: "grayscale", 3: "rgb"}.get(image.shape[-1])):
            raise ValueError(f"The format '{attrs['format']}' does not fit an image of shape {image.shape}")
        inch = 2.54 if attrs["density_unit"] == "cm" else 1
        return _jpeg(
            image,
            quality=attrs["quality"],
            progressive=attrs["progressive"],
            optimize=attrs["optimize_size"],
            subsampling=2 if attrs["chroma_downsampling"] and image.shape[-1] == 3 else 0,
            dpi=(attrs["x_density"] * inch, attrs["y_density"] * inch),
            xmp=attrs["xmp_metadata"].encode(),
        )


@register
class EncodeJpegVariableQuality(Encode):
    signature = "images: uint8, quality: int32 -> contents: string"

    def kernel(self, op: Operation, image: Value, quality: Value) -> Value:
        return _jpeg(image, quality=int(quality), dpi=(300, 300))
