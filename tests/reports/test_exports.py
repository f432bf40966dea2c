import json
import shutil
import subprocess

import numpy as np
import pytest
import shapely
import yaml
from fakes import save, squares

import specks
from specks import LabelOptions, SpecksError
from specks.labels import load
from specks.reports.exports import check_exports

highdicom, pydicom = pytest.importorskip("highdicom"), pytest.importorskip("pydicom")

PATIENT = {
    "PatientName": "Müller^Zoë",
    "PatientID": "HOSP-77123",
    "PatientBirthDate": "19570304",
    "PatientSex": "F",
    "AccessionNumber": "ACC-99817",
    "StudyID": "ST-4471",
    "StudyDate": "20240102",
    "StudyTime": "101500",
}


def dicom(path, frames, z=None, **tags):
    """Colour, so that the fake model sees its red squares. With `z`, a slice of a series."""
    pixels = np.stack([squares(corners) for corners in frames])
    image = pydicom.Dataset()
    image.SpecificCharacterSet, image.Modality = "ISO_IR 100", "OT"
    image.SOPClassUID = "1.2.840.10008.5.1.4.1.1.7" + ".4" * (len(frames) > 1)
    image.StudyInstanceUID, image.SeriesInstanceUID = "1.2.3.4", "1.2.3.5" if z is None else "1.2.3.6"
    image.PixelSpacing = [0.5, 0.5]
    if z is not None:
        image.ImagePositionPatient, image.ImageOrientationPatient = [0, 0, z], [1, 0, 0, 0, 1, 0]
    image.set_pixel_data(pixels if len(frames) > 1 else pixels[0], "RGB", 8)
    for keyword, value in tags.items():
        tag = pydicom.tag.Tag(keyword)
        image[tag] = pydicom.DataElement(
            tag, pydicom.datadict.dictionary_VR(tag), value, validation_mode=pydicom.config.IGNORE
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save_as(path, enforce_file_format=True)


@pytest.fixture(scope="module")
def exported(square_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")
    images = folder / "in"
    dicom(images / "named.dcm", [[(20, 30), (90, 60)]], **PATIENT)
    dicom(images / "clear.dcm", [[]], **PATIENT)
    dicom(images / "anonymous.dcm", [[(20, 30)]])
    dicom(images / "anonymous-clear.dcm", [[]])
    dicom(images / "placeholders.dcm", [[(20, 30)]], PatientSex="U", PatientBirthDate="00000000", StudyTime="XXXX")
    old = {"SOPClassUID": "1.2.840.10008.5.1.4.1.1.6", "StudyDate": "1996.10.29", "PatientIdentityRemoved": "YES"}
    dicom(images / "retired.dcm", [[(20, 30)]], **old)
    dicom(images / "unreferable.dcm", [[(20, 30)]], StudyInstanceUID="")
    dicom(images / "cine.dcm", [[], [(40, 50)]], **PATIENT)
    for z, corners in enumerate([[], [(50, 50)], [(51, 50)], []]):
        dicom(images / f"series/{9 - z}.dcm", [corners], z=z, **PATIENT)
    save(images / "plain.png", squares([(10, 10)], colour=(0, 255, 0)))
    (images / "broken.png").write_bytes(b"")
    results = specks.predict(square_model, images, folder / "results", export=["coco", "YOLO", "qupath", "dicom-sr"])
    return results, results.run.warnings


def regions(results, name):
    document = highdicom.sr.srread(results.folder / f"exports/dicom-sr/{name}.sr.dcm")
    return document, document.content.get_planar_roi_measurement_groups()


def test_an_unknown_format_is_refused():
    with pytest.raises(SpecksError, match="coco, yolo, geojson, dicom-sr"):
        check_exports(["coco", "pdf"])


@pytest.mark.parametrize("target", ["coco", "yolo", "geojson"])
def test_labels_read_back_as_they_were_found(exported, target):
    results, _ = exported
    dataset = load(results.run.inputs[0], LabelOptions(labels_from=results.folder / "exports" / target))
    read = sorted(
        (sample.name, dataset.classes[label], *box.round(2).tolist())
        for sample in dataset.labelled()
        for label, box in zip(sample.objects.classes, sample.objects.boxes, strict=True)
    )
    found = sorted(
        (row["image"], row["class"], *(float(row[key]) for key in ("x_min", "y_min", "x_max", "y_max")))
        for row in results.objects()
        if target == "coco" or row["image"] != "cine.dcm"
    )
    assert read == found and len(found) >= 8
    assert "clear.dcm" in {sample.name for sample in dataset.labelled()}


def test_yolo_is_what_its_loader_takes_and_keeps_the_scores(exported):
    results, _ = exported
    folder = results.folder / "exports/yolo"
    assert yaml.safe_load((folder / "data.yaml").read_text()).keys() >= {"train", "val", "names"}
    rows = [line.split()[1:] for path in folder.rglob("*.txt") for line in path.read_text().splitlines()]
    assert rows and all(len(row) % 2 == 0 and all(0 <= float(value) <= 1 for value in row) for row in rows)
    dataset = load(results.run.inputs[0], LabelOptions(labels_from=folder))
    found = sorted(float(row["score"]) for row in results.objects() if row["image"] != "cine.dcm")
    assert sorted(score for sample in dataset.samples for score in sample.objects.scores) == pytest.approx(found)
    assert not [note for note in dataset.notes if note.kind in ("two-splits", "unread-file")]


def test_geojson_is_what_qupath_takes(exported):
    (feature,) = json.loads((exported[0].folder / "exports/geojson/annotations/plain.geojson").read_text())["features"]
    properties = feature["properties"]
    assert properties["objectType"] == "annotation" and properties["classification"].keys() == {"name", "color"}
    assert properties["measurements"]["score"] > 0.6 and shapely.geometry.shape(feature["geometry"]).is_valid


def test_what_got_no_export_is_named(exported):
    results, warnings = exported
    for parts in (("yolo", "cine.dcm"), ("SR", "plain.png"), ("unreferable.dcm", "StudyInstanceUID")):
        assert any(all(part in warning for part in parts) for warning in warnings)
    assert not list((results.folder / "exports").rglob("broken*"))


def test_an_sr_reads_back(exported):
    document, found = regions(exported[0], "named.dcm")
    assert {keyword: str(document.get(keyword)) for keyword in PATIENT} == PATIENT
    assert (document.VerificationFlag, document.ContentTemplateSequence[0].TemplateIdentifier) == ("UNVERIFIED", "1500")
    first = min(found, key=lambda group: group.roi.value[0, 0])
    assert first.roi.value.tolist() == [[20, 30], [35, 30], [35, 45], [20, 45], [20, 30]] and len(found) == 2
    assert first.finding_type.meaning == "red" and [one.value for one in first.get_measurements()] == [90, 7.5]
    assert "squares" in str(document.ContentSequence)


def test_findings_point_at_their_slice_or_frame(exported):
    results, _ = exported
    document, (finding,) = regions(results, "series/9.dcm")
    slices = [pydicom.dcmread(f"{results.run.inputs[0]}/series/{name}.dcm").SOPInstanceUID for name in "87"]
    assert (
        finding.roi.ContentSequence[0].referenced_sop_instance_uid in slices and document.CompletionFlag == "COMPLETE"
    )
    _, (finding,) = regions(results, "cine.dcm")
    assert finding.roi.ContentSequence[0].referenced_frame_numbers == [2]


def test_an_old_kind_of_image_is_referred_to_as_what_it_is(exported):
    document, _ = regions(exported[0], "retired.dcm")
    kinds = {element.value for element in document.iterall() if element.keyword == "ReferencedSOPClassUID"}
    assert kinds == {"1.2.840.10008.5.1.4.1.1.6"} and str(document.StudyDate) == "19961029"


def test_no_findings_and_no_patient_still_make_a_report(exported):
    for name, count in {"clear": 0, "anonymous-clear": 0, "anonymous": 1, "placeholders": 1}.items():
        document, found = regions(exported[0], f"{name}.dcm")
        assert len(found) == count and (document.PatientID == "") == (name != "clear")
        assert ("no findings" in str(document.ContentSequence)) == (not count)


@pytest.mark.parametrize("checker", ["dsrdump", "dciodvfy"])
def test_every_sr_passes_an_outside_checker(exported, checker):
    if not shutil.which(checker):
        pytest.skip(f"{checker} is not installed")
    files = list(exported[0].folder.rglob("*.sr.dcm"))
    assert len(files) == 8
    for file in files:
        done = subprocess.run([checker, file], capture_output=True, text=True, errors="replace")
        faults = [line for line in done.stderr.splitlines() if line.startswith(("E:", "F:", "Error"))]
        assert (done.returncode, faults) == (0, [])


def test_patient_identifiers_are_in_the_sr_and_nowhere_else(exported, tmp_path):
    results, warnings = exported
    specks.report(results, "lesion", tmp_path / "report", by="image")
    for file in (*results.folder.rglob("*.*"), *(tmp_path / "report").iterdir()):
        if file.is_file() and not file.name.endswith(".sr.dcm"):
            text = file.read_text(encoding="utf-8", errors="replace") + str(file) + str(warnings)
            assert not any(secret in text for secret in ("Müller", "HOSP-77123", "19570304", "ACC-99817"))
