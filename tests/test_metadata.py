"""What a result says about itself: all that a photo library shows, and nothing private."""

import io
import struct
from xml.etree import ElementTree

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, IptcImagePlugin, PngImagePlugin
from PIL.ExifTags import IFD, Base

from trgan import images

SUFFIXES = [".jpg", ".png", ".webp", ".avif", ".heic", ".tif"]
PICTURE = Image.new("RGB", (32, 32), "teal")
GAIN_MAP = 'xmlns:hdrgm="http://ns.adobe.com/hdr-gain-map/1.0/" hdrgm:Version="1.0"'
SEEDED = settings(derandomize=True, max_examples=60, deadline=None, database=None)


def packet(attributes="", elements=""):
    """With prefixes of its own, since only the addresses are fixed."""
    return f"""<?xpacket begin=""?><x:xmpmeta xmlns:x="adobe:ns:meta/">
    <rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"><rdf:Description
    xmlns:d="http://purl.org/dc/elements/1.1/" xmlns:xap="http://ns.adobe.com/xap/1.0/"
    xmlns:e="http://ns.adobe.com/exif/1.0/" xmlns:aux="http://ns.adobe.com/exif/1.0/aux/"
    xmlns:ps="http://ns.adobe.com/photoshop/1.0/" xmlns:mm="http://ns.adobe.com/xap/1.0/mm/"
    xmlns:GPano="http://ns.google.com/photos/1.0/panorama/" xmlns:t="http://ns.adobe.com/tiff/1.0/"
    xmlns:GCamera="http://ns.google.com/photos/1.0/camera/"
    {attributes}>{elements}</rdf:Description>
    </rdf:RDF></x:xmpmeta><?xpacket end="w"?>\0""".encode()


def listed(name, form, *texts):
    items = "".join(f"<rdf:li>{text}</rdf:li>" for text in texts)
    return f"<{name}><rdf:{form}>{items}</rdf:{form}></{name}>"


def segment(marker, content):
    return struct.pack(">HH", marker, len(content) + 2) + content


def iim(*sets):
    return b"".join(struct.pack(">BBBH", 28, 2, number, len(text)) + text for number, text in sets)


def photoshop(records):
    return segment(
        0xFFED, b"Photoshop 3.0\x008BIM\4\4\0\0" + struct.pack(">I", len(records)) + records
    )


def parse_properties(xmp):
    """Map each XMP property's local name to its texts."""
    tree = ElementTree.fromstring(xmp)
    return {each.tag.partition("}")[2]: list(each.itertext()) for each in tree[0][0]}


def read_properties(path):
    return parse_properties(Image.open(path).info["xmp"])


def edited(model, source, target, **options):
    change = model.direction(PICTURE, Image.new("RGB", (32, 32), "navy"))
    images.save(model.edit(source, change), target, **options)
    return target


@pytest.fixture
def catalogued(tmp_path):
    exif = Image.Exif()
    exif.update({Base.Model: "Box 3", Base.XPComment: "secret".encode("utf-16-le")})
    private = [Base.BodySerialNumber, Base.LensSerialNumber, Base.CameraOwnerName]
    private += [Base.ImageUniqueID, 0xC7FF]
    exif[IFD.Exif] = {Base.FNumber: 2.8, Base.UserComment: b"ASCII\0\0\0secret"}
    exif[IFD.Exif] |= dict.fromkeys(private, "secret")
    attributes = """xap:Rating="4" xap:Label="Red" GPano:ProjectionType="equirectangular"
        e:GPSLatitude="48,48.0N" ps:City="Bled" aux:SerialNumber="secret" aux:OwnerName="secret"
        mm:DocumentID="secret" t:Orientation="1" GCamera:MicroVideo="1" """
    attributes += GAIN_MAP
    elements = listed("d:subject", "Bag", "lake", "été") + listed("d:title", "Alt", "A &amp; B")
    elements += listed("e:UserComment", "Alt", "secret") + listed("d:rights", "Alt", "CC0")
    elements += listed("d:creator", "Seq", "<aux:SerialNumber>secret</aux:SerialNumber>")
    older = iim((25, b"lake"), (25, b"boat"), (120, b"Caf\xe9"), (5, b"Old"), (40, b"secret"))
    options = {"exif": exif, "xmp": packet(attributes, elements), "comment": "secret"}
    PICTURE.save(tmp_path / "in.jpg", extra=photoshop(older), **options)
    return tmp_path / "in.jpg"


