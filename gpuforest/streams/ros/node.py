"""A node in a running ROS 2 system, through the `rclpy` that the user's own ROS provides."""

import atexit
import sys
import threading
from importlib import import_module
from typing import Any

from gpuforest.core.errors import InputError


def import_ros(module: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        reason = str(error).partition("\n")[0]
        raise InputError(
            f"ROS 2 needs {module}, which does not load ({reason}); source your ROS, as in "
            "'source /opt/ros/jazzy/setup.bash', and use the Python that it was built for. This is "
            f"Python {sys.version_info.major}.{sys.version_info.minor}"
        ) from error


def message_class(name: str) -> Any:
    """From a type's name, such as sensor_msgs/msg/Image."""
    module, _, kind = name.rpartition("/")
    return getattr(import_ros(module.replace("/", ".")), kind)


class NodeClosedError(Exception):
    """The program is ending."""


class Node:
    """It has a context of its own, and so leaves alone both Ctrl-C and any nodes of the calling program."""

    def __init__(self, name: str) -> None:
        rclpy = import_ros("rclpy")
        self._context = rclpy.Context()
        try:
            self._context.init([])
            self.ros = rclpy.create_node(
                name, context=self._context, enable_rosout=False, start_parameter_services=False
            )
        except Exception as error:  # rclpy's errors share no narrower class
            self._context.try_shutdown()
            raise InputError(f"ROS 2 could not start the node {name!r}: {error}") from error
        self._executor = import_ros("rclpy.executors").SingleThreadedExecutor(context=self._context)
        self._executor.add_node(self.ros)
        self._in_use = threading.Lock()
        self._is_closed = False
        atexit.register(self.close)  # Python aborts if it exits while another thread waits inside rclpy

    def spin(self, wait_s: float) -> None:
        """Hand one message to its callback, waiting for one no longer than this."""
        with self._in_use:
            if self._is_closed:
                raise NodeClosedError
            self._executor.spin_once(wait_s)

    def close(self) -> None:
        was_closed = self._is_closed
        self._is_closed = True
        with self._in_use:
            if not was_closed:
                self._executor.shutdown()
                self.ros.destroy_node()
                self._context.try_shutdown()
        atexit.unregister(self.close)
