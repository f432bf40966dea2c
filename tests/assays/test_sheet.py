import math
from fnmatch import fnmatchcase

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook
from slides import field

from specks import SpecksError
from specks.assays.grouping import _Index, by_pattern, group
from specks.assays.methods import assess
from specks.assays.quantities import Quantities
from specks.assays.sheet import SheetRow, read_bands, read_sample_sheet
from specks.assays.specimens import Band
from specks.assays.urine import UNITS

NAMES = ["may/Ewe 1/a.jpg", "may/Ewe 1/b.jpg", "may/ewe10/a.jpg", "may/ewe10/grid 2/c.jpg"]
FIELDS = [field(name=name) for name in NAMES]


@pytest.fixture
def grouped(tmp_path):
    def grouped(text, fields=FIELDS, namer=None, **quantities):
        (tmp_path / "sheet.csv").write_text(text, encoding="utf-8", newline="")
        sheet = read_sample_sheet(tmp_path / "sheet.csv", ["egg"])
        return group(fields, "farm", namer, sheet, Quantities(**quantities))

    return grouped


def sizes(result):
    return {one.name: len(one.fields) for one in result[0]}


def test_without_a_sheet_each_folder_is_a_specimen():
    assert sizes(group([*FIELDS, field(name="x.jpg")], "farm")) == {
        "farm": 1,
        "may/Ewe 1": 2,
        "may/ewe10": 1,
        "may/ewe10/grid 2": 1,
    }


def test_by_name_and_an_image_that_the_pattern_misses():
    fields = [field(name=name) for name in ("S10_1.jpg", "S2_1.jpg", "x/S2_2.jpg")]
    assert list(sizes(group(fields, "", by_pattern(r"^(S\d+)_"))).items()) == [("S2", 2), ("S10", 1)]
    with pytest.raises(SpecksError, match=r"odd\.jpg is in no specimen"):
        group([*fields, field(name="odd.jpg")], "", by_pattern(r"^(S\d+)_"))


@pytest.mark.parametrize(
    "text",
    [
        "specimen,faeces_g,manual_count\nEwe 1,3.5,0\newe10,4,\n",
        "specimen,faeces_g,manual_count\n,(g),\nEwe\u00a01,3.5 g,0\newe10,4g,\n",
        "\ufeffFarm visit, May\r\n\r\nSample ID;Feces (g);Manual count;Vet\r\n"
        "Ewe 1;3,5;0;A\r\n;;;\r\newe10;4;NA;B\r\nTotal;7,5;0;\r\n",
        "SPECIMEN\tFolder\tFAECES G\tmanual count\n"
        "Ewe 1\tmay\\ewe 1\\\t3.5\t0\newe10\t./may/ewe10\t4\t\nSigned by the vet\n",
        "specimen,image,faeces_g,manual_count\n"
        "Ewe 1,Ewe 1/a,3.5,0\newe10,ewe1?/*,4,\newe 1,C:\\farm\\may\\Ewe 1\\B.JPG,,0\n",
    ],
)
def test_a_sheet_as_people_save_it(grouped, text):
    result = grouped(text)
    assert sizes(result) == {"Ewe 1": 2, "ewe10": 2}
    assert [(one.quantities.faeces_g, one.manual) for one in result[0]] == [(3.5, {"": 0}), (4, {})]


def test_a_numbered_specimen_is_its_folder_and_not_a_numbered_file(grouped):
    fields = [field(name=f"may/{folder}/{file}.jpg") for folder in (1, 2) for file in (1, 2, 3)]
    assert sizes(grouped("specimen,factor\n1,50\n2,50\n", fields)) == {"1": 3, "2": 3}


def test_a_workbook(tmp_path):
    book = Workbook()
    for row in (["May"], [], ["Specimen", "Factor", "Pixel size (µm)"], [12, 50, 1.234], ["x", 25.5, None]):
        book.active.append(row)
    book.save(tmp_path / "sheet.xlsx")
    sheet = read_sample_sheet(tmp_path / "sheet.xlsx", [])
    first, second = group([field(name="12/a.jpg"), field(name="x/a.jpg")], "", None, sheet)[0]
    assert (first.name, first.quantities.factor, first.fields[0].sample.pixel_size) == ("12", 50, 1.234)
    assert (second.quantities.factor, second.fields[0].sample.pixel_size) == (25.5, None)


def test_options_fill_the_sheets_gaps_and_a_change_is_said(grouped):
    result = grouped("specimen,chamber,colour\nEwe 1,McMaster,white\newe10,,black\n", factor=25)
    assert [one.quantities for one in result[0]] == [Quantities(chamber="mcmaster"), Quantities(factor=25)]
    assert "colour" in result[1][0] and "--factor for Ewe 1" in result[1][1]


