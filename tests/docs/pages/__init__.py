"""What each page takes for granted, and the rules for its blocks. See ../plan.py."""

from . import clients, commands, images, machines, servers, tasks

PAGES = {
    name: page
    for module in (clients, commands, images, machines, servers, tasks)
    for name, page in module.PAGES.items()
}
