import pytest

BOOSTING = "--method gradient-boosting --patience 80 --max-depth 13 --max-offset 1m"


@pytest.mark.parametrize(
    ("preset", "flags"),
    [("bodies", "--pixels 200 --subsample 0.12 --balanced"), ("rooms", "--pixels 1500 --subsample 0.05")],
)
def test_a_preset_gives_the_model_that_its_flags_do(command, shapes_folder, tmp_path, preset, flags):
    for name, words in (("a", f"--preset {preset}"), ("b", f"{BOOSTING} {flags}")):
        assert command("train", shapes_folder, "-o", tmp_path / name, "--trees", 2, *words.split()).code == 0
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
