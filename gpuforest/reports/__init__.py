"""Reports for people to read: a survey of a dataset, and a page of a model's scores."""
