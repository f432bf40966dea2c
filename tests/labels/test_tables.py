import numpy as np
import pytest
import tifffile
from openpyxl import Workbook

from specks import SpecksError
from specks.labels.sheets import read_sheet

EGG = {"a.jpg": [("egg", 40.5, 30, 60.5, 50)]}


@pytest.mark.parametrize(
    "text",
    [
        "image,class,x_min,y_min,x_max,y_max\na.jpg,egg,40.5,30,60.5,50\n",
        "\ufeffImage;Class;X Min;Y Min;X Max;Y Max\r\nA.JPG;egg;40,5;30;60,5;50\r\n;;;;;\r\n",
        "Eggs, week 3\n\nimage;class;xmin;ymin;xmax;ymax\n\na.jpg ; egg ;40,5;30;60,5;50\n",
        'file,label,x1,y1,x2,y2\n"C:\\scans\\a.jpg",egg,"40,5",30,"60,5",50\n',
        "filename\twidth\theight\tclass\txmin\tymin\txmax\tymax\na\t100\t80\tegg\t40.5\t30\t60.5\t50",
        "image,width,height,class,xmin,ymin,xmax,ymax\na,20,20,egg,40.5,30,60.5,50",
        "Image Index,Finding Label,Bbox [x,y,w,h],,\na.jpg,egg,40.5,30,20,20,,\n",
        "image,class,cx,cy,w,h\na.jpg,egg,0.505,0.5,0.2,0.25\n",
        "image,class,x,y,radius (px)\na.png,egg,50.5,40,10\n",
    ],
)
def test_spellings_of_one_table(lab, text):
    lab.images("a.jpg")
    lab.text("boxes.csv", text)
    assert lab.found() == EGG


@pytest.mark.parametrize(
    ("row", "cause"),
    [("a.jpg,40,5,30,60,5,50", "decimal commas"), ('a.jpg,"1,234",3,6,5', "thousands"), ("a.jpg,4,x,6,5", "'x'")],
)
def test_doubtful_row_names_its_line_and_cause(lab, row, cause):
    lab.images("a.jpg", "b.jpg")
    lab.text("boxes.csv", f"image,x_min,y_min,x_max,y_max\n\n{row}\nb.jpg,1,1,9,9")
    assert lab.found() == {"a.jpg": None, "b.jpg": [("object", 1, 1, 9, 9)]}
    assert lab.notes("broken-labels")[0].startswith("boxes.csv: Line 3")
    assert cause in lab.notes("broken-labels")[0]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (("1,234", "2,5"), [1.234, 2.5]),
        (("1,234", "2.5"), [1234, 2.5]),
        (("1.234", "1.234,5", "2,5"), [1234, 1234.5, 2.5]),
    ],
)
def test_other_cells_settle_what_a_separator_means(lab, cells, values):
    lab.text("s.csv", "name;value\n" + "".join(f"a;{cell}\n" for cell in cells))
    sheet = read_sheet(lab.root / "s.csv", ["value"])
    assert [sheet.number(row, 1) for row in sheet.rows] == values


def test_table_without_headings_from_the_bottom_left(lab):
    lab.images(*(f"film{n}.jpg" for n in range(1, 5)))
    lab.text("Info.txt", "film1 G CIRC 50 20 10\nfilm2 F NORM \nfilm3 F CIRC\nfilm4 F CALC *NOTE 3*\n")
    lab.text("Licence.txt", "Image Database\nThese films may be used for research and nothing else.")
    assert not lab.load().labelled()
    assert "--columns" in lab.notes("unread-file")[0]
    options = {"columns": "image=1,class=3,x=4,y=5,radius=6", "origin": "bottom-left", "group_every": 2}
    found = lab.found(**options)
    assert found == {"film1.jpg": [("CIRC", 40, 50, 60, 70)], "film2.jpg": [], "film3.jpg": None, "film4.jpg": None}
    assert not lab.notes("missing-image")
    assert [sample.group for sample in lab.dataset.samples] == ["film1-2", "film1-2", "film3-4", "film3-4"]
    assert lab.found(**options, drop=("CALC",))["film4.jpg"] == []
    with pytest.raises(SpecksError, match="Roles"):
        lab.load(columns="picture=1")


