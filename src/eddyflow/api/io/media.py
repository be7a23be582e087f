"""Image and sound files as tensors."""

from __future__ import annotations

from typing import Any, NamedTuple

from eddyflow.api.framework.annotations import DTypeInput, TensorInput
from eddyflow.api.image.colors import convert_image_dtype
from eddyflow.graph import Tensor, dtypes, name_scope
from eddyflow.ops import convert, raw


def decode_jpeg(
    contents: TensorInput,
    channels: int = 0,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    acceptable_fraction: float = 1,
    dct_method: str = "",
    name: str | None = None,
) -> Tensor:
    """The pixels of a JPEG file, as [height, width, channels]. `channels=0` keeps the file's own."""
    return raw.DecodeJpeg(
        contents,
        channels=channels,
        ratio=ratio,
        fancy_upscaling=fancy_upscaling,
        try_recover_truncated=try_recover_truncated,
        acceptable_fraction=acceptable_fraction,
        dct_method=dct_method,
        name=name,
    )


def decode_and_crop_jpeg(
    contents: TensorInput,
    crop_window: TensorInput,
    channels: int = 0,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    acceptable_fraction: float = 1,
    dct_method: str = "",
    name: str | None = None,
) -> Tensor:
    """The pixels of a JPEG file within `crop_window`, which is [top, left, height, width]."""
    return raw.DecodeAndCropJpeg(
        contents,
        crop_window,
        channels=channels,
        ratio=ratio,
        fancy_upscaling=fancy_upscaling,
        try_recover_truncated=try_recover_truncated,
        acceptable_fraction=acceptable_fraction,
        dct_method=dct_method,
        name=name,
    )


def decode_png(
    contents: TensorInput, channels: int = 0, dtype: DTypeInput = dtypes.uint8, name: str | None = None
) -> Tensor:
    """The pixels of a PNG file, as [height, width, channels]. `channels=0` keeps the file's own."""
    return raw.DecodePng(contents, channels=channels, dtype=dtype, name=name)


def decode_bmp(contents: TensorInput, channels: int = 0, name: str | None = None) -> Tensor:
    """The pixels of a BMP file, as [height, width, channels]. `channels=0` keeps the file's own."""
    return raw.DecodeBmp(contents, channels=channels, name=name)


def decode_gif(contents: TensorInput, name: str | None = None) -> Tensor:
    """The frames of a GIF file, as [frames, height, width, 3]."""
    return raw.DecodeGif(contents, name=name)


def extract_jpeg_shape(
    contents: TensorInput, output_type: DTypeInput = dtypes.int32, name: str | None = None
) -> Tensor:
    """The height, width and number of channels of a JPEG file."""
    return raw.ExtractJpegShape(contents, output_type=output_type, name=name)


def encode_jpeg(
    image: TensorInput,
    format: str = "",
    quality: int = 95,
    progressive: bool = False,
    optimize_size: bool = False,
    chroma_downsampling: bool = True,
    density_unit: str = "in",
    x_density: int = 300,
    y_density: int = 300,
    xmp_metadata: str = "",
    name: str | None = None,
) -> Tensor:
    """The bytes of a JPEG file for an image of shape [height, width, channels]."""
    return raw.EncodeJpeg(
        image,
        format=format,
        quality=quality,
        progressive=progressive,
        optimize_size=optimize_size,
        chroma_downsampling=chroma_downsampling,
        density_unit=density_unit,
        x_density=x_density,
        y_density=y_density,
        xmp_metadata=xmp_metadata,
        name=name,
    )


def encode_wav(audio: TensorInput, sample_rate: TensorInput, name: str | None = None) -> Tensor:
    """The bytes of a 16-bit WAV file for samples from -1 to 1, given as [samples, channels]."""
    return raw.EncodeWav(audio, sample_rate, name=name)


def mfcc(
    spectrogram: TensorInput,
    sample_rate: TensorInput,
    upper_frequency_limit: int = 4000,
    lower_frequency_limit: int = 20,
    filterbank_channel_count: int = 40,
    dct_coefficient_count: int = 13,
    name: str | None = None,
) -> Tensor:
    """The mel-frequency cepstral coefficients of each frame of a power spectrogram."""
    return raw.Mfcc(
        spectrogram,
        sample_rate,
        upper_frequency_limit=upper_frequency_limit,
        lower_frequency_limit=lower_frequency_limit,
        filterbank_channel_count=filterbank_channel_count,
        dct_coefficient_count=dct_coefficient_count,
        name=name,
    )


def decode_image(
    contents: Any,
    channels: int | None = None,
    dtype: Any = dtypes.uint8,
    name: str | None = None,
    expand_animations: bool = True,
) -> Tensor:
    """The pixels of a BMP, GIF, JPEG or PNG file, whichever `contents` holds."""
    if channels not in (None, 0, 1, 3, 4):
        raise ValueError("`channels` can be 0, 1, 3, 4 or None.")
    with name_scope(name, "decode_image", [contents]):
        return convert_image_dtype(
            raw.DecodeImage(contents, channels=channels, expand_animations=expand_animations), dtype
        )


def encode_png(image: Any, compression: int = -1, name: str | None = None) -> Tensor:
    """The bytes of a PNG file for an image of shape [height, width, channels]."""
    # Left to the op, an array of uint16 would be cut down to the default type, uint8.
    deep = getattr(image, "dtype", None) == "uint16"
    return raw.EncodePng(convert(image) if deep else image, compression=compression, name=name)


def is_jpeg(contents: Any, name: str | None = None) -> Tensor:
    """Whether `contents` starts as a JPEG file does."""
    with name_scope(name, "is_jpeg", [contents]) as scope:
        return raw.Equal(raw.Substr(contents, 0, 3), b"\xff\xd8\xff", name=scope)


class DecodedWav(NamedTuple):
    audio: Tensor
    sample_rate: Tensor


def decode_wav(
    contents: Any, desired_channels: int = -1, desired_samples: int = -1, name: str | None = None
) -> DecodedWav:
    """The samples of a 16-bit WAV file, from -1 to 1 as [samples, channels], and their rate."""
    return DecodedWav(
        *raw.DecodeWav(contents, desired_channels=desired_channels, desired_samples=desired_samples, name=name)
    )


def audio_spectrogram(
    input: Any, window_size: int, stride: int, magnitude_squared: bool = False, name: str | None = None
) -> Tensor:
    return raw.AudioSpectrogram(
        input, window_size=window_size, stride=stride, magnitude_squared=magnitude_squared, name=name
    )
