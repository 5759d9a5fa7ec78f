"""`dashboard` and `demo`."""

from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from .options import Db, Port


def dashboard(
    port: Port = None,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Any but loopback needs --login or --no-login.")
    ] = "127.0.0.1",
    login: Annotated[
        Path | None, Option(metavar="FILE", help="The OIDC settings, and who is allowed.")
    ] = None,
    no_login: Annotated[
        bool, Option("--no-login", help="Let anyone with the token read, and change nothing.")
    ] = False,
    read_only: Annotated[
        bool, Option("--read-only", help="Offer no way to change anything.")
    ] = False,
    url: Annotated[
        str | None,
        Option("--url", metavar="URL", help="Its address at a proxy, with any path prefix."),
    ] = None,
    db: Db = None,
) -> None:
    """Serve the dashboard, by default on this machine's loopback address."""
    from ...dashboard.server.launch import serve
    from ...db.engine.location import locate
    from ...db.engine.migrate import NoDatabaseError, open_database
    from ..terminal.output import note
    from ..tracking.sending.spool import state_folder

    with suppress(NoDatabaseError):  # the pages say how to fill it
        open_database(db).close()
    with serve(
        locate(db),
        port,
        host,
        state=state_folder(),
        login=login,
        no_login=no_login,
        read_only=read_only,
        url=url,
    ) as server:
        note(f"The dashboard is at {server.entrance} (Ctrl-C stops it)")
        server.wait()


def demo(
    no_dashboard: Annotated[bool, Option("--no-dashboard", help="Only run the studies.")] = False,
    port: Port = None,
    db: Db = None,
) -> None:
    """Train and test a few small models, run the built-in experiments, and open the dashboard."""
    from ...dashboard.server.launch import serve
    from ...db.engine.migrate import open_database
    from ..demo import fill
    from ..terminal.output import note
    from ..tracking.sending.spool import state_folder

    with closing(open_database(db, create=True)) as database, ExitStack() as stack:
        serving = serve(database.location, port, state=state_folder())
        if server := None if no_dashboard else stack.enter_context(serving):
            note(f"The dashboard is at {server.entrance} and fills as runs finish.")
            stack.enter_context(server.opened_in_browser())
        status = fill(database)
        if server and status < 128:
            note(f"\nThe dashboard is at {server.entrance} (Ctrl-C stops it)")
            server.wait()
    raise Exit(status)
