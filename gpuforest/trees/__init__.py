"""Features, sampling, the host-side grower and the flat tree arrays."""