def test_what_the_sheet_names_but_is_not_there_is_incomplete(grouped):
    result = grouped("specimen,image,factor\na,Ewe 1,5\na,lost.jpg,5\nb,ewe10,5\nz,,5\n")
    assert [one.complete for one in result[0]] == [False, True, False]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("specimen,factor\nram,50\n", r"Ewe 1/a\.jpg, .* are in no specimen"),
        *((f"specimen,stool\nEwe 1,{mass}\n", "'stool'") for mass in ("1 gram", "ca. 2 Grams", "one gramme", "500mg")),
        ("specimen,brine\nEwe 1,\newe10,30 mL\n", "'brine'"),
        ("specimen,image\na,Ewe 1\nb,may\n", r"in two specimens.*line 2.*line 3"),
        ("specimen,image\na,a.jpg\n", "Line 2: 'a.jpg' may be"),
        ("specimen,image,factor\na,Ewe 1,50\na,ewe10,25\n", "Lines 2 and 3 give a two values of factor"),
        ("specimen,image\na,Ewe 1\n,ewe10\n", "Line 3: it names no specimen"),
        ("specimen,factor\nEwe 1,fifty\n", "Line 2: under factor"),
        ("specimen,faeces_g\nEwe 1,3500 mg\n", "Line 2: under faeces_g"),
        ("specimen,factor\nEwe 1,0\n", "must be above 0"),
        ("specimen,faeces_g\nEwe 1,3,5\n", "more cells than"),
        ("specimen;factor\nEwe 1;1,500\n", "decimals or thousands"),
        ("specimen,faeces (mg)\nEwe 1,3500\n", r"faeces \(mg\)"),
        ("specimen,sample weight (g),flotation fluid (ml)\nEwe 1,1,60\n", "flotation fluid"),
        ("specimen,Einwaage (g)\nEwe 1,1\n", "Einwaage"),
        ("specimen,dilution\nEwe 1,0.01\n", "Line 2: dilution is 1 or more"),
        ("specimen,visit,image\na,1,Ewe 1\na,2,ewe10\na,,x\n", "Line 4: a has a time point"),
        ("specimen,factor,Factor\nEwe 1,5,6\n", "Two columns"),
        ("specimen,chamber\nEwe 1,bucket\n", "Line 2: The chamber 'bucket'"),
        ("sheep,factor\nEwe 1,50\n", "column headed specimen"),
        ("", "column headed specimen"),
    ],
)
def test_a_faulty_sheet_is_refused_with_the_place(grouped, text, message):
    with pytest.raises(SpecksError, match=f"sheet.csv: .*{message}"):
        grouped(text)


def test_a_chambers_usual_dilution_is_never_a_silent_default(grouped):
    def statuses(text):
        return [assess("faecal", one, ["egg"]).status for one in grouped(text, chamber="mcmaster", coverage=1)[0]]

    assert statuses("specimen,Einwaage\nEwe 1,1\newe10,4\n") == ["doubtful"] * 2
    assert statuses("specimen,faeces_g,suspension_ml\nEwe 1,1,60\newe10,,\n") == ["ok", "doubtful"]
    assert statuses("specimen,note: volume (ml),colour\nEwe 1,1,white\newe10,4,black\n") == ["ok"] * 2
    assert statuses("specimen,body weight (kg),mass g,suspension ml\nEwe 1,60,4,60\newe10,55,4,60\n") == ["ok"] * 2


def test_zeros_that_a_spreadsheet_dropped_and_a_stray_full_stop(grouped):
    fields = [field(name=name) for name in ("007/a.jpg", "012/a.jpg")]
    specimens, _ = grouped("specimen,flock\n7,north\n12,North.\n", fields)
    assert [(one.name, one.flock, len(one.fields)) for one in specimens] == [("007", "north", 1), ("012", "north", 1)]
    assert sizes(grouped("specimen,factor\n7,5\n12,5\n", [*fields, field(name="07/a.jpg")])) == {"7": 0, "012": 1}


@pytest.mark.parametrize(
    ("text", "kept", "left_out"),
    [
        ("specimen,factor\nEwe 1,50\n", {"Ewe 1": 2}, "may/ewe10, may/ewe10/grid 2."),
        ("specimen\newe10\n", {"ewe10": 2}, "may/Ewe 1."),
        ("specimen,images\nx,Ewe 1/a*\ny,ewe10\n", {"x": 1, "y": 2}, "may/Ewe 1/b.jpg."),
    ],
)
def test_what_a_sheet_does_not_name_is_named_as_left_out(grouped, text, kept, left_out):
    result = grouped(text)
    assert sizes(result) == kept and result[1] == [f"Left out, as sheet.csv does not name them: {left_out}"]


