"""Muxing the edited video tracks with the source's audio, subtitles, chapters and tags."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av
from av.container import OutputContainer
from av.subtitles.stream import SubtitleStream
from av.video.frame import PictureType

from trgan.errors import TrGANError
from trgan.images.formats import CLIP_FORMATS
from trgan.utils import files
from trgan.video import quicktime, tags
from trgan.video.audio import AudioTranscoder, can_copy_audio, find_audio_formats
from trgan.video.encoding import add_video_stream
from trgan.video.frames import Frame
from trgan.video.reading import Clip
from trgan.video.subtitles import SubtitleTranscoder, is_text_subtitle, requires_matroska

DEFAULT_QUALITY = 85
PRESET = "medium"


def rate_factor(quality: int | None) -> int:
    """Return the CRF of x264 and x265: 18 by default, 12 at `quality` 100, and 51 at 1."""
    return round(51 - 0.39 * (quality or DEFAULT_QUALITY))


@contextmanager
def open_writer(
    clip: Clip,
    path: str | os.PathLike[str],
    quality: int | None,
    keep_gps: bool,
    stamp: str | None,
    overwrite: bool,
) -> Iterator["Writer"]:
    """Yield a `Writer` for `clip`. `path` is created atomically if the block succeeds."""
    format_name = CLIP_FORMATS[Path(path).suffix.lower()]
    metadata = tags.read_avchd_tags(clip.tracks[0].first_frame)
    metadata |= tags.select_container_tags(clip.container.metadata, keep_gps)
    if stamp:
        metadata[tags.STAMP_KEY] = stamp
    options, quicktime_keys = {}, {}
    if format_name != "matroska":
        # "unofficial" enables the spherical and stereo boxes.
        options = {"movflags": "+faststart", "strict": "unofficial"}
        custom_keys = sorted(metadata.keys() - tags.STANDARD_TAGS[format_name])
        if quicktime_keys := {key: metadata.pop(key) for key in custom_keys}:
            metadata |= quicktime.create_placeholder(quicktime_keys, format_name)
    with files.writing(path, overwrite) as temporary_path:
        try:
            url = str(temporary_path.absolute())
            with av.open(url, "w", format_name, container_options=options) as output:
                output.metadata.update(metadata)
                output.set_chapters(clip.container.chapters())
                writer = Writer(clip, output, quality)
                yield writer
                writer.drain_encoders()
        except av.FFmpegError as error:
            raise TrGANError(f"Cannot write {path}: {error.strerror}.") from error
        if quicktime_keys:
            quicktime.replace_placeholder(temporary_path, quicktime_keys)
        if format_name == "mp4" and any(any(track.spatial.pose) for track in clip.tracks):
            quicktime.disable_apple_projection(temporary_path)


class Writer:
    """Writes the streams of `clip` to `output`.

    Attributes:
        notes: One sentence for each source stream that the output format cannot store.
    """

    def __init__(self, clip: Clip, output: OutputContainer, quality: int | None) -> None:
        self._clip, self._output = clip, output
        self.notes: list[str] = []
        # All three are keyed by the source's stream index.
        self._video_streams = {
            track.stream.index: add_video_stream(output, track, rate_factor(quality), PRESET)
            for track in clip.tracks
        }
        self._copied_streams: dict[int, av.stream.Stream] = {}
        self._transcoders: dict[int, AudioTranscoder | SubtitleTranscoder] = {}
        self._audio_formats = find_audio_formats(clip.path)
        for source in clip.container.streams:
            if stream := self._video_streams.get(source.index) or self._add_stream(source):
                stream.metadata.update(tags.select_stream_tags(source.metadata))
                stream.disposition = source.disposition & ~av.stream.Disposition.multilayer

    def _add_stream(self, source: av.stream.Stream) -> av.stream.Stream | None:
        """Add the output stream for a `source` that is not an edited track, if there is one."""
        output, index = self._output, source.index
        if isinstance(source, av.AudioStream) and index in self._clip.timeline.end_times:
            if not (formats := self._audio_formats.get(index)):
                raise TrGANError(
                    f"{self._clip.path} has audio that FFmpeg cannot decode (stream {index})."
                )
            if len(formats) == 1 and can_copy_audio(source, output):
                return self._copy_stream(source)
            self._transcoders[index] = AudioTranscoder(output, formats, self._clip.path)
            return self._transcoders[index].stream
        if isinstance(source, SubtitleStream):
            if source.codec_context and source.name in output.supported_codecs:
                return self._copy_stream(source)
            if is_text_subtitle(source):
                self._transcoders[index] = SubtitleTranscoder(output)
                return self._transcoders[index].stream
            if requires_matroska(source):
                raise TrGANError(
                    f"{self._clip.path} has bitmap subtitles (stream {index}), which only MKV can "
                    "store: name the output .mkv."
                )
            self.notes.append(f"The output format cannot store its subtitle track {index}.")
        elif source.type == "attachment" and output.format.name == "matroska":  # subtitle fonts
            return self._copy_stream(source)
        return None

    def _copy_stream(self, source: av.stream.Stream) -> av.stream.Stream:
        self._copied_streams[source.index] = self._output.add_stream_from_template(source)
        return self._copied_streams[source.index]

    def write_frame(self, stream_index: int, frame: Frame) -> None:
        """Encode an edited frame of the source's video stream `stream_index`."""
        stream, video_frame = self._video_streams[stream_index], frame.video_frame
        video_frame.pict_type = PictureType.NONE  # otherwise the source's frame type is forced
        video_frame.colorspace = stream.codec_context.colorspace  # ProRes tags every frame
        self._output.mux(stream.encode(video_frame))

    def write_packet(self, packet: av.Packet) -> None:
        """Copy or transcode an audio or subtitle packet of the source, and ignore any other."""
        if transcoder := self._transcoders.get(packet.stream_index):
            self._output.mux(list(transcoder.transcode_packet(packet)))
        elif packet.stream_index in self._copied_streams and packet.pts is not None:
            packet.stream = self._copied_streams[packet.stream_index]
            self._output.mux(packet)

    def drain_encoders(self) -> None:
        for stream in self._video_streams.values():
            self._output.mux(stream.encode())
        for transcoder in self._transcoders.values():
            self._output.mux(list(transcoder.drain_packets()))
