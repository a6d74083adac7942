"""Selecting the metadata tags that an output keeps, and finding the rerun stamp."""

import re
from collections.abc import Mapping

import av

APPLE_PREFIX = "com.apple.quicktime."
CAPTURE_DATE_KEY = f"{APPLE_PREFIX}creationdate"  # local time with its UTC offset
# Tags that FFmpeg writes and reads as standard atoms. The others become QuickTime keys.
_COMMON_TAGS = {
    *("creation_time", "date", "title", "comment", "genre", "album", "artist", "copyright"),
    *("location", "timecode"),
}
STANDARD_TAGS = {
    "mov": _COMMON_TAGS | {"make", "model"},
    "mp4": _COMMON_TAGS | {"description", "keywords", "album_artist", "composer", "synopsis"},
}
CONTAINER_TAGS = {
    *STANDARD_TAGS["mov"],
    *STANDARD_TAGS["mp4"],
    *("author", "subject", "date_recorded", "modification_date", "creationdate"),
    "com.samsung.android.utc_offset",
}
STREAM_TAGS = {"creation_time", "language", "title", "comment", "timecode", "stereo_mode"}

STAMP_KEY = "trgan_edit"
LEGACY_STAMP_PREFIX = "trgan:Edit="  # version 0.1.0 stored the stamp as the comment
AVCHD_SEI_PREFIX = bytes.fromhex("17ee8c60f84d11d98cd60800200c9a66") + b"MDPM"


def select_stream_tags(tags: Mapping[str, str]) -> dict[str, str]:
    return {key.lower(): value for key, value in tags.items() if key.lower() in STREAM_TAGS}


def select_container_tags(tags: Mapping[str, str], keep_gps: bool) -> dict[str, str]:
    """Return the allowlisted `tags`. An Apple key is kept along with its generic name."""
    selected = {}
    for key, value in tags.items():
        name = key.lower().removeprefix(APPLE_PREFIX).removesuffix(".iso6709")
        if name not in CONTAINER_TAGS or (name == "location" and not keep_gps):
            continue
        if name == "comment" and value.startswith(LEGACY_STAMP_PREFIX):
            continue
        if name != "creationdate":
            selected[name] = value
        if key.lower().startswith(APPLE_PREFIX) or name == "creationdate":
            selected[APPLE_PREFIX + name + ".ISO6709" * (name == "location")] = value
    return selected


def read_avchd_tags(frame: av.VideoFrame) -> dict[str, str]:
    """Return the capture time that an AVCHD camcorder stores in the SEI of `frame`, if any."""
    for side_data in frame.side_data[:]:
        if not (payload := bytes(side_data)).startswith(AVCHD_SEI_PREFIX):
            continue
        entries = payload[len(AVCHD_SEI_PREFIX) + 1 :]  # each is a tag byte and a 4-byte value
        values = {entries[i]: entries[i + 1 : i + 5] for i in range(0, len(entries) - 4, 5)}
        if not {0x18, 0x19} <= values.keys():
            continue
        zone, digits = values[0x18][0], (values[0x18][1:] + values[0x19]).hex()  # BCD
        if digits.isdigit():
            offset = f"{'-' if zone & 0x20 else '+'}{zone >> 1 & 15:02}{30 * (zone & 1):02}"
            time = re.sub(r"(....)(..)(..)(..)(..)(..)", r"\1-\2-\3T\4:\5:\6", digits)
            return {CAPTURE_DATE_KEY: time + offset}
    return {}


def find_stamp(tags: Mapping[str, str]) -> str | None:
    """Return the rerun stamp in a container's `tags`, or None."""
    tags = {key.lower(): value for key, value in tags.items()}
    if (comment := tags.get("comment", "")).startswith(LEGACY_STAMP_PREFIX):
        return comment.removeprefix(LEGACY_STAMP_PREFIX)
    return tags.get(STAMP_KEY)