@pytest.mark.parametrize("keep_gps", [False, True])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_the_catalogue_is_kept_and_the_private_is_not(model, catalogued, suffix, keep_gps):
    path = edited(model, catalogued, catalogued.with_name(f"a{suffix}"), keep_gps=keep_gps)
    wanted = {
        "Rating": ["4"],
        "Label": ["Red"],
        "ProjectionType": ["equirectangular"],
        "subject": ["lake", "été", "boat"],
        "title": ["A & B"],
        "rights": ["CC0"],
        "description": ["Café"],
    }
    place = {"GPSLatitude": ["48,48.0N"], "City": ["Bled"]} if keep_gps else {}
    assert read_properties(path) == wanted | place
    assert b"secret" not in path.read_bytes().replace(b"\0", b"")
    assert (b"Bled" in path.read_bytes()) == keep_gps
    assert images.load(path).getexif().get_ifd(IFD.Exif) == {Base.FNumber: pytest.approx(2.8)}
    assert read_properties(edited(model, path, path.with_name("again.jpg"))) == wanted


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_pillows_own_save_leaks_nothing_either(catalogued, suffix):
    images.formats.enable_heif("a test")
    images.load(catalogued).save(path := catalogued.with_name(f"a{suffix}"))
    assert not any(word in path.read_bytes() for word in (b"secret", b"Bled", b"GPS"))


@pytest.mark.parametrize("suffix", [".jpg", ".tif"])
def test_iptc_alone_is_read_and_written(tmp_path, suffix):
    records = iim((120, "Un été".encode()), (25, b"a"), (25, b"b"))
    options = {"extra": photoshop(records), "tiffinfo": {Base.IPTCNAA: records}}
    PICTURE.save(tmp_path / f"a{suffix}", **options)
    images.save(images.load(tmp_path / f"a{suffix}"), tmp_path / f"b{suffix}")
    found = IptcImagePlugin.getiptcinfo(Image.open(tmp_path / f"b{suffix}"))
    assert found[2, 120].decode() == "Un été" and found[2, 25] == [b"a", b"b"]


def test_iptc_as_photoshop_stores_it_in_a_tiff(tmp_path):
    numbers = np.frombuffer(iim((120, b"A lake.")), "<u4")
    tags = [(Base.IPTCNAA, "I", len(numbers), numbers.tolist(), True)]
    tifffile.imwrite(tmp_path / "a.tif", np.asarray(PICTURE), extratags=tags)
    assert b"A lake." in images.load(tmp_path / "a.tif").info["xmp"]


def test_a_pngs_text_is_kept_as_text(model, tmp_path):
    kept = {"Title": "湖", "Description": "Un lac en été", "Author": "Ann", "Copyright": "CC0"}
    rating, text = packet('xap:Rating="3"'), PngImagePlugin.PngInfo()
    raw = {"Raw profile type xmp": f"\nxmp\n{len(rating)}\n{rating.hex()}\n", "Comment": "secret"}
    for key, value in (kept | raw).items():
        text.add_text(key, value)
    PICTURE.save(tmp_path / "a.png", pnginfo=text)
    path = edited(model, tmp_path / "a.png", tmp_path / "b.png")
    assert kept.items() <= Image.open(path).text.items() and read_properties(path)["Rating"] == [
        "3"
    ]
    assert b"secret" not in path.read_bytes()


