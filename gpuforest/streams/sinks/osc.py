"""A sink that sends people as Open Sound Control messages. docs/avatars.md lists the addresses."""

import logging
import socket
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias
from urllib.parse import urlsplit

from gpuforest.core.errors import InputError
from gpuforest.core.extras import import_extra
from gpuforest.core.result import Person, Result

Message: TypeAlias = tuple[str, list[Any]]

_PREFIX = "/gpuforest"

_log = logging.getLogger(__name__)


def _resolve(target: str) -> tuple[str, int]:
    """Once, since looking a name up for each packet could wait on the network."""
    try:
        parts = urlsplit(f"//{target}")
        if not (parts.hostname and parts.port):
            raise ValueError(target)
        found = socket.getaddrinfo(parts.hostname, parts.port, type=socket.SOCK_DGRAM)
    except ValueError:
        raise InputError(f"`osc` is {target!r}; give a host and a port, as in 127.0.0.1:9000") from None
    except OSError as error:
        raise InputError(f"`osc` is {target!r}, and that host cannot be found: {error.strerror}") from error
    *_, address = min(found, key=lambda each: each[0] != socket.AF_INET)  # most listeners take only IPv4
    return str(address[0]), parts.port


def _person_messages(person: Person) -> Iterator[Message]:
    own = f"person/{person.id}"
    yield f"{own}/position", person.position_m.tolist()
    yield f"{own}/velocity", person.velocity_m_per_s.tolist()
    yield f"{own}/facing", person.facing.tolist()
    for name, angle_deg in person.angles_deg.items():
        yield f"{own}/angle/{name}", [angle_deg]
    joints = zip(person.found_joints, person.orientations.tolist(), person.is_inferred, strict=True)
    for (name, position_m, confidence), orientation, is_inferred in joints:
        yield f"{own}/joint/{name}", [*position_m, *orientation, confidence, int(is_inferred)]


class OscSender:
    """Sends UDP to `HOST:PORT`, and drops what cannot be sent at once. Close it after use."""

    def __init__(self, target: str) -> None:
        clients, self._messages, self._bundles = (
            import_extra(f"pythonosc.{name}", "osc", "sending OSC")
            for name in ("udp_client", "osc_message_builder", "osc_bundle_builder")
        )
        self._target = target
        self._client = clients.UDPClient(*_resolve(target), allow_broadcast=True)
        self._present: set[int] = set()
        self._n_frames = 0
        self._has_failed = False

    def __call__(self, result: Result) -> None:
        people = result.placed_people
        seen = {person.id for person in people}
        left = self._present - result.followed_ids
        news = [("leave", [each]) for each in sorted(left)]
        news += [("enter", [each]) for each in sorted(seen - self._present)]
        self._present = self._present - left | seen
        floor = [("floor", result.floor.plane if result.floor else [0.0] * 4)] * result.is_on_floor
        self._send([*news, *floor, ("frame", [self._n_frames]), ("people", sorted(self._present))])
        for person in people:
            self._send(_person_messages(person))
        self._n_frames += 1

    def close(self) -> None:
        """Everyone leaves, so that no avatar is left standing."""
        if self._present:
            self._send([*(("leave", [each]) for each in sorted(self._present)), ("people", [])])
        self._client.close()

    def _send(self, messages: Iterable[Message]) -> None:
        bundle = self._bundles.OscBundleBuilder(self._bundles.IMMEDIATELY)
        for address, values in messages:
            message = self._messages.OscMessageBuilder(f"{_PREFIX}/{address}")
            for value in values:
                message.add_arg(value)
            bundle.add_content(message.build())
        try:
            self._client.send(bundle.build())
        except OSError as error:
            if not self._has_failed:
                _log.warning(f"OSC messages to {self._target} are being dropped: {error.strerror}")
            self._has_failed = True
