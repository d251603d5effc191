"""Find llearn's cache folder. `llearn-cc` must start quickly, so this imports only `os`."""

import os


def cache_folder() -> str:
    """The user's cache or, if that cannot be written, a private folder for temporary files."""
    home = os.environ.get("XDG_CACHE_HOME", "")
    folder = os.path.join(home if os.path.isabs(home) else os.path.expanduser("~/.cache"), "llearn")
    if _is_writable(folder):
        return folder
    folder = os.path.join(os.environ.get("TMPDIR") or "/tmp", f"llearn-cache-{os.getuid()}")
    # The cache holds code that llearn runs, so another user must not own the folder.
    if not (_is_writable(folder) and os.lstat(folder).st_uid == os.getuid()):
        raise PermissionError("There is no cache that can be written. Set XDG_CACHE_HOME")
    return os.path.abspath(folder)


def _is_writable(folder: str) -> bool:
    try:
        os.makedirs(folder, 0o700, exist_ok=True)
    except OSError:
        return False
    return os.access(folder, os.W_OK | os.X_OK)
