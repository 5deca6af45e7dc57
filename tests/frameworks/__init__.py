"""The adapters and recipes, under the real frameworks."""
