"""The `save` service. Its callback runs in the executor's thread, and only the working thread may touch the graph."""

import queue
from collections.abc import Callable
from concurrent.futures import Future

from rclpy.node import Node
from std_srvs.srv import Trigger

from markerless_slam.core.errors import InputError


class SaveService:
    def __init__(self, node: Node) -> None:
        self._requests: queue.SimpleQueue[Future[str]] = queue.SimpleQueue()
        node.create_service(Trigger, "save", self._ask)

    def serve(self, save: Callable[[], str]) -> None:
        """Answer the requests that wait."""
        while not self._requests.empty():
            saved = self._requests.get()
            try:
                saved.set_result(save())
            except (OSError, InputError) as error:
                saved.set_exception(error)

    def _ask(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        self._requests.put(saved := Future[str]())
        try:
            response.message, response.success = saved.result(), True
        except (OSError, InputError) as error:
            response.message = str(error)
        return response
