import pytest

import gpuforest as gf
from tests.backends.cases import file_bytes


@pytest.mark.parametrize(("kind", "least"), [(gf.RandomForest, 0.985), (gf.GradientBoosting, 0.985)])
def test_defaults_on_the_tabletop_set(real_data, kind, least):
    learn, test = (gf.open_dataset(real_data / "tabletop" / split, focal=525) for split in ("learn", "test"))
    assert kind().fit(learn).evaluate(test).mean_iou >= least


@pytest.mark.parametrize("kind", [gf.RandomForest, gf.GradientBoosting])
def test_real_rooms_give_the_same_bytes_on_cuda_and_the_cpu(kind, real_data, new_cuda):
    data = gf.open_dataset(real_data / "nyu13/train")[::200]
    frame = gf.open_dataset(real_data / "nyu13/test").using(("depth", "colour")).frame(0)
    answers = []
    for device in (new_cuda(), "cpu"):
        model = kind(2, 8, features="depth,shape,colour", pixels=500, device=device).fit(data)
        labels = model.predict(frame.depth, colour=frame.colour)
        answers.append((file_bytes(model), labels.tobytes()))
    assert answers[0] == answers[1]
