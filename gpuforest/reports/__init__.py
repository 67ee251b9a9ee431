"""Results for people to read: surveys, scores as a web page, comparisons, the doctor and the demo."""
