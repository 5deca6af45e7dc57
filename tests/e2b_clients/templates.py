"""What the tests of templates share."""

import json

from e2b import Template

from .clients import e2b_key, request


def build(template, name, **options):
    """Returns the lines of the log."""
    lines = []
    Template.build(
        template, alias=name, on_build_logs=lambda entry: lines.append(entry.message), **options
    )
    return lines


def on_base(context=None):
    return Template(file_context_path=context).from_base_image()


def write(folder, files):
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)


def drain(pages):
    items = []
    while pages.has_next:
        items += pages.next_items()
    return items


def api(server, method, path, body=None):
    status, text = request(server, method, path, {"X-API-Key": e2b_key(server.api_key)}, body)
    return status, json.loads(text or "null")
