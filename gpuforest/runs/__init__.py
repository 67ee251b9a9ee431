"""How a long training run is carried out: its memory, checkpoints and cluster. None changes the model."""