def test_class_of_tiny_boxes_is_points(lab):
    lab.images("a.jpg")
    rows = ["egg,40,30,60,50", "egg,70,70,72,72", "dot,4,4,6,6", "dot,9,9,9,9"]
    lab.text("boxes.csv", "image,class,x_min,y_min,x_max,y_max\n" + "".join(f"a.jpg,{row}\n" for row in rows))
    (sample,) = lab.load().samples
    assert (lab.dataset.classes, len(sample.objects)) == (("egg",), 2)
    assert (sample.points.tolist(), sample.point_classes) == ([[5, 5], [9, 9]], ("dot", "dot"))


def test_sheets_beside_other_labels(lab):
    lab.images("images/a.jpg", "images/b.jpg")
    lab.voc("a.xml", ("egg", 40, 30, 60, 50))
    lab.text("ignore.csv", "image,x_min,y_min,x_max,y_max\na.jpg,0,0,9,9\nb.jpg,0,0,9,9")
    lab.text("fields.csv", "image,patient_id,pixel_spacing_mm\na.jpg,P1,0.5\nb.jpg,P2,")
    first, second = lab.load().samples
    assert (first.ignore.tolist(), first.pixel_size, first.group) == ([[0, 0, 9, 9]], 500, "P1")
    assert (second.labelled, second.pixel_size) == (False, None)
    assert lab.load(pixel_size=2).samples[0].pixel_size == 2


def test_tables_add_up_only_where_their_classes_differ(lab):
    lab.images("a.jpg")
    for name, label in (("1", "egg"), ("2", "egg"), ("3", "cyst")):
        lab.text(f"{name}.csv", f"image,class,x,y,w,h\na.jpg,{label},{name},0,10,10")
    assert lab.found() == {"a.jpg": [("cyst", 3, 0, 13, 10), ("egg", 1, 0, 11, 10)]}


def test_name_that_fits_two_images_is_not_guessed(lab):
    lab.images("one/a.jpg", "two/a.jpg", "007.jpg")
    lab.text("boxes.csv", "image,x,y,w,h\na.jpg,0,0,10,10\n7,0,0,10,10")
    found = lab.found(missing_labels="negative")
    assert found == {"007.jpg": [("object", 0, 0, 10, 10)], "one/a.jpg": None, "two/a.jpg": None}
    assert lab.notes("ambiguous-image")


def workbook(path, **worksheets):
    book = Workbook()
    for title, rows in worksheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)


def test_a_workbook_is_read_like_the_table_in_it(lab):
    lab.images("a.jpg")
    rows = [["Week 3"], [], [None, "image", "class", "x", "y", "w", "h"], [None, "a.jpg", "egg ", 40.5, 30, "20", 20.0]]
    workbook(lab.root / "boxes.xlsx", notes=[["class"], ["eggs only"]], boxes=rows)
    workbook(lab.root / "splits.xlsx", splits=[["image", "split"], ["a", "Test"]])
    assert lab.found() == lab.found("boxes.xlsx") == EGG
    assert lab.samples["a.jpg"].split == "test"
    workbook(lab.root / "boxes.xlsx", monday=rows, tuesday=rows)
    assert lab.found() == {"a.jpg": None}
    assert "monday, tuesday" in lab.notes("broken-labels")[0]
    lab.text("boxes.xlsx", "no workbook")
    assert lab.found() == {"a.jpg": None}
    assert "cannot be read as a workbook" in lab.notes("broken-labels")[0]


def test_a_class_typed_in_another_case_is_the_same_class(lab):
    lab.images("a.jpg")
    rows = [f"a.jpg,{name},{x},0,10,10" for x, name in enumerate(["Egg", "egg", "egg"])]
    lab.text("boxes.csv", "\n".join(["image,class,x,y,w,h", *rows]))
    assert lab.load().classes == ("egg",)
    assert "'Egg' was read as 'egg'" in lab.notes("class-spelling")[0]
    assert lab.load(rename=("egg=ovum",)).classes == ("ovum",)
    assert lab.load(rename=("Egg=large egg",)).classes == ("large egg", "egg")
    assert [len(lab.load(ignore=(name,)).samples[0].ignore) for name in ("egg", "Egg")] == [3, 3]
    lab.text("classes.txt", "egg\nEgg")
    assert lab.load().classes == ("egg", "Egg")


