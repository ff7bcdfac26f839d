"""`mtkit serve`"""

import re
import socket
from pathlib import Path
from typing import Annotated

from typer import Context, Option

from mtkit.cli import options as shared
from mtkit.cli.console import log
from mtkit.text.lines import read_lines
from mtkit.util.errors import MtkitError, UsageError, import_extra
from mtkit.util.files import cache_folder

_SHOWN_DIRECTIONS = 8


class ServeCommand(shared.Command):
    SEVERAL = ("--model",)


def serve(
    context: Context,
    model: Annotated[
        list[Path] | None,
        Option(
            metavar="DIR...",
            help="Models, runs or hub names. The first that has a direction serves it.",
        ),
    ] = None,
    host: Annotated[str, Option(metavar="ADDRESS", help="Where to listen.")] = "127.0.0.1",
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 takes a free one.")] = 5000,
    api_key_file: Annotated[
        Path | None, Option(metavar="FILE", help="Keys, one on each line. A caller needs one.")
    ] = None,
    allow_anonymous: Annotated[
        bool, Option("--allow-anonymous", help="Serve other machines without keys.")
    ] = False,
    cors_origin: Annotated[
        list[str] | None,
        Option(metavar="URL", help="A site whose pages may call this server; repeatable."),
    ] = None,
    glossary_dir: Annotated[
        Path | None,
        Option(metavar="DIR", help="Where clients' glossaries are kept. By default in the cache."),
    ] = None,
    queue: Annotated[
        int, Option(metavar="N", min=1, max=4096, help="Requests in progress. More get status 429.")
    ] = 128,
    langs: Annotated[
        str | None, Option(metavar="SRC-TGT", help="Serve only these: en-de, or en-de,en-fr.")
    ] = None,
    glossary: shared.Terms = None,
    memory: shared.Memories = None,
    corrections: Annotated[
        Path | None, Option(metavar="FILE", help="Take corrections, and keep them in this file.")
    ] = None,
    beam: shared.Beam = None,
    alpha: shared.Alpha = None,
    split: shared.Split = True,
    protect: shared.Protect = True,
    keep: shared.Keep = None,
    no_repeat: shared.NoRepeat = None,
    backend: shared.BackendName = None,
    half: shared.Half = True,
    cuda_graphs: shared.CudaGraphs = False,
    fast: shared.Fast = False,
    int8: shared.Int8 = None,
    shortlist: shared.UseShortlist = None,
    prune: shared.Prune = None,
) -> None:
    """Serve models over LibreTranslate's and DeepL's protocols, with a page to try them."""
    chosen = shared.search_options(context) | {"langs": None}
    for module in ("fastapi", "uvicorn", "prometheus_client", "python_multipart"):
        import_extra(module, "server")

    from mtkit.server.app import make_app, run
    from mtkit.server.corrections import Corrections
    from mtkit.server.gate import is_loopback
    from mtkit.server.limits import Limits
    from mtkit.server.service import Service
    from mtkit.store.run import default_model
    from mtkit.translate.translator import Translator

    origins = list(map(_origin, cors_origin or ()))
    keys = _read_keys(api_key_file) if api_key_file else []
    is_local = not (keys or allow_anonymous)
    if is_local and not is_loopback(host):
        raise UsageError(
            f"Other machines can reach {host or 'that address'}. Add --api-key-file FILE, or "
            "--allow-anonymous to let anyone there translate."
        )
    with _listen(host, port) as listener:
        stored = Corrections(corrections) if corrections else None
        translators = [Translator.load(path, **chosen) for path in model or [default_model()]]
        service = Service(translators, langs, Limits(queue, keys), stored)
        shown = [str(each) for each in service.directions[:_SHOWN_DIRECTIONS]]
        shown += ["and more"] * (len(service.directions) > _SHOWN_DIRECTIONS)
        place = f"[{host}]" if ":" in host else host
        log.info("Serving %s at http://%s:%d", ", ".join(shown), place, listener.getsockname()[1])
        app = make_app(service, is_local, origins, glossary_dir or cache_folder() / "glossaries")
        run(app, listener)


def _origin(url: str) -> str:
    """Spell a site as browsers do: in lower case, and without its scheme's usual port."""
    if not re.fullmatch(r"(?a)https?://([\w.-]+|\[[\da-f:]+])(:\d+)?/?", url.lower()):
        raise UsageError(f"--cors-origin is {url!r}. Name one site, as in https://example.org.")
    origin = url.lower().removesuffix("/")
    return origin.removesuffix(":443" if origin.startswith("https") else ":80")


def _read_keys(path: Path) -> list[str]:
    keys = [line for line in map(str.strip, read_lines(path)) if line and not line.startswith("#")]
    if not keys:
        raise MtkitError(f"{path} holds no key. Write one on each line.")
    return keys


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, TypeError) as error:
        raise MtkitError(
            f"Cannot listen on {host}, port {port}: {error}. Choose another --host or --port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # else each answer waits 40 ms
    return listener
