"""Folders of image files, with their label files."""
