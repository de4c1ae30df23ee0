"""The example program's own checks, against a cell that says what each test wants."""

import socket
import threading

import pytest

from tests.links.urscript import Robot

EMPTY = "(8,{},0,0,0,0,0,0)"


def run(replies, touch=lambda x, y: (True, 0.04)):
    """Gives the robot and the lines that it sent. A reply of None hangs up."""
    heard, robot = [], Robot(touch)

    def serve():
        while len(heard) < len(replies):
            with listener.accept()[0] as connection, connection.makefile() as lines:
                for line in lines:
                    heard.append(line.strip())
                    if (reply := replies[len(heard) - 1]) is None:
                        break
                    connection.sendall(f"{reply}\n".encode())

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        robot.run(cell_address="127.0.0.1", cell_port=listener.getsockname()[1])
    return robot, heard


def pick(x=0.4, z_limit=0.015, request_id=1):
    return f"(1,{request_id},12,{x},-0.05,0.15,{z_limit},0.9)"


@pytest.mark.parametrize(
    ("touch", "result", "lowest"),
    [((True, 0.04), "1", 0.04), ((False, 0.04), "2", 0.039), ((False, -1), "2", 0.015)],
    ids=["vacuum", "force", "z_limit"],
)
def test_the_descent_ends_at_whichever_comes_first(touch, result, lowest):
    robot, heard = run([pick(), f"(1,12,{result})", EMPTY.format(2)], lambda x, y: touch)
    assert min(z for _, _, z in robot.path) == pytest.approx(lowest, abs=0.0002)
    assert heard[1].split()[:3] == ["outcome", "12", result]
    assert float(heard[1].split()[3]) == pytest.approx(lowest, abs=0.0002)
    assert robot.popups == ["The bin is empty. Refill it, then continue."]


def test_it_moves_sideways_only_above_the_rim():
    robot, _ = run([pick(), "(1,12,1)", EMPTY.format(2)])
    sideways = [(a, b) for a, b in zip(robot.path, robot.path[1:], strict=False) if a[:2] != b[:2]]
    assert sideways and all(point[2] >= 0.3 for move in sideways for point in move if point[1] < 0.2)


@pytest.mark.parametrize("outside", [pick(x=0.9), pick(z_limit=-0.2)])
def test_a_pick_outside_its_own_box_is_aborted_without_moving(outside):
    robot, heard = run([outside, "(1,12,3)"])
    assert heard == ["next 1", "outcome 12 3"]
    assert robot.path[-1] == [0.42, 0.3, 0.3] and len(robot.path) == 3
    assert "outside the workspace box" in robot.popups[0]


def test_it_asks_again_after_a_short_list_another_id_a_hangup_or_busy():
    robot, heard = run(["(20)", pick(request_id=5), None, "(9,1,0,0,0,0,0,0)", EMPTY.format(1)])
    assert heard == ["next 1"] * 5
    assert len(robot.path) == 3


def test_it_repeats_an_outcome_until_it_is_acknowledged():
    _, heard = run([pick(), None, "(9,12,0)", "(1,12,1)", EMPTY.format(2)])
    assert heard[1] == heard[2] == heard[3] and heard[4] == "next 2"


@pytest.mark.parametrize("status", [0, 5, 6])
def test_it_halts_on_a_status_that_waiting_will_not_mend(status):
    robot, _ = run([f"({status},1,0,0,0,0,0,0)"])
    assert "cannot pick" in robot.popups[0] and len(robot.path) == 3


def test_the_hover_check_never_descends():
    robot, _ = run([pick(z_limit=0.15)])
    assert robot.path[-1] == [0.4, -0.05, 0.15] and "Hover check" in robot.popups[0]
