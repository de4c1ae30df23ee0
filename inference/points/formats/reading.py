"""Tells which tool's labels files hold, and reads them."""

from pathlib import Path

from cellsense.core.errors import InputError
from cellsense.drivers.samples import Image
from cellsense.inference.pictures import read_image
from cellsense.inference.points.coco import ANNOTATIONS, is_coco, read_coco
from cellsense.inference.points.formats.cvat import is_cvat, read_cvat
from cellsense.inference.points.formats.deeplabcut import GENERATED, LABELLED_DATA, is_deeplabcut, read_deeplabcut
from cellsense.inference.points.formats.label_set import LabelSet
from cellsense.inference.points.formats.labelme import embedded_picture, is_labelme, read_labelme
from cellsense.inference.points.formats.pictures import PictureFolder, files_in
from cellsense.inference.points.formats.yolo import is_yolo, read_yolo

FORMATS = "COCO keypoints, DeepLabCut's CSV, YOLO pose with its data.yaml, labelme's JSON or CVAT's XML"
# Ours, Roboflow's, CVAT's and Label Studio's.
COCO_FILES = (ANNOTATIONS, "*.coco.json", "annotations/*.json", "result.json")


def holds_labels(path: Path) -> bool:
    return any(is_format(path) for is_format in (is_coco, is_deeplabcut, is_yolo, is_labelme, is_cvat))


def is_generated(path: Path, folder: Path) -> bool:
    """Whether DeepLabCut made this file of a project from its labels."""
    return bool(GENERATED.search(path.relative_to(folder).as_posix()))


def read_labels(files: list[Path]) -> list[LabelSet]:
    """All the labels among these files, whose paths are absolute. Other files are passed over."""
    return [*(_read_coco(path) for path in files if is_coco(path)), *_read_other_tools(files)]


def read_labels_at(path: Path) -> list[LabelSet]:
    """The labels in a file or a folder that the user names. Nothing for a video, or for pictures alone."""
    path = path.absolute() if ".." not in path.parts else path.resolve()
    if not path.is_dir():
        return _read_named_file(path)
    for pattern in COCO_FILES:
        files = [
            file
            for file in sorted(path.glob(pattern))
            if not is_labelme(file) and (pattern == ANNOTATIONS or is_coco(file))
        ]
        if len(files) > 1:
            raise InputError(f"{path} holds {files[0].name} and {files[1].name}; name the files to use")
        if files:
            return [_read_coco(files[0])]
    sets = _read_other_tools([file for file in files_in(path) if not is_generated(file, path)]) or _yolo_split(path)
    sources: dict[Path, LabelSet] = {}
    for each in sets:
        for picture in each.pictures:
            if (other := sources.setdefault(picture, each)) is not each:
                raise InputError(f"{other.source} and {each.source} both label {picture.name}; name the file to use")
    return sets


def read_picture(path: Path) -> Image:
    """One of a set's `pictures`, which may lie inside its labelme file."""
    return embedded_picture(path) if path.suffix.lower() == ".json" else read_image(path)


def _read_named_file(path: Path) -> list[LabelSet]:
    """Its suffix says what it is meant to be, so that one in no known form is refused for what it lacks."""
    match path.suffix.lower():
        case ".json":
            sets = read_labelme([path]) if is_labelme(path) else [_read_coco(path)]
        case ".csv":
            sets = read_deeplabcut([path])
        case ".yaml" | ".yml":
            is_project = not is_yolo(path) and (path.parent / LABELLED_DATA).is_dir()  # DeepLabCut's config.yaml
            sets = read_labels_at(path.parent) if is_project else read_yolo(path, trusted=True)
        case ".xml":
            sets = read_cvat(path)
        case ".h5":
            raise InputError(f"{path.name} is not read; name the CSV that DeepLabCut keeps beside it")
        case _:
            return []
    if not sets:
        raise InputError(f"{path.name} labels no points; expected {FORMATS}")
    return sets


def _read_other_tools(files: list[Path]) -> list[LabelSet]:
    return [
        *read_deeplabcut(list(filter(is_deeplabcut, files))),
        *(each for path in files if is_yolo(path) for each in read_yolo(path)),
        *read_labelme(list(filter(is_labelme, files))),
        *(each for path in files if is_cvat(path) for each in read_cvat(path)),
    ]


def _read_coco(path: Path) -> LabelSet:
    """Its pictures lie at any depth in its folder, or beside that if it is named `annotations`."""
    labels, root = read_coco(path), path.parent.parent if path.parent.name == "annotations" else path.parent
    return LabelSet(path.name, labels, PictureFolder(root).find_all((f.file for f in labels.frames), path), [path])


def _yolo_split(folder: Path) -> list[LabelSet]:
    """One split's folder, such as `images/val` or `valid`, is described by the YAML file above it."""
    for above in folder.parents[:2]:
        if (folder / "images").is_dir() or "images" in folder.relative_to(above).parts:
            for path in filter(is_yolo, sorted(above.glob("*.y*ml"))):
                return [each for each in read_yolo(path) if all(file.is_relative_to(folder) for file in each.pictures)]
    return []
