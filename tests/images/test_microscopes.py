"""Each file is built here, byte by byte or with a library's writer, as its format lays it out."""

import io
import struct
import sys

import imagecodecs
import numpy as np
import pytest
import shapely
import tifffile
from PIL import Image

from specks.core.errors import SpecksError
from specks.core.objects import Objects
from specks.images import ImageReader, open_image
from specks.images.field_of_view import FieldOfView
from specks.labels import load

STACK = np.random.default_rng(0).integers(0, 4096, (2, 3, 2, 24, 32), np.uint16)
"""Scenes, planes, channels, rows and columns."""


def frames(source):
    return np.array([source.read(frame) for frame in range(source.frames)])


def check_stack(path, stack=STACK, pixel_size=0.25):
    with open_image(path) as source:
        assert np.array_equal(frames(source), np.moveaxis(stack, 2, -1).reshape(-1, 24, 32, stack.shape[2]))
        assert (source.pixel_size, source.bits, source.is_volume) == (pytest.approx(pixel_size), 12, True)
        positions = [source.position(frame) for frame in range(source.frames)]
        assert [position.z for position in positions] == [0, 1, 2] * len(stack)
        assert len({position.scene for position in positions}) == len(stack)
    with open_image(path, channel=1, plane=2) as source:
        assert np.array_equal(source.read(), stack[0, 2, 1])
    # Cell Counter numbers every channel of every plane.
    marker = f"<Marker><MarkerX>5</MarkerX><MarkerY>5</MarkerY><MarkerZ>{2 * stack.shape[2]}</MarkerZ></Marker>"
    counted = f"<CellCounter_Marker_File><Marker_Type>{marker}</Marker_Type></CellCounter_Marker_File>"
    path.with_name("CellCounter_x.xml").write_text(counted)
    assert [sample.frame for sample in load(path.parent).labelled()] == [1]
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(SpecksError, match=path.name), open_image(path) as source:
        frames(source)


def write_czi(path, blocks, compression=0):
    """`blocks` are pairs of pixels and their start on each axis."""

    def segment(name, body):
        return struct.pack("<16sqq", name, len(body), len(body)) + body

    scaling = "".join(f'<Distance Id="{axis}"><Value>2.5e-7</Value></Distance>' for axis in "XY")
    xml = (
        "<ImageDocument><Metadata><Information><Image><ComponentBitCount>12</ComponentBitCount><Dimensions><Channels>"
        '<Channel Name="DAPI"/><Channel Name="GFP"/></Channels></Dimensions></Image></Information>'
        f"<Scaling><Items>{scaling}</Items></Scaling></Metadata></ImageDocument>"
    ).encode()
    body, entries = segment(b"ZISRAWMETADATA", struct.pack("<i252x", len(xml)) + xml), []
    for pixels, starts in blocks:
        sizes = {"X": pixels.shape[1], "Y": pixels.shape[0]}
        starts = {"X": 0, "Y": 0} | starts
        entry = struct.pack(
            "<2siqii5xxi", b"DV", 3 if pixels.ndim == 3 else 1, 544 + len(body), 0, compression, len(starts)
        )
        for axis, start in starts.items():
            entry += struct.pack("<4siifi", axis.encode(), start, sizes.get(axis, 1), 0, sizes.get(axis, 1))
        data = (pixels[..., ::-1] if pixels.ndim == 3 else pixels).tobytes()
        if compression:
            data = b"\3\1\1" + imagecodecs.zstd_encode(data[::2] + data[1::2])
        body += segment(b"ZISRAWSUBBLOCK", struct.pack("<iiq", 0, 0, len(data)) + entry.ljust(240, b"\0") + data)
        entries.append(entry)
    header = struct.pack("<ii8x32xiqq", 1, 0, 0, 544 + len(body), 544).ljust(512, b"\0")
    directory = segment(b"ZISRAWDIRECTORY", struct.pack("<i124x", len(entries)) + b"".join(entries))
    path.write_bytes(segment(b"ZISRAWFILE", header) + body + directory)
    return path


@pytest.mark.parametrize("compression", [0, 6])
def test_czi(tmp_path, compression):
    pytest.importorskip("czifile")
    blocks = [(STACK[s, z, c], {"X": 900 * s, "C": c, "Z": z, "S": s}) for s, z, c in np.ndindex(2, 3, 2)]
    check_stack(write_czi(tmp_path / "x.czi", blocks, compression))


