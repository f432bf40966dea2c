"""DICOM structured reports (TID 1500): one for each scan or lone image, with a planar region for each finding."""

import logging
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path

import highdicom
import numpy as np
import pydicom
from highdicom import sr
from pydicom import uid
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.uid import generate_uid
from pydicom.valuerep import DA, TM

from specks.assays.lesion import Lesion, lesions
from specks.core.errors import SpecksError
from specks.core.measure import Shape
from specks.core.version import __version__
from specks.images.kinds import is_dicom
from specks.labels.marks import rectangle
from specks.labels.names import listed
from specks.results.fields import Field
from specks.results.findings import with_findings
from specks.results.folder import RunRecord

SCHEME = "99SPECKS"
"""A private coding scheme: a model's classes are its own words, and claim no standard meaning."""
SERIES_NUMBER = 9001
_REFERENCES = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SOPClassUID")
_MAY_BE_EMPTY = ("PatientID", "PatientName", "AccessionNumber", "StudyID")
_CHECKED = {"PatientBirthDate": DA, "StudyDate": DA, "StudyTime": TM, "PatientSex": highdicom.PatientSexValues}
_MULTI_FRAME = uid.MultiFrameTrueColorSecondaryCaptureImageStorage
_PROCEDURE = Code("363679005", "SCT", "Imaging procedure")
_PERCENT = Code("%", "UCUM", "percent")


def write_reports(run: RunRecord, fields: Sequence[Field], classes: Sequence[str], folder: Path) -> list[str]:
    """Write the reports, and return a sentence for each kind of image that got no report."""
    others = list(dict.fromkeys(one.name for one in fields if not (one.failure or is_dicom(one.sample.path))))
    scans = defaultdict(list)
    for one in with_findings([one for one in fields if is_dicom(one.sample.path)]):
        scans[one.volume or one.name].append(one)
    problems = [f"An SR can only refer to DICOM images, so {listed(others)} got none."] if others else []
    for name, members in scans.items():
        if all(one.failure for one in members):
            continue
        try:
            with _quiet():
                document = _document(run, members, classes)
                path = folder / f"{name}.sr.dcm"
                path.parent.mkdir(parents=True, exist_ok=True)
                document.save_as(path, enforce_file_format=True)
        except SpecksError as error:
            problems.append(f"{name} got no SR: {error}")
        except (ValueError, TypeError, AttributeError, LookupError) as error:
            # The message may quote a tag's value, and so name the patient.
            problems.append(f"{name} got no SR: its header is not valid DICOM ({type(error).__name__}).")
    return problems


