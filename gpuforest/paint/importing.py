"""Copying a source's own masks into a project, where they can be corrected."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from gpuforest.core.limits import NO_LABEL
from gpuforest.core.progress import stage
from gpuforest.data.dataset import Dataset
from gpuforest.data.depth.units import MILLIMETRE
from gpuforest.data.reading import read_store
from gpuforest.paint.catalogue import Catalogue
from gpuforest.paint.palette import new_class
from gpuforest.paint.project import Painting, Project


def import_masks(data: Dataset, names: Mapping[str, str], catalogue: Catalogue, project: Project) -> None:
    """Copies the frames that the project lacks. `names` gives the project's name for each of the dataset's.

    A class joins the project's class of the same name. If the source names none, it joins by value.
    """
    lacking = [i for i, name in enumerate(data.names) if name in names and names[name] not in project.masks]
    if not lacking:
        return
    # This finds the classes as training would, and has the same doubts about them.
    with stage("Reading masks", len(data), shown=True) as advance:
        store = read_store(data, MILLIMETRE, on_frame=advance, scratch=Path(tempfile.gettempdir()))
    theirs = store.classes
    classes = list(project.classes)
    values = np.full(NO_LABEL + 1, NO_LABEL, np.uint8)  # by the value in the store
    for member in theirs:
        is_named = member.name != str(member.code)
        same = [each for each in classes if each.name == member.name]
        same += [each for each in classes if not is_named and each.value == member.code]
        if not same:
            same = [new_class(classes, member.name, member.value, member.colour)]
            classes += same
        values[member.value] = same[0].value
    pairs = [pair for pair in data.description.mirror_pairs if set(pair) <= set(theirs.names)]
    project.save_classes(classes, **({"mirror_pairs": pairs} if pairs else {}))
    with stage("Copying masks", len(lacking), shown=True) as advance:
        for done, i in enumerate(lacking, 1):
            name = names[data.names[i]]
            project.save(name, catalogue.frame(name), Painting(values[store.whole_frame(i)[1]]))
            advance(done)