def test_a_full_stop_or_full_width_letters_make_no_new_class(lab):
    lab.images("a.jpg")
    names = ["egg", "egg", "egg.", "\uff45\uff47\uff47"]
    lab.text("boxes.csv", "\n".join(["image,class,x,y,w,h", *(f"a.jpg,{name},0,0,9,9" for name in names)]))
    assert (lab.load().classes, len(lab.notes("class-spelling"))) == (("egg",), 2)


def test_unseen_characters_make_no_new_class(lab):
    lab.images("a.jpg", "b.jpg")
    lab.text("boxes.csv", 'image,class,x,y,w,h\na.jpg,red\xa0cell,0,0,9,9\na.jpg,"red\ncell\u200b",9,9,9,9')
    lab.voc("b.xml", ("red  cell", 0, 0, 9, 9))
    assert lab.load().classes == ("red cell",)


def test_points_alone_give_the_classes(lab):
    lab.images("a.jpg")
    lab.text("marks.csv", "image,class,x,y\na.jpg,live,5,6\na.jpg,dead,7,8\na.jpg,dust,9,9")
    assert (lab.load().classes, lab.dataset.is_points) == (("dead", "dust", "live"), True)
    assert lab.load(one_class="cell", ignore="dust").classes == ("cell",)
    assert lab.samples["a.jpg"].point_classes == ("cell", "cell", "dust")


@pytest.mark.parametrize("separator", ",;\t")
def test_more_title_lines_than_rows(lab, separator):
    lab.images("a.jpg")
    titles = "Parasitology lab\nFlock survey, week 3\nOperator AB\nImage type file\nMcMaster method\n"
    lab.text("boxes.csv", titles + "image,class,x,y,w,h\na.jpg,egg,40.5,30,20,20".replace(",", separator))
    assert lab.found() == EGG


def test_an_empty_table_says_so(lab):
    lab.images("a.jpg")
    lab.text("boxes.csv", "image,class,x,y,w,h\n")
    assert lab.found() == {"a.jpg": None}
    assert "--missing-labels negative" in lab.notes("empty-table")[0]
    assert lab.found(missing_labels="negative") == {"a.jpg": []}


def test_a_cell_reads_as_excel_shows_it(tmp_path):
    book = Workbook()
    book.active.append(["specimen", "mass"])
    book.active.append([7, "=2*2"])
    book.active["A2"].number_format = "000"
    book.save(tmp_path / "s.xlsx")
    sheet = read_sheet(tmp_path / "s.xlsx", ["specimen"])
    assert sheet.rows[0].text(0) == "007"
    with pytest.raises(ValueError, match="no saved value"):
        sheet.number(sheet.rows[0], 1)


@pytest.mark.parametrize(
    "table",
    ["index,axis-0,axis-1\n0,10.0,70.0", "Axis-1;Axis-0\n70;10", "index,axis-0,axis-1,axis-2\n0.0,0.0,10.0,70.0"],
)
def test_naparis_axes_are_y_and_x(lab, table):
    lab.images("a.jpg")
    lab.text("a.csv", table)
    assert lab.load().samples[0].points.tolist() == [[70.5, 10.5]]


def test_the_corners_of_naparis_shapes_are_not_taken_for_points(lab):
    lab.images("a.jpg")
    lab.text("a.csv", "index,shape-type,vertex-index,axis-0,axis-1\n0,rectangle,0,10,70")
    assert lab.found() == {"a.jpg": None}
    assert "label image" in lab.notes("broken-labels")[0]


def test_a_table_named_after_a_stack_labels_its_frames(lab):
    lab.root.mkdir()
    tifffile.imwrite(lab.root / "a.tif", np.ones((5, 80, 100), np.uint8))
    lab.text("a.csv", "index,axis-0,axis-1,axis-2\n0,3.0,10,70")
    assert [sample.frame for sample in lab.load().labelled()] == [3]


def test_a_workbook_with_only_headings_reads_as_such_a_table_does(lab):
    lab.images("a.jpg")
    book = Workbook()
    book.active.append(["image", "x", "y", "w", "h"])
    book.save(lab.root / "boxes.xlsx")
    assert lab.found(missing_labels="negative") == {"a.jpg": []} and lab.notes("empty-table")
