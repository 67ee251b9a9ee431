"""Labelled depth frames of random people: bodies, poses, motion capture, rooms and a sensor."""
