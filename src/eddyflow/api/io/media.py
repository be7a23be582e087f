"""Image and sound files as tensors."""

from __future__ import annotations

from typing import Any, NamedTuple

from eddyflow.api.framework.wrapping import op_function
from eddyflow.api.image.colors import convert_image_dtype
from eddyflow.graph import Tensor, dtypes, name_scope
from eddyflow.ops import convert, raw

_JPEG = {
    "channels": 0,
    "ratio": 1,
    "fancy_upscaling": True,
    "try_recover_truncated": False,
    "acceptable_fraction": 1,
    "dct_method": "",
}

decode_jpeg = op_function("DecodeJpeg", "contents", **_JPEG)
decode_and_crop_jpeg = op_function("DecodeAndCropJpeg", "contents crop_window", **_JPEG)
decode_png = op_function("DecodePng", "contents", channels=0, dtype=dtypes.uint8)
decode_bmp = op_function("DecodeBmp", "contents", channels=0)
decode_gif = op_function("DecodeGif", "contents")
extract_jpeg_shape = op_function("ExtractJpegShape", "contents", output_type=dtypes.int32)
encode_jpeg = op_function(
    "EncodeJpeg",
    "image",
    format="",
    quality=95,
    progressive=False,
    optimize_size=False,
    chroma_downsampling=True,
    density_unit="in",
    x_density=300,
    y_density=300,
    xmp_metadata="",
)
encode_wav = op_function("EncodeWav", "audio sample_rate")
mfcc = op_function(
    "Mfcc",
    "spectrogram sample_rate",
    upper_frequency_limit=4000,
    lower_frequency_limit=20,
    filterbank_channel_count=40,
    dct_coefficient_count=13,
)


def decode_image(
    contents: Any,
    channels: int | None = None,
    dtype: Any = dtypes.uint8,
    name: str | None = None,
    expand_animations: bool = True,
) -> Tensor:
    if channels not in (None, 0, 1, 3, 4):
        raise ValueError("channels must be in (None, 0, 1, 3, 4)")
    with name_scope(name, "decode_image", [contents]):
        return convert_image_dtype(
            raw.DecodeImage(contents, channels=channels, expand_animations=expand_animations), dtype
        )


def encode_png(image: Any, compression: int = -1, name: str | None = None) -> Tensor:
    # Left to the op, an array of uint16 would be cut down to the default type, uint8.
    deep = getattr(image, "dtype", None) == "uint16"
    return raw.EncodePng(convert(image) if deep else image, compression=compression, name=name)


def is_jpeg(contents: Any, name: str | None = None) -> Tensor:
    with name_scope(name, "is_jpeg", [contents]) as scope:
        return raw.Equal(raw.Substr(contents, 0, 3), b"\xff\xd8\xff", name=scope)


class DecodedWav(NamedTuple):
    audio: Tensor
    sample_rate: Tensor


def decode_wav(
    contents: Any, desired_channels: int = -1, desired_samples: int = -1, name: str | None = None
) -> DecodedWav:
    return DecodedWav(
        *raw.DecodeWav(contents, desired_channels=desired_channels, desired_samples=desired_samples, name=name)
    )


def audio_spectrogram(
    input: Any, window_size: int, stride: int, magnitude_squared: bool = False, name: str | None = None
) -> Tensor:
    return raw.AudioSpectrogram(
        input, window_size=window_size, stride=stride, magnitude_squared=magnitude_squared, name=name
    )