def test_a_czi_mosaic_is_one_picture(tmp_path, field, shown):
    pytest.importorskip("czifile")
    path = write_czi(tmp_path / "x.czi", [(field[:, :60], {"X": -7, "M": 0}), (field[:50, 40:], {"X": 33, "M": 1})])
    field[50:, 60:] = 255
    assert np.array_equal(shown(path), field)
    assert np.array_equal(shown(path, region=(30, 5, 80, 60)), field[5:60, 30:80])


@pytest.mark.parametrize("tile", [STACK[0, 0, 0], np.full((24, 32, 3), 180, np.uint8)], ids=["grey", "colour"])
@pytest.mark.parametrize(
    ("corners", "area", "gap"),
    [
        ([(0, 0), (32, 0), (0, 24)], 3 * 768, (50, 40)),
        ([(0, 0), (90, 70)], 2 * 768, (50, 40)),
        ([(x, y) for x in (0, 30, 60) for y in (0, 22, 44) if (x, y) != (30, 22)], 92 * 68 - 28 * 20, (45, 33)),
    ],
    ids=["an L", "apart", "overlapping round a hole"],
)
def test_what_a_czi_mosaic_never_scanned_is_no_part_of_its_field_of_view(tmp_path, tile, corners, area, gap):
    pytest.importorskip("czifile")
    blocks = [(tile, {"X": x - 7, "Y": y, "M": number}) for number, (x, y) in enumerate(corners)]
    with ImageReader().view(write_czi(tmp_path / "x.czi", blocks)) as view:
        field = FieldOfView.of(view)
    assert shapely.from_wkt(field.wkt).area == area
    kept = field.to_frame(Objects.of([[2, 2, 8, 8], [*gap, gap[0] + 2, gap[1] + 2]]))
    assert kept.boxes.tolist() == [[2, 2, 8, 8]]


def test_a_czi_mosaic_without_gaps_is_examined_whole(tmp_path):
    pytest.importorskip("czifile")
    path = write_czi(tmp_path / "x.czi", [(STACK[0, 0, 0], {"X": x, "M": x}) for x in (0, 30)])
    with ImageReader().view(path) as view:
        assert not FieldOfView.of(view).wkt


@pytest.mark.parametrize("last", ["directory", "metadata", "attachments"])
def test_a_czi_that_ends_in_zeros_fails_by_name(tmp_path, last):
    pytest.importorskip("czifile")
    path = write_czi(tmp_path / "x.czi", [(STACK[0, 0, 0], {})])
    data = bytearray(path.read_bytes())
    struct.pack_into("<q", data, {"directory": 84, "metadata": 92, "attachments": 104}[last], len(data))
    path.write_bytes(data + bytes(600))
    with pytest.raises(SpecksError, match=r"x\.czi: the file is damaged or cut short"), open_image(path) as source:
        source.read()


def write_lif(path, stack, third_axis=3, attachment=""):
    """The third axis is 3 for Z, and 10 for the tiles of a mosaic."""

    def text(words):
        return b"\x2a" + struct.pack("<I", len(words)) + words.encode("utf-16-le")

    plane, elements, memory = stack[0, 0, 0].nbytes, "", b""
    for number, scene in enumerate(stack):
        channels = "".join(
            f'<ChannelDescription DataType="0" ChannelTag="0" Resolution="12" NameOfMeasuredQuantity="" Min="0" '
            f'Max="4095" Unit="" LUTName="Gray" IsLUTInverted="0" BytesInc="{channel * plane}" BitInc="0">'
            f"<ChannelProperty><Key>DyeName</Key><Value>Leica/{dye}</Value></ChannelProperty></ChannelDescription>"
            for channel, dye in enumerate(("DAPI", "GFP"))
        )
        axes = "".join(
            f'<DimensionDescription DimID="{axis}" NumberOfElements="{count}" Origin="0" '
            f'Length="{(count - 1) * 2.5e-7}" Unit="m" BitInc="0" BytesInc="{step}"/>'
            for axis, count, step in ((1, 32, 2), (2, 24, 64), (third_axis, 3, 2 * plane))
        )
        elements += (
            f'<Element Name="S{number}"><Data><Image><ImageDescription><Channels>{channels}</Channels><Dimensions>'
            f'{axes}</Dimensions></ImageDescription>{attachment}</Image></Data><Memory Size="{scene.nbytes}" '
            f'MemoryBlockID="MemBlock_{number}"/><Children/></Element>'
        )
        head = b"\x2a" + struct.pack("<Q", scene.nbytes) + text(f"MemBlock_{number}")
        memory += struct.pack("<II", 0x70, len(head)) + head + scene.tobytes()
    project = f'<Element Name="x"><Data><Experiment/></Data><Children>{elements}</Children></Element>'
    head = text(f'<LMSDataContainerHeader Version="2">{project}</LMSDataContainerHeader>')
    path.write_bytes(struct.pack("<II", 0x70, len(head)) + head + memory)
    return path


