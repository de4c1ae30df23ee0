"""ROS 1 and ROS 2 bags."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from cellsense.core.errors import InputError


def is_bag(path: Path) -> bool:
    return path.suffix.lower() == ".bag" or (path / "metadata.yaml").exists()


def bag_messages(path: Path, types: Sequence[str]) -> Iterator[tuple[str, float, Any]]:
    """Each message of these types, after its topic and its seconds since the bag began."""
    from rosbags.highlevel import AnyReader  # slow to import
    from rosbags.typesys import Stores, get_typestore

    try:
        # Older ROS 2 bags do not hold the definitions of their messages.
        with AnyReader([path], default_typestore=get_typestore(Stores.LATEST)) as bag:
            if links := [link for link in bag.connections if link.msgtype in types]:
                for link, time_ns, data in bag.messages(links):
                    yield link.topic, (time_ns - bag.start_time) / 1e9, bag.deserialize(data, link.msgtype)
    except Exception as error:  # a damaged bag fails in many ways
        raise InputError(f"{path} is not a usable ROS bag: {error}") from None
