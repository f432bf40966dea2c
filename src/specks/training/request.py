"""What a user asked `train` for, as a run that is resumed must keep it. No torch."""

from pathlib import Path

from specks.core.errors import SpecksError
from specks.core.output import checkpoint_path
from specks.core.stored import Stored, read_stored
from specks.model.folder import Model, open_model
from specks.training.settings import About, Overrides, Start

REQUEST, PARENT = "request.json", "parent"


class Request(Stored):
    """What the user asked for. It is fixed when a run begins."""

    arch: str | None = None
    recipe: str = "planner"
    minutes: float | None = None
    steps: int | None = None
    seed: int | None = None
    overrides: Overrides = Overrides()
    start: Start = Start()
    about: About = About()
    data: str = ""
    """A digest of the images and labels."""
    spent: float = 0
    """Seconds that the run's earlier starts took."""


def resumed_parent(out: Path) -> Model | None:
    """Open an unfinished run's copy of the model that it started from."""
    folder = checkpoint_path(out) / PARENT
    return open_model(folder) if folder.is_dir() else None


def open_request(request: Request, parent: Model | None, out: Path, *, resume: bool, overwrite: bool) -> Request:
    """Return the request to carry out: the unfinished run's with `resume`, and otherwise this one, completed."""
    work = checkpoint_path(out)
    if not work.exists():
        if resume:
            raise SpecksError(f"There is no unfinished run to resume: {work} does not exist. Leave out --resume.")
    elif not (work / REQUEST).is_file():
        raise SpecksError(f"{work} is not a checkpoint of this specks. Move it away to start afresh.")
    elif resume:
        stored = read_stored(work / REQUEST, Request)
        for option in ("steps", "minutes", "seed", "arch"):
            if getattr(request, option) not in (None, getattr(stored, option)):
                raise SpecksError(
                    f"--{option} differs from the run to resume. Leave it out, or start afresh with --overwrite."
                )
        return stored
    elif not overwrite:
        raise SpecksError(f"{work} holds an unfinished run. Go on with --resume, or drop it with --overwrite.")
    if request.recipe not in ("planner", "paper"):
        raise SpecksError(f"--recipe is planner or paper, not {request.recipe!r}.")
    arch = request.arch or (parent.card.arch if parent else "lite")
    if parent and arch != parent.card.arch:
        raise SpecksError(f"--from names a {parent.card.arch} model, which cannot become {arch}.")
    return request.model_copy(update={"arch": arch, "seed": request.seed or 0})
