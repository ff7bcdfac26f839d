"""What a run takes from the model that it starts from (`init`), besides the weights."""

from contextlib import suppress
from pathlib import Path

from torch import nn

from mtkit.config.recipe import Recipe, load_recipe
from mtkit.data.shortlist import learn_shortlist
from mtkit.store.model import Model, Origin, read_config
from mtkit.store.prepared import Prepared
from mtkit.store.run import RECIPE_FILE, checkpoint_path, checkpoint_steps, find_model
from mtkit.store.shortlist import Shortlist
from mtkit.util.errors import MtkitError


def with_inherited(recipe: Recipe, run: Path) -> Recipe:
    """The shape and the search are the starting model's, where the recipe does not set them."""
    if recipe.init is None:
        return recipe
    # A resumed run may have outlived that model.
    resumes = checkpoint_steps(run)
    base = load_recipe(run / RECIPE_FILE) if resumes else read_config(_folder(recipe.init))
    model = base.model.model_copy(update=recipe.model.model_dump(exclude_unset=True))
    search = base.search.model_copy(update=recipe.search.model_dump(exclude_unset=True))
    return recipe.model_copy(update={"model": model, "search": search})


def find_init(recipe: Recipe, data: Prepared) -> Path | None:
    """The folder of the model to fine-tune, which must fit the recipe and the data."""
    if recipe.init is None:
        return None
    folder = _folder(recipe.init)
    if Model.read(folder).subwords != data.subwords:
        raise MtkitError(
            f"{folder} and {recipe.data} have different subwords. "
            f"Prepare the data with --vocab-from {folder}."
        )
    theirs, ours = read_config(folder).model.flat(), recipe.model.flat()
    differing = [key for key in ours if key != "dropout" and ours[key] != theirs[key]]
    if differing:
        wanted = " ".join(
            f"model.{key}={'null' if theirs[key] is None else theirs[key]}" for key in differing
        )
        raise MtkitError(
            f"{folder} has another shape than the recipe. Use the recipe finetune, or add {wanted}."
        )
    return folder


def freeze(transformer: nn.Module, parts: str | None) -> None:
    """A part is any run of the names in a weight's path: `encoder`, `decoder.0`, `feed_forward`."""
    weights = dict(transformer.named_parameters())
    for part in parts.split(",") if parts else ():
        found = [weight for name, weight in weights.items() if f".{part.strip()}." in f".{name}."]
        if not found:
            raise MtkitError(
                f"train.freeze: the model has no part {part!r}. Name such parts as embedding, "
                "encoder, decoder.0, cross_attention or feed_forward, with commas between."
            )
        for weight in found:
            weight.requires_grad_(False)
    if not any(weight.requires_grad for weight in weights.values()):
        raise MtkitError("train.freeze leaves nothing to train. Freeze fewer parts.")


def origin_of(recipe: Recipe, data: Prepared, predecessor: Path | None) -> Origin:
    """`predecessor` is the starting model, or the checkpoint that a run resumes from."""
    earlier = read_config(predecessor).origin if predecessor else Origin()
    new = (share for share in data.meta.corpora if share not in earlier.corpora)
    return Origin(
        imported_from=earlier.imported_from,
        corpora=(*earlier.corpora, *new),
        recipe=recipe.model_dump(mode="json", include={"seed", "train", "average", "search"}),
    )


def shortlist_of(recipe: Recipe, data: Prepared, run: Path) -> Shortlist | None:
    """A fine-tuned model's must also cover what it learned before, or it gets none."""
    for step in reversed(checkpoint_steps(run)):  # a resumed run has it, even if `init` is gone
        with suppress(MtkitError):
            if own := Model.read(checkpoint_path(run, step)).shortlist:
                return own
    if recipe.init is None:
        return learn_shortlist(data.source, data.target, data.subwords)
    try:
        earlier = Model.read(find_model(recipe.init)).shortlist
    except MtkitError:
        return None
    return earlier and earlier.joined(learn_shortlist(data.source, data.target, data.subwords))


def _folder(init: Path) -> Path:
    try:
        return find_model(init)
    except MtkitError as error:
        raise MtkitError(f"init, the model to start from: {error}") from None