@contextmanager
def _quiet() -> Iterator[None]:
    """Silence pydicom and highdicom, whose warnings quote patients' names."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)


def _document(run: RunRecord, fields: Sequence[Field], classes: Sequence[str]) -> pydicom.Dataset:
    read = [one for one in fields if one.failure is None]
    headers = {name: _header(path) for name, path in {one.name: one.sample.path for one in read}.items()}
    # highdicom knows no retired or private kind of image, so it is shown a general kind, and the true one is put back.
    kinds = {header.SOPInstanceUID: header.SOPClassUID for header in headers.values()}
    for header in headers.values():
        header.SOPClassUID = _MULTI_FRAME if _has_frames(header) else uid.SecondaryCaptureImageStorage
    algorithm = sr.AlgorithmIdentification(
        name=f"specks {run.model.arch}: {run.model_name}",
        version=f"model trained with specks {run.model.specks_version}, run with {__version__}",
        parameters=[f"threshold of {name}: {score:g}" for name, score in run.thresholds(run.min_score).items()],
    )
    found = sorted((lesion for one in read for lesion in lesions(one)), key=lambda lesion: -lesion.score)
    groups: list[sr.PlanarROIMeasurementsAndQualitativeEvaluations | sr.MeasurementsAndQualitativeEvaluations] = [
        _finding(number, lesion, headers[lesion.field.name], run.reader.plane, classes[lesion.label], algorithm)
        for number, lesion in enumerate(found, 1)
    ]
    flags = dict.fromkeys(flag for one in read for flag in one.flags)
    summary = ([] if found else [_code("no findings")]) + [_code(f"image {flag}") for flag in flags]
    if summary:
        groups.append(
            sr.MeasurementsAndQualitativeEvaluations(
                sr.TrackingIdentifier(generate_uid(None), "summary"),
                algorithm_id=algorithm,
                qualitative_evaluations=[sr.QualitativeEvaluation(_code("outcome"), code) for code in summary],
                source_images=[
                    sr.SourceImageForMeasurementGroup(header.SOPClassUID, header.SOPInstanceUID)
                    for header in headers.values()
                ],
            )
        )
    device = sr.DeviceObserverIdentifyingAttributes(generate_uid(None), name="specks", model_name=run.model_name)
    context = sr.ObservationContext(observer_device_context=sr.ObserverContext(codes.DCM.Device, device))
    document = sr.ComprehensiveSR(
        evidence=list(headers.values()),
        content=sr.MeasurementReport(context, _PROCEDURE, groups),
        series_instance_uid=generate_uid(None),
        series_number=SERIES_NUMBER,
        sop_instance_uid=generate_uid(None),
        instance_number=1,
        manufacturer="specks",
        software_versions=__version__,
        series_description="specks findings, unverified",
        specific_character_set="ISO_IR 192",
        is_complete=len(read) == len(fields),
    )

    def restore_kind(item: pydicom.Dataset, element: pydicom.DataElement) -> None:
        if element.keyword == "ReferencedSOPClassUID":
            element.value = kinds.get(item.get("ReferencedSOPInstanceUID"), element.value)

    document.walk(restore_kind)
    if all(element.VR == "SQ" or str(element.value).isascii() for element in document.iterall()):
        del document.SpecificCharacterSet  # Some archives take nothing but the default.
    scheme = pydicom.Dataset()
    scheme.CodingSchemeDesignator, scheme.CodingSchemeName = SCHEME, "The classes of a specks model"
    document.CodingSchemeIdentificationSequence = [scheme]
    return document


def _header(path: Path) -> pydicom.Dataset:
    """Read a header, and add the tags that an SR needs. De-identified files often lack them."""
    header = pydicom.dcmread(path, stop_before_pixels=True, force=True)
    header.decode()  # The report is UTF-8, whatever the image's character set.
    for keyword in _REFERENCES:
        if not header.get(keyword):
            raise SpecksError(f"it has no {keyword}, by which a report must refer to it.")
    for keyword in _MAY_BE_EMPTY:
        header.setdefault(keyword, "")
    for keyword, parse in _CHECKED.items():
        try:
            # Old scanners write 1996.10.29 and 15:18:59.
            text = str(header.get(keyword) or "?").replace(":" if parse is TM else ".", "")
            parse(text)
            setattr(header, keyword, text)
        except ValueError:
            setattr(header, keyword, "")
    if header.get("PatientIdentityRemoved") == "YES" and not header.get("DeidentificationMethodCodeSequence"):
        header.DeidentificationMethod = header.get("DeidentificationMethod") or "Not stated in the image"
    return header


def _has_frames(header: pydicom.Dataset) -> bool:
    return int(header.get("NumberOfFrames") or 1) > 1


def _finding(
    number: int,
    lesion: Lesion,
    header: pydicom.Dataset,
    plane: int | None,
    name: str,
    algorithm: sr.AlgorithmIdentification,
) -> sr.PlanarROIMeasurementsAndQualitativeEvaluations:
    frames = [(plane or lesion.field.sample.frame) + 1] if _has_frames(header) else None
    objects = lesion.field.objects
    pieces = objects.outlines[lesion.index] or [rectangle(*objects.boxes[lesion.index])]
    corners = max(pieces, key=lambda piece: Shape.of(piece).area)
    region = sr.ImageRegion(
        sr.GraphicTypeValues.POLYLINE,
        np.vstack([corners, corners[:1]]),
        sr.SourceImageForRegion(header.SOPClassUID, header.SOPInstanceUID, frames),
    )
    measurements = [sr.Measurement(codes.DCM.CertaintyOfFinding, round(100 * lesion.score, 1), _PERCENT)]
    if lesion.unit == "mm":
        measurements.append(sr.Measurement(codes.SCT.Diameter, round(lesion.diameter, 2), codes.UCUM.Millimeter))
    return sr.PlanarROIMeasurementsAndQualitativeEvaluations(
        sr.TrackingIdentifier(generate_uid(None), f"finding {number}"),
        referenced_region=region,
        finding_type=_code(name),
        algorithm_id=algorithm,
        measurements=measurements,
    )


def _code(text: str) -> Code:
    """Make a private code. Its value holds 16 bytes, its meaning 64, and neither a backslash nor a control code."""
    meaning = "".join(letter if letter.isprintable() and letter != "\\" else " " for letter in text)
    value = text if text == meaning and text.isascii() and len(text) <= 16 else sha256(text.encode()).hexdigest()[:16]
    return Code(value, SCHEME, meaning.encode()[:64].decode(errors="ignore"))
