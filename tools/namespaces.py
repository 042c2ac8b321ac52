"""Runs a tool where nothing outside can reach it, and where it can leave nothing behind."""

import os


def isolated() -> list[str]:
    """The command's network, mounts and processes are its own, and all end with this process."""
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    spaces = ["--net", "--mount", "--pid", "--mount-proc", "--kill-child"]
    return ["setpriv", "--pdeathsig", "KILL", "unshare", *as_root, *spaces]
