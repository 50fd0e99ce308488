"""Asking a cluster's head node where its job server is. Only a machine that is one of its nodes can."""

from rayjt.model.errors import Error
from rayjt.runtime.ray.connection import import_ray
from rayjt.runtime.ray.session import Session


def job_server_of(address: str) -> str:
    """The URL is plain HTTP, like the link to the head node by which it was learnt."""
    with Session(address):
        place = import_ray().init(ignore_reinit_error=True, configure_logging=False).dashboard_url
    if not place:
        raise Error("The cluster was started without one.")
    return place if "://" in place else f"http://{place}"
