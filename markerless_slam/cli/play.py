from argparse import Namespace
from contextlib import ExitStack, suppress

from markerless_slam.core.team_file import Team
from markerless_slam.ros.onlooker import onlooker
from markerless_slam.ros.player import Bags, Player


def run(arguments: Namespace) -> None:
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        bags = Bags(arguments.bags, Team.load(arguments.team), stack)
        player = Player(stack.enter_context(onlooker("play")), bags.kinds)
        print(f"waiting for the nodes of {', '.join(bags.robots)}", flush=True)
        player.wait_for(bags.robots)
        player.play(bags, arguments.rate)
        print("the bags have ended; stop the nodes to write their results", flush=True)
