import numpy as np
import pytest

from specks.images import Intensity, View, open_image


@pytest.fixture
def field():
    """An 8-bit RGB field, 96 wide and 64 high: a gradient, noise, and a bright block at the top left."""
    pixels = (
        np.linspace(30, 150, 96)[None, :, None] + np.random.default_rng(0).normal(0, 1.5, (64, 96, 1)) + [0, 20, 40]
    )
    pixels[8:24, 8:40] = (250, 180, 90)
    return pixels.round().astype(np.uint8)


@pytest.fixture
def grey(field):
    return field[..., 0].copy()


@pytest.fixture(scope="session")
def shown():
    def shown(path, rule="as-is", frame=0, region=None, size=None, **choice):
        with open_image(path, **choice) as source:
            return View(source, Intensity.parse(rule), frame).read(region, size).astype(int)

    return shown


@pytest.fixture(params=["as-is", "bit-depth", "percentile", "window:-1000,400", "equalise", "clahe", "flatten"])
def rule(request):
    return request.param


@pytest.fixture
def write_dicom(tmp_path):
    pydicom = pytest.importorskip("pydicom")

    def write(name, pixels, photometric="MONOCHROME2", bits=None, bare=False, **tags):
        dataset = pydicom.Dataset()
        dataset.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
        dataset.set_pixel_data(pixels, photometric, bits or 8 * pixels.itemsize)
        dataset.update(tags)
        if bare:
            del dataset.file_meta
        dataset.save_as(tmp_path / name, enforce_file_format=not bare, implicit_vr=bare)
        return tmp_path / name

    return write
