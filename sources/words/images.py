"""Embeddings of words from their pictures, through a neural network."""

from collections.abc import Callable, Iterable
from importlib import import_module
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np

from ...engine.features.words import find_word
from ...engine.streams import Array
from ..base import reading

# From a list of RGB images, as Pillow holds them, to (n_images, n_dimensions).
Network = Callable[[list[Any]], Array]

_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp")
_FIRST_DENSE = "pre_logits.act1"  # of timm's VGGs, after its rectifier
_BATCH = 16


def pretrained_network(name: str = "vgg16.tv_in1k", *, layer: str | None = None) -> Network:
    """A network from timm, whose weights are downloaded on first use.

    Args:
        name: One of timm's models, or "local-dir:FOLDER".
        layer: The module whose output is the embedding; feature maps are averaged over space. By
            default a VGG's first dense layer, or else what the classifier sees.

    Example:
        >>> from neurill.sources import image_embeddings, pretrained_network
        >>> network = pretrained_network("resnet18.a1_in1k")  # doctest: +SKIP
        >>> embeddings = image_embeddings("pictures", network=network)  # doctest: +SKIP
    """
    try:
        timm, torch = import_module("timm"), import_module("torch")
    except ImportError:
        raise OSError("A pretrained network needs: pip install timm torch.") from None
    with reading(name, "one of timm's pretrained networks"):
        model = timm.create_model(name, pretrained=True, num_classes=0).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    modules = dict(model.named_modules())
    layer = layer or (_FIRST_DENSE if _FIRST_DENSE in modules else "")
    if layer not in modules:
        raise ValueError(f"{name} has no layer {layer!r}. It has {', '.join([*modules][1:])}.")
    outputs = []
    modules[layer].register_forward_hook(lambda _, __, output: outputs.append(output.clone()))

    def network(images: list[Any]) -> Array:
        outputs.clear()
        with torch.inference_mode():
            model(torch.stack([prepare(image) for image in images]))
        output = outputs[-1].numpy()
        return output.mean(axis=(2, 3)) if output.ndim == 4 else output.reshape(len(images), -1)

    return network


def image_embeddings(
    folder: Path | str,
    words: Iterable[str] | None = None,
    *,
    network: Network | None = None,
    n_images: int = 100,
    seed: int = 0,
) -> dict[str, Array]:
    """For each word, the network's mean output over the pictures in the subfolder of that name.

    Args:
        folder: Has a folder of pictures for each word.
        words: Only these; those without pictures are left out.
        network: By default `pretrained_network()`.
        n_images: A word with more pictures than this gets a random sample of them.
        seed: For that sample.

    Example:
        >>> import os, numpy as np, PIL.Image
        >>> from neurill.sources import image_embeddings
        >>> os.makedirs("pictures/rose")
        >>> PIL.Image.new("RGB", (8, 8), "red").save("pictures/rose/1.png")
        >>> image_embeddings("pictures", network=lambda images: np.mean(images, axis=(1, 2)))
        {'rose': array([255., 0., 0.])}
    """
    if n_images < 1:
        raise ValueError(f"n_images={n_images} must be 1 or more.")
    pictures: dict[str, list[Path]] = {}
    for file in sorted(Path(folder).expanduser().glob("[!.]*/[!.]*")):
        if file.suffix.lower() in _SUFFIXES:
            pictures.setdefault(normalize("NFC", file.parent.name), []).append(file)
    if words is not None:
        pictures = {word: pictures[name] for word in words if (name := find_word(word, pictures))}
    if not pictures:
        raise ValueError(f"{folder} needs a folder of pictures for each word, such as dog/1.jpg.")
    network, embeddings = network or pretrained_network(), {}
    for word, files in pictures.items():
        chosen = np.random.default_rng(seed).permutation(len(files))[:n_images]
        batches = np.split(chosen, range(_BATCH, len(chosen), _BATCH))
        outputs = [network([_picture(files[i]) for i in batch]) for batch in batches]
        embeddings[word] = np.concatenate(outputs).mean(axis=0)
    return embeddings


def _picture(path: Path) -> Any:
    """Upright, and on white where it is transparent."""
    from PIL import Image, ImageOps

    with reading(path, "a picture"), Image.open(path) as image:
        upright = ImageOps.exif_transpose(image).convert("RGBA")
    return Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright).convert("RGB")
