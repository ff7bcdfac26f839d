"""Verified downloads: resume, check, and only then rename into the cache."""

import os
import re
import shutil
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit
from urllib.request import getproxies, proxy_bypass, url2pathname

import urllib3
from filelock import FileLock
from urllib3.exceptions import HTTPError

from mtkit import __version__
from mtkit.data.description import Download
from mtkit.util import progress
from mtkit.util.errors import MtkitError
from mtkit.util.files import cache_folder, checksum

# urllib3 follows redirects, waits between attempts, and honours Retry-After.
RETRIES = urllib3.Retry(
    total=16,
    connect=6,
    read=6,
    status=6,
    other=1,
    status_forcelist=(408, 425, 429, 500, 502, 503, 504),
    backoff_factor=1,
)
_RESUMES = 4  # in a row that get no further
_TIMEOUT_SECONDS = 60


def local_path(download: Download, mirror: str | None) -> Path:
    """Where the file lies, or will lie. A mirror that is a folder is read in place."""
    if mirror and "://" not in mirror:
        return Path(mirror) / download.name
    return cache_folder() / download.checksum[:16] / download.name


def bytes_to_fetch(download: Download, mirror: str | None) -> int:
    path = local_path(download, mirror)
    if path.exists() or (mirror and "://" not in mirror):
        return 0
    return max(0, (download.bytes or 0) - _size(_partial(path)))


def fetch(download: Download, mirror: str | None) -> Path:
    path = local_path(download, mirror)
    if mirror and "://" not in mirror:
        if not path.is_file():
            raise MtkitError(f"The mirror has no {path}. Put {download.url} there.")
        if fault := _checksum_fault(path, download):
            raise MtkitError(f"{path} {fault}. Replace it with {download.url}.")
        return path

    url = f"{mirror.rstrip('/')}/{quote(download.name)}" if mirror else download.url
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.parent / ".lock"):  # En-De and En-Fr share archives
        if path.exists() and not _checksum_fault(path, download):
            return path
        partial = _partial(path)
        # What an earlier command left may be the bad part, so it earns one fresh start.
        for _ in range(2 if partial.exists() else 1):
            with progress.track(f"Downloading {download.name}", "bytes", download.bytes) as task:
                _download(url, partial, task)
            fault = _checksum_fault(partial, download)
            if not fault:
                return partial.replace(path)
            partial.unlink()
    raise MtkitError(
        f"{url} {fault}. Try again, use --mirror, or correct the dataset's description."
    )


def _download(url: str, partial: Path, task: progress.Task) -> None:
    if url.startswith("file:"):
        shutil.copyfile(url2pathname(urlsplit(url).path), partial)
        return
    address = urlsplit(url)
    proxy = None if proxy_bypass(address.netloc) else getproxies().get(address.scheme)
    furthest, stalls = _size(partial), 0
    try:
        with _proxy_manager(proxy) if proxy else urllib3.PoolManager() as http:
            while not _append_rest(http, url, partial, task):
                stalls = 0 if _size(partial) > furthest else stalls + 1
                furthest = max(furthest, _size(partial))
                if stalls + 1 >= _RESUMES:
                    raise HTTPError(
                        f"the connection closed after {progress.format_bytes(furthest)}"
                    )
    except HTTPError as error:
        raise MtkitError(
            f"Could not download {url}: {getattr(error, 'reason', error)}. Run the command again "
            "to resume, or put the file in a folder and pass that as --mirror."
        ) from None


def _proxy_manager(proxy: str) -> urllib3.ProxyManager:
    address = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
    login = urllib3.make_headers(proxy_basic_auth=address.auth and unquote(address.auth))
    return urllib3.ProxyManager(address.url, proxy_headers=login)


def _append_rest(http: urllib3.PoolManager, url: str, partial: Path, task: progress.Task) -> bool:
    """Tell whether the file is now complete."""
    have = _size(partial)
    headers = {"User-Agent": f"mtkit/{__version__}"} | ({"Range": f"bytes={have}-"} if have else {})
    options = {"retries": RETRIES, "timeout": _TIMEOUT_SECONDS, "preload_content": False}
    with http.request("GET", url, headers=headers, **options) as reply, partial.open("ab") as file:  # type: ignore[arg-type]
        if reply.status == 416 and have:  # nothing is left to send; the checksum will judge
            return True
        if reply.status >= 300:
            raise MtkitError(
                f"Could not download {url}: HTTP Error {reply.status}. Check it, or use --mirror."
            )
        # A server may ignore the range, or send another (RFC 9110, sections 14.2 and 15.3.7).
        sent = re.fullmatch(
            r"bytes (\d+)-\d+/(\d*)\*?", reply.headers.get("Content-Range", ""), re.I
        )
        first, size = (int(sent[1]), int(sent[2] or 0)) if sent else (0, reply.length_remaining)
        task.done, task.total = file.truncate(first if first <= have else 0), size or task.total
        try:
            while first <= have and (chunk := reply.read1(1 << 20, decode_content=False)):
                task.done += file.write(chunk)
        except HTTPError:
            return False
        file.flush()
        os.fsync(file.fileno())
    return first <= have and task.done >= (task.total or 0)


def _checksum_fault(path: Path, download: Download) -> str | None:
    with progress.track(f"Checking {download.name}"):
        found = checksum(path, download.algorithm)
    if found == download.checksum:
        return None
    return f"has the {download.algorithm} checksum {found}, not {download.checksum}"


def _partial(path: Path) -> Path:
    return path.with_name(path.name + ".part")


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
