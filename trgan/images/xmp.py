"""XMP packets, to and from plain properties. Only text and lists of text are taken."""

import hashlib
import re
import struct
from collections.abc import Iterable, Mapping
from html import escape
from typing import NamedTuple
from xml.etree import ElementTree

NAMESPACES = {
    "aux": "http://ns.adobe.com/exif/1.0/aux/",
    "cc": "http://creativecommons.org/ns#",
    "dc": "http://purl.org/dc/elements/1.1/",
    "digiKam": "http://www.digikam.org/ns/1.0/",
    "exif": "http://ns.adobe.com/exif/1.0/",
    "exifEX": "http://cipa.jp/exif/1.0/",
    "GPano": "http://ns.google.com/photos/1.0/panorama/",
    "Iptc4xmpCore": "http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/",
    "Iptc4xmpExt": "http://iptc.org/std/Iptc4xmpExt/2008-02-29/",
    "lr": "http://ns.adobe.com/lightroom/1.0/",
    "MicrosoftPhoto": "http://ns.microsoft.com/photo/1.0/",
    "photoshop": "http://ns.adobe.com/photoshop/1.0/",
    "tiff": "http://ns.adobe.com/tiff/1.0/",
    "trgan": "urn:trgan:1.0/",
    "xmp": "http://ns.adobe.com/xap/1.0/",
    "xmpNote": "http://ns.adobe.com/xmp/note/",
    "xmpRights": "http://ns.adobe.com/xap/1.0/rights/",
}
STANDARD = b"http://ns.adobe.com/xap/1.0/\0"  # begins a JPEG's segment of XMP
EXTENSION = b"http://ns.adobe.com/xmp/extension/\0"  # and those of what overflows it
MAX_SEGMENT_BYTES = 65_400  # bytes of a packet that one segment holds

_PREFIXES = {uri.rstrip("/"): prefix for prefix, uri in NAMESPACES.items()}
_RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"
_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class Value(NamedTuple):
    texts: tuple[str, ...]
    form: str = ""  # "Bag", "Seq" or "Alt" for a list
    languages: tuple[str, ...] = ()  # of an Alt's texts


Properties = dict[str, Value]  # by names such as "dc:title"


def make_value(text: str, form: str = "") -> Value:
    return Value((text,), form, ("x-default",) if form == "Alt" else ())


def parse_packet(packet: object) -> Properties:
    """Parse an XMP packet. A malformed one has no properties."""
    text = _NOT_XML.sub("", decode_text(packet) if isinstance(packet, bytes) else str(packet))
    # From its root to that root's end, which leaves out padding and any entities to expand.
    root = re.search(r"<(\w+:(?:x[am]pmeta|RDF))\b", text)
    if not root:
        return {}
    try:
        tree = ElementTree.fromstring(
            f"{text[root.start() : text.rfind(f'</{root[1]}')]}</{root[1]}>"
        )
    except ElementTree.ParseError:
        return {}
    properties_by_name = {}
    for rdf in tree.iter(f"{{{_RDF}}}RDF"):
        for description in rdf:
            values = {tag: Value((text,)) for tag, text in description.items()}
            for tag, value in (
                values | {child.tag: _parse_value(child) for child in description}
            ).items():
                uri, _, name = tag[1:].partition("}")
                if (prefix := _PREFIXES.get(uri.rstrip("/"))) and any(value.texts):
                    properties_by_name[f"{prefix}:{name}"] = value
    return properties_by_name


def decode_text(text: bytes) -> str:
    """Decode text of unknown encoding as UTF-8, or else as Windows-1252."""
    try:
        return text.decode()
    except UnicodeDecodeError:
        return text.decode("cp1252", "replace")


def _parse_value(element: ElementTree.Element) -> Value:
    for form in "Bag", "Seq", "Alt":
        if items := [li for li in element.iterfind(f"{{{_RDF}}}{form}/*") if not len(li)]:
            languages = tuple(li.get(_LANGUAGE, "x-default") for li in items if form == "Alt")
            return Value(tuple(li.text or "" for li in items), form, languages)
    return Value(() if len(element) else (element.text or element.get(f"{{{_RDF}}}resource", ""),))


def packet(properties: Mapping[str, Value]) -> bytes:
    prefixes = sorted({name.partition(":")[0] for name in properties})
    declared = "".join(f' xmlns:{prefix}="{NAMESPACES[prefix]}"' for prefix in prefixes)
    body = "".join(f"<{name}>{_encode_value(value)}</{name}>" for name, value in properties.items())
    return (
        '<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>'
        f'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="{_RDF}">'
        f'<rdf:Description rdf:about=""{declared}>{body}</rdf:Description>'
        '</rdf:RDF></x:xmpmeta><?xpacket end="w"?>'
    ).encode()


def _encode_value(value: Value) -> str:
    texts = [escape(_NOT_XML.sub("", text), False).replace("\r", "&#13;") for text in value.texts]
    if not value.form:
        return texts[0]
    tags = [f' xml:lang="{escape(language)}"' for language in value.languages] or [""] * len(texts)
    items = "".join(f"<rdf:li{tag}>{text}</rdf:li>" for tag, text in zip(tags, texts, strict=True))
    return f"<rdf:{value.form}>{items}</rdf:{value.form}>"


def split_packet(properties: Mapping[str, Value]) -> tuple[bytes, list[bytes]]:
    """Return a packet that fits one JPEG segment, and the extension segments for the rest."""
    if len(full_packet := packet(properties)) <= MAX_SEGMENT_BYTES:
        return full_packet, []
    main_properties: Properties = {}
    for name in sorted(properties, key=lambda name: len(_encode_value(properties[name]))):
        if len(packet(main_properties | {name: properties[name]})) > MAX_SEGMENT_BYTES - 200:
            break
        main_properties[name] = properties[name]
    extended_packet = packet(
        {name: value for name, value in properties.items() if name not in main_properties}
    )
    digest = hashlib.md5(extended_packet, usedforsecurity=False).hexdigest().upper()
    segments = [
        EXTENSION
        + struct.pack(">32sII", digest.encode(), len(extended_packet), offset)
        + extended_packet[offset : offset + MAX_SEGMENT_BYTES]
        for offset in range(0, len(extended_packet), MAX_SEGMENT_BYTES)
    ]
    return packet(main_properties | {"xmpNote:HasExtendedXMP": Value((digest,))}), segments


def join_segments(segments: Iterable[bytes]) -> bytes:
    """Reassemble the extended packet from a JPEG's segments."""
    parts = sorted(s[len(EXTENSION) :] for s in segments if s.startswith(EXTENSION))
    return b"".join(part[40:] for part in parts)