def test_a_mass_is_read_with_its_unit_and_a_dose_is_no_quantity(grouped):
    specimens, _ = grouped("specimen,stool (g),drench,stool\nEwe 1,1 gram,10 ml,soft\newe10,2.5 Grams,12 ml,firm\n")
    assert [one.quantities.faeces_g for one in specimens] == [1, 2.5]


@pytest.mark.parametrize(
    ("heading", "times", "folders"),
    [
        ("treatment", ("pre-drench", "post-drench"), ("pre-drench/{}", "post-drench/{}")),
        ("visit", ("Pre", "Post"), ("{}/pre", "{}/post")),
        ("Day", ("0", "14"), ("day0/{}", "day14/{}")),
        ("days", ("0", "14"), ("{}_0", "{}_14")),
    ],
)
def test_a_reviews_quantities_hold_with_a_sheet_of_time_points(tmp_path, heading, times, folders):
    places = [folder.format(ewe) for ewe in ("a", "b") for folder in folders]
    (tmp_path / "s.csv").write_text(f"animal,{heading}\n" + "".join(f"{e},{t}\n" for e in "ab" for t in times))
    entered = {place: {"factor": 100 + at} for at, place in enumerate(places[:3])}
    fields, sheet = [field(name=f"{place}/1.jpg") for place in places], read_sample_sheet(tmp_path / "s.csv", [])
    specimens, _ = group(fields, "farm", None, sheet, Quantities(factor=50), entered)
    assert [one.quantities.factor for one in specimens] == [100, 101, 102, 50]


def test_two_values_that_a_review_holds_for_one_specimen_of_the_sheet(tmp_path):
    (tmp_path / "s.csv").write_text("specimen\newe10\n")
    entered = {"may/ewe10": {"factor": 50}, "may/ewe10/grid 2": {"factor": 100}}
    with pytest.raises(SpecksError, match="two values of factor"):
        group(FIELDS, "farm", None, read_sample_sheet(tmp_path / "s.csv", []), Quantities(), entered)


@pytest.mark.parametrize(
    "text",
    [
        "specimen,timepoint,flock\newe1,before,north\newe1,after,\n",
        "specimen,treatment,images,flock\newe1,Pre,before/*,north\nEwe1,post-treatment,after/ewe1/*.jpg,north\n",
    ],
)
def test_time_points_are_kept_apart(grouped, text):
    specimens, _ = grouped(text, [field(name=f"{time}/ewe1/a.jpg") for time in ("after", "before")])
    assert [(one.subject, one.timepoint, one.flock, one.fields[0].name) for one in specimens] == [
        ("ewe1", time, "north", f"{time}/ewe1/a.jpg") for time in ("before", "after")
    ]


def test_other_time_points_are_kept_apart_too(grouped):
    assert sizes(grouped("specimen,date,image\na,1 May,Ewe 1\na,8 May,ewe10\n")) == {"a 1 May": 2, "a 8 May": 2}
    assert sizes(grouped("specimen,date,image\na,1 May,Ewe 1\na,,ewe10\n")) == {"a": 4}


@given(
    st.text("ab/*?", min_size=1, max_size=6).filter(lambda text: {*text} & {*"*?"} and "/" not in text[0] + text[-1])
)
def test_the_index_of_patterns_finds_what_trying_each_path_would(pattern):
    names = ["a/ab", "ab/a/b", "b/bb", "ba", "a/b/a"]
    entry = SheetRow(2, "x", pattern, "", "", "", Quantities(), None, None, {}, (), False)
    forms = pattern, f"{pattern}/*", f"*/{pattern}", f"*/{pattern}/*"
    expected = [at for at, name in enumerate(names) if any(fnmatchcase(name, form) for form in forms)]
    assert _Index([field(name=name) for name in names], "root", None, [pattern]).find(entry, False) == expected


def test_bands(tmp_path):
    path = tmp_path / "bands.csv"
    path.write_text("Class;Unit;Up to;Band\nRed cell;/HPF;2,5;-\nred_cell;per HPF;;+\n;µL;10;few\n", encoding="utf-8")
    assert read_bands(path, ["red_cell"], UNITS) == (
        Band("-", 2.5, "per HPF", "red_cell"),
        Band("+", math.inf, "per HPF", "red_cell"),
        Band("few", 10, "per uL"),
    )
    with pytest.raises(SpecksError, match="Line 2: there is no class Red cell"):
        read_bands(path, ["erythrocyte"], UNITS)