def test_lif(tmp_path):
    pytest.importorskip("liffile")
    check_stack(write_lif(tmp_path / "x.lif", STACK))


@pytest.mark.parametrize("share", [0.01, 0.2, 0.45, 0.7])
def test_a_lif_that_ends_in_zeros_fails_by_name(tmp_path, share):
    pytest.importorskip("liffile")
    data = (path := write_lif(tmp_path / "x.lif", STACK)).read_bytes()
    path.write_bytes(data[: round(len(data) * (1 - share))].ljust(len(data), b"\0"))
    with pytest.raises(SpecksError, match=r"x\.lif.*damaged"), open_image(path) as source:
        frames(source)


def test_a_dark_lif_of_photon_counts_is_whole(tmp_path):
    pytest.importorskip("liffile")
    counts = np.zeros_like(STACK)
    counts[..., :9, 5:15] = 7
    check_stack(write_lif(tmp_path / "x.lif", counts), counts)


def write_nd2(path, planes, calibrated=True, planned=None, points=()):
    """`planes` are (Z, rows, columns, components). Three components are one colour channel."""

    def variant(name, value):
        label = bytes([len(name) + 1]) + f"{name}\0".encode("utf-16-le")
        if isinstance(value, dict):
            items = b"".join(variant(*item) for item in value.items())
            return (
                b"\x0b"
                + label
                + struct.pack("<IQ", len(value), len(label) + 13 + len(items))
                + items
                + bytes(8 * len(value))
            )
        if isinstance(value, str):
            return b"\x08" + label + f"{value}\0".encode("utf-16-le")
        code, kind = {bool: (1, "?"), int: (3, "I"), float: (6, "d")}[type(value)]
        return bytes([code]) + label + struct.pack(f"<{kind}", value)

    def chunk(name, data):
        return struct.pack("<IIQ", 0x0ABECEDA, len(name), len(data)) + name + data

    count, height, width, components = planes.shape
    samples = 3 if components == 3 else 1
    attributes = {"uiWidth": width, "uiWidthBytes": planes[0, 0].nbytes, "uiHeight": height, "uiComp": components}
    attributes |= {"uiBpcInMemory": 16, "uiBpcSignificant": 12, "uiSequenceCount": count}
    channels = {
        f"a{index}": {
            "uiCompCount": samples,
            "sDescription": ("DAPI", "GFP")[index],
            "pFluorescentProbe": {"m_uiColor": 0},
        }
        for index in range(components // samples)
    }
    picture = {"bCalibrated": calibrated, "dCalibration": 0.25}
    picture["sPicturePlanes"] = {"uiCount": len(channels), "uiCompCount": components, "sPlaneNew": channels}
    loop = {"eType": 4, "uLoopPars": {"uiCount": planned or count, "dZStep": 1.0}}
    if points:
        places = {f"i{index:010}": {"dPosX": x, "dPosY": y, "dPosZ": 0.0} for index, (x, y) in enumerate(points)}
        loop = {"eType": 2, "uLoopPars": {"uiCount": count, "Points": places}}
    chunks = {
        b"ImageAttributesLV!": variant("SLxImageAttributes", attributes),
        b"ImageMetadataSeqLV|0!": variant("SLxPictureMetadata", picture),
        b"ImageMetadataLV!": variant("SLxExperiment", loop),
    } | {b"ImageDataSeq|%d!" % index: bytes(8) + plane.tobytes() for index, plane in enumerate(planes)}
    data, index = chunk(b"ND2 FILE SIGNATURE CHUNK NAME01!", b"Ver3.0".ljust(64, b"\0")), b""
    for name, content in chunks.items():
        index += name + struct.pack("<QQ", len(data), len(content))
        data += chunk(name.ljust(4072, b"\0"), content)
    index += b"ND2 CHUNK MAP SIGNATURE 0000001!" + struct.pack("<Q", len(data))
    path.write_bytes(data + chunk(b"ND2 FILEMAP SIGNATURE NAME 0001!", index))
    return path


def test_nd2(tmp_path):
    pytest.importorskip("nd2")
    planes = np.moveaxis(STACK[0], 1, -1)
    check_stack(write_nd2(tmp_path / "x.nd2", planes), STACK[:1])
    with pytest.raises(SpecksError, match="3 of 5 frames"):
        open_image(write_nd2(tmp_path / "stopped.nd2", planes, planned=5))


def test_a_colour_nd2_without_calibration(tmp_path, field, shown):
    pytest.importorskip("nd2")
    path = write_nd2(tmp_path / "x.nd2", field[None, ..., ::-1] * np.uint16(16), calibrated=False)
    assert np.array_equal(shown(path), field)
    with open_image(path) as source:
        assert source.pixel_size is None


def write_ome(path, places, unit):
    with tifffile.TiffWriter(path) as writer:
        for x, y in places:
            plane = {
                "PositionX": [x] * 2,
                "PositionY": [y] * 2,
                "PositionXUnit": [unit] * 2,
                "PositionYUnit": [unit] * 2,
            }
            writer.write(STACK[0, 0], metadata={"axes": "CYX", "Plane": plane, "Channel": {"Name": ["DAPI", "GFP"]}})
    return path


PLACES = [(0.0, 0.0), (7.0, 0.0), (7.0, -5.0)]
TILES = "".join(f'<Tile PosX="{y * 1e-6}" PosY="{-x * 1e-6}"/>' for x, y in PLACES)
SCANS = {
    "tifffile": lambda folder: write_ome(folder / "x.ome.tif", np.divide(PLACES, 1000).tolist(), "mm"),
    "nd2": lambda folder: write_nd2(folder / "x.nd2", np.moveaxis(STACK[0], 1, -1), points=PLACES),
    "liffile": lambda folder: write_lif(
        folder / "x.lif", STACK[:1], 10, f'<Attachment Name="TileScanInfo" FlipX="1" SwapXY="1">{TILES}</Attachment>'
    ),
    "czifile": lambda folder: write_czi(
        folder / "x.czi",
        [
            (STACK[0, s, c], {"X": int(4 * x), "Y": int(4 * y), "C": c, "S": s})
            for s, (x, y) in enumerate(PLACES)
            for c in range(2)
        ],
    ),
}


@pytest.mark.parametrize("library", SCANS)
def test_stage_positions_and_channel_names(tmp_path, library):
    pytest.importorskip(library)
    with open_image(path := SCANS[library](tmp_path)) as source:
        assert np.allclose([source.stage_position(frame) for frame in range(source.frames)], PLACES)
        assert source.channel_names == ("DAPI", "GFP")
    with open_image(path, channel=1, plane=2) as source:
        assert (source.stage_position(), source.channel_names) == (pytest.approx(PLACES[2]), ("GFP",))


@pytest.mark.parametrize(("places", "unit"), [([(0, 0)] * 3, "\N{MICRO SIGN}m"), (PLACES, "reference frame")])
def test_a_stage_that_says_nothing_gives_no_position(tmp_path, places, unit):
    with open_image(write_ome(tmp_path / "x.ome.tif", places, unit)) as source:
        assert source.stage_position(1) is None


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("specks.core.errors.find_spec", lambda name: None)
    with pytest.raises(SpecksError, match=r"x\.lif.*'microscopy' extra"):
        open_image(write_lif(tmp_path / "x.lif", STACK))


@pytest.mark.parametrize("channels", [2, 4])
def test_lsm(tmp_path, channels):
    stack = np.tile(STACK[:1], (1, 1, channels // 2, 1, 1))
    info = struct.pack("<I9i6dH", 0x0400494C, 512, 32, 24, 3, channels, 1, 2, 8, 6, *[2.5e-7] * 3, 0, 0, 0, 0)
    with tifffile.TiffWriter(path := tmp_path / "x.lsm") as writer:
        for z, plane in enumerate(stack[0]):
            tags = [] if z else [(34412, "B", 512, info.ljust(512, b"\0"))]
            writer.write(plane, photometric="minisblack", planarconfig="separate", metadata=None, extratags=tags)
            writer.write(
                np.zeros((3, 6, 8), np.uint8), photometric="rgb", planarconfig="separate", subfiletype=1, metadata=None
            )
    as_grey, as_rgb = (struct.pack("<HHII", 262, 3, 1, photometric) for photometric in (1, 2))
    data = path.read_bytes().replace(as_grey, as_rgb)
    # Unlike TIFF, LSM stores the depths of two channels outside their tag.
    inside, outside = struct.pack("<HHIHH", 258, 3, 2, 16, 16), struct.pack("<HHII", 258, 3, 2, len(data))
    path.write_bytes(data.replace(inside, outside) + inside[-4:])
    check_stack(path, stack)


def test_stk(tmp_path):
    def write(at):
        settings = (3, 1, 4, at, 5, at, 6, at + 8)  # Calibrated; where the sizes in X and Y are; where their unit is.
        tags = [(33628, "I", 8, settings), (33629, "2I", 9, (1, 1, 2460000, 0, 2460000, 0) * 3)]
        tifffile.imwrite(path, planes[0], metadata=None, extratags=tags)
        data = path.read_bytes().replace(struct.pack("<HHI", 33629, 5, 9), struct.pack("<HHI", 33629, 5, 3))
        return data.replace(struct.pack("<HHI", 33628, 4, 8), struct.pack("<HHI", 33628, 4, 4)) + planes[1:].tobytes()

    path, planes = tmp_path / "x.stk", STACK[0, :, 0]
    path.write_bytes(write(len(write(0))) + struct.pack("<III3s", 1, 4, 3, b"um"))
    with open_image(path) as source:
        assert np.array_equal(frames(source), planes)
        assert (source.pixel_size, source.position(2)) == (0.25, (0, 2, 0))


@pytest.mark.parametrize("tile", [None, (16, 16)])
def test_qptiff(tmp_path, field, tile):
    common = {"software": "PerkinElmer-QPI", "metadata": None, "resolution": (20000, 20000), "resolutionunit": 3}
    channels = STACK[0, 0]
    with tifffile.TiffWriter(path := tmp_path / "x.qptiff") as writer:
        pages = [*channels, field, *channels[:, ::2, ::2], field, field[:30]] if tile else [*channels, field]
        for page in pages:
            writer.write(page, tile=tile if page.ndim == 2 else None, **common)
    with open_image(path) as source:
        assert np.array_equal(frames(source), [np.dstack(channels)])
        assert (source.pixel_size, len(source.shrinks)) == (0.5, 2 if tile else 1)


def test_scn_leaves_out_the_photograph_of_the_slide(tmp_path, field):
    def image(view, *levels):
        sizes = "".join(f'<dimension sizeX="{96 >> r}" sizeY="{64 >> r}" r="{r}" ifd="{ifd}"/>' for r, ifd in levels)
        light = "<illuminationSettings><illuminationSource>brightfield</illuminationSource></illuminationSettings>"
        light += "<objectiveSettings><objective>20</objective></objectiveSettings>"
        pixels = f'<pixels sizeX="96" sizeY="64">{sizes}</pixels>'
        return f'<image name="i">{pixels}<view {view}/><scanSettings>{light}</scanSettings></image>'

    whole, part = 'sizeX="26000000" sizeY="76000000"', 'sizeX="48000" sizeY="32000" offsetX="0" offsetY="0"'
    images = image(f'{whole} offsetX="0" offsetY="0"', (0, 0)) + image(part, (0, 1), (1, 2))
    xml = (
        '<?xml version="1.0"?>'
        f'<scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01"><collection {whole}>{images}</collection></scn>'
    )
    with tifffile.TiffWriter(path := tmp_path / "x.scn", bigtiff=True) as writer:
        for index, page in enumerate([255 - field, field, field[::2, ::2]]):
            writer.write(page, tile=(16, 16), compression="zlib", metadata=None, description=None if index else xml)
    with open_image(path) as source:
        assert np.array_equal(frames(source), [field])
        assert (source.pixel_size, source.shrinks) == (0.5, ((1, 1), (2, 2)))


def write_ndpi(path, levels):
    """Each level is one JPEG with restart markers, under a TIFF directory that has 64-bit offsets."""
    data, link = bytearray(b"II*\0" + bytes(8)), 4
    for pixels, magnification in levels:
        Image.fromarray(pixels).save(stream := io.BytesIO(), "JPEG", quality=95, subsampling=0, restart_marker_blocks=2)
        jpeg = stream.getvalue()
        scan = jpeg.index(b"\xff\xda") + 14
        starts = [scan] + [
            at + 2 for at in range(scan, len(jpeg) - 1) if jpeg[at] == 255 and jpeg[at + 1] & 0xF8 == 0xD0
        ]
        at = len(data)
        data += struct.pack(f"<3H2I10s{len(starts)}I", 8, 8, 8, 1000 * max(1, magnification), 1, b"Hamamatsu", *starts)
        tags = [(256, 4, 1, pixels.shape[1]), (257, 4, 1, len(pixels)), (258, 3, 3, at), (259, 3, 1, 7), (262, 3, 1, 6)]
        tags += [(271, 2, 10, at + 14), (273, 4, 1, len(data)), (277, 3, 1, 3), (278, 4, 1, len(pixels))]
        tags += [(279, 4, 1, len(jpeg)), (282, 5, 1, at + 6), (283, 5, 1, at + 6), (296, 3, 1, 3), (65420, 4, 1, 1)]
        tags += [(65421, 11, 1, int(np.float32(magnification).view("u4"))), (65424, 9, 1, 0)]
        if magnification > 0:
            tags += [(65426, 4, len(starts), at + 24)]
        data += jpeg + bytes(len(jpeg) % 2)
        struct.pack_into("<Q", data, link, len(data))
        data += struct.pack("<H", len(tags)) + b"".join(struct.pack("<HHII", *tag) for tag in tags)
        link = len(data)
        data += bytes(8 + 4 * len(tags))
    path.write_bytes(data)
    return path


def test_ndpi(tmp_path, field):
    path = write_ndpi(tmp_path / "x.ndpi", [(field, 20), (field[::2, ::2], 10), (field[:40], -1)])
    with open_image(path) as source:
        assert (source.frames, source.tiled, source.pixel_size, len(source.shrinks)) == (1, True, 0.5, 2)
        assert np.abs(source.read(region=(20, 5, 90, 60)).astype(int) - field[5:60, 20:90]).mean() < 2


@pytest.mark.parametrize("container", [False, True])
@pytest.mark.parametrize("kind", ["grey", "rgb", "odd", "deep", "rgba", "animated"])
def test_jpeg_xl(tmp_path, field, shown, kind, container):
    pixels = {"grey": field[..., 0], "odd": field[:37, :59], "deep": field * np.uint16(257)}.get(kind, field)
    stored = {"rgba": np.dstack([field, field[..., 0]]), "animated": np.stack([field, field])}.get(kind, pixels)
    data = imagecodecs.jpegxl_encode(np.ascontiguousarray(stored), lossless=True, effort=1, usecontainer=container)
    (path := tmp_path / "x.jxl").write_bytes(data)
    assert np.array_equal(shown(path, frame=int(kind == "animated")), shown(stored if kind == "rgba" else pixels))
    path.write_bytes(data[: len(data) // 2])
    with pytest.raises(SpecksError, match=r"x\.jxl"):
        shown(path)


@pytest.mark.parametrize(("bits", "channels"), [(12, 4), (12, 2), (10, 4), (14, 4), (16, 4)])
def test_deep_jpeg_xl_with_alpha_keeps_its_values(tmp_path, bits, channels):
    pixels = np.full((16, 16, channels), 500, np.uint16)
    pixels[..., -1], pixels[0, :, -1] = 2**bits - 1, 0
    (path := tmp_path / "x.jxl").write_bytes(imagecodecs.jpegxl_encode(pixels, lossless=True, bitspersample=bits))
    with open_image(path) as source:
        assert (set(source.read()[1:].ravel()), set(source.read()[0].ravel())) == ({500}, {2**bits - 1})


def test_avif_is_turned_upright(tmp_path, field, shown):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(field).save(tmp_path / "x.avif", quality=100, subsampling="4:4:4", speed=10, exif=exif)
    assert np.abs(shown(tmp_path / "x.avif") - np.rot90(field, -1)).max() <= 3


@pytest.mark.parametrize(
    ("name", "brand"), [("IMG_1.HEIC", b"heic"), ("IMG_1.jpg", b"heix"), ("a.heif", b"mif1"), ("burst", b"msf1")]
)
def test_heic_is_refused_under_any_name_and_reaches_no_decoder(tmp_path, monkeypatch, name, brand):
    monkeypatch.setitem(sys.modules, "pi_heif", None)  # Importing it would now raise.
    (path := tmp_path / name).write_bytes(b"\0\0\0\x18ftyp" + brand + bytes(4) + b"mif1heic" + bytes(400))
    with pytest.raises(SpecksError, match=f"{name}: it is a HEIC photograph.*Export it as JPEG"):
        open_image(path)