def test_more_keywords_than_a_jpeg_segment_holds_are_all_kept(tmp_path):
    words = [f"keyword {number}" for number in range(6000)]
    PICTURE.save(
        tmp_path / "a.webp", xmp=packet('xap:Rating="4"', listed("d:subject", "Bag", *words))
    )
    images.save(images.load(tmp_path / "a.webp"), tmp_path / "b.jpg")
    images.save(images.load(tmp_path / "b.jpg"), tmp_path / "c.png")
    assert read_properties(tmp_path / "b.jpg")["Rating"] == ["4"]
    assert read_properties(tmp_path / "c.png")["subject"] == words


@SEEDED
@given(st.text(st.characters(exclude_categories=["Cs", "Cc", "Cn"]), min_size=1))
def test_any_caption_stays_that_text(tmp_path_factory, caption):
    path, picture = tmp_path_factory.mktemp("caption") / "a.jpg", PICTURE.copy()
    picture.info["Description"] = caption
    images.save(picture, path)
    assert read_properties(path) == {"description": [caption]}


def load_jpeg(xmp, iptc_records):
    PICTURE.save(file := io.BytesIO(), "JPEG", xmp=xmp, extra=photoshop(iptc_records))
    return images.load(Image.open(file))


@SEEDED
@given(st.binary(max_size=30))
def test_load_keeps_xmp_when_iptc_is_damaged(noise):
    loaded = load_jpeg(packet('xap:Rating="4"', listed("d:title", "Alt", "A")), b"\x1c\2" + noise)
    actual = parse_properties(loaded.info["xmp"])
    assert actual["Rating"] == ["4"]
    assert actual["title"] == ["A"]


@SEEDED
@given(st.integers(0, 900), st.binary(max_size=12))
def test_load_keeps_iptc_when_xmp_is_damaged(offset, noise):
    intact = packet('xap:Rating="4"', listed("d:title", "Alt", "A"))
    loaded = load_jpeg(intact[:offset] + noise + intact[offset + 3 :], iim((120, b"A lake")))
    assert parse_properties(loaded.info["xmp"])["description"] == ["A lake"]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("load", [images.load, images.load_deep])
def test_save_keeps_xmp_when_it_is_the_only_record(tmp_path, load, suffix):
    PICTURE.save(source := tmp_path / "source.jpg", xmp=packet('xap:Rating="4"'))
    images.save(load(source), output := tmp_path / f"output{suffix}")
    assert read_properties(output) == {"Rating": ["4"]}
    assert parse_properties(images.load(output).info["xmp"]) == {"Rating": ["4"]}


def _apple(path):
    second = Image.new("L", (8, 8))
    second.encoderinfo = {"xmp": b"<HDRGainMap:HDRGainMapVersion>65536</>"}
    PICTURE.save(path, "MPO", save_all=True, append_images=[second])


def _followed(path, trailer, format="JPEG"):
    PICTURE.save(file := io.BytesIO(), format)
    path.write_bytes(file.getvalue() + trailer)


CLIP = b"\0\0\0\x10ftypmp42\0\0\0\0"
ISO = segment(0xFFE2, b"urn:iso:std:iso:ts:21496:-1\0")


@pytest.mark.parametrize(
    ("write", "loss"),
    [
        (lambda path: PICTURE.save(path, xmp=packet(GAIN_MAP)), "gain map"),
        (lambda path: PICTURE.save(path, extra=ISO), "gain map"),
        (_apple, "gain map"),
        (lambda path: PICTURE.save(path, xmp=packet('GCamera:MotionPhoto="1"')), "clip"),
        (lambda path: _followed(path, b"MotionPhoto_Data" + CLIP), "clip"),
        (lambda path: _followed(path, b"\0\0\0\x18mpvd" + CLIP, "AVIF"), "clip"),
    ],
)
def test_a_lost_gain_map_or_clip_is_reported_and_leaves_no_tag(model, tmp_path, write, loss):
    write(tmp_path / "a.jpg")
    (sentence,) = images.losses(images.load(tmp_path / "a.jpg"))
    path = edited(model, tmp_path / "a.jpg", tmp_path / "b.jpg")
    assert loss in sentence and images.losses(images.load(path)) == []
    assert "xmp" not in Image.open(path).info
