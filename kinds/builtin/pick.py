from cellsense.core.assets import STATIC, TEMPLATES
from cellsense.kinds import ros
from cellsense.kinds.kind import Kind
from cellsense.kinds.layout import REQUEST_ID, Call, Layout, Reader, Value, at, real, word

PICK_RESULTS = {"success": 1, "fail": 2, "aborted": 3}
PICK_RESULT = word("result", PICK_RESULTS)
PICK_ID = Value("pick_id", "DINT", "Names the pick in `outcome`")


def _best(*path: str | int) -> Reader:
    return lambda result: at("candidates", 0, *path)(result) if result["candidates"] else None


def _pixels(result: ros.Json) -> list[list[float]]:
    return [[*each["pixel"], each["score"]] for each in result["candidates"]]


def _aims(result: ros.Json) -> list[list[float]]:
    located = [each for each in result["candidates"] if each["x_mm"] is not None]
    return [[each["x_mm"] / 1000, each["y_mm"] / 1000, each["score"]] for each in located]


KIND = Kind(
    pipeline="cellsense.inference.pick.pipeline:PickPipeline",
    title="Bin",
    workflow="cellsense.app.workflows.pick.workflow:Workflow",
    layout=Layout(
        (
            Value("candidates", "INT", "How many; the best follows", lambda result: len(result["candidates"])),
            Value("located", "INT", "1 if it has millimetres", lambda result: _best("x_mm")(result) is not None),
            real("x_px", "In the picture", 1, _best("pixel", 0)),
            real("y_px", "In the picture", 1, _best("pixel", 1)),
            real("score", "Chance of success, 0 to 1", 4, _best("score")),
            real("x_mm", "For display only: move by `next`", 2, _best("x_mm")),
            real("y_mm", "For display only", 2, _best("y_mm")),
        )
    ),
    first_register=300,
    calls={
        # `outcome` comes first: a PLC that triggers both in one write must not be sent to the spot that just failed.
        "outcome": Call(
            arguments=(PICK_ID, PICK_RESULT),
            optional=(real("contact_z_mm", "The height at which the cup touched", 2),),
            reply=(PICK_ID, PICK_RESULT),
        ),
        "next": Call(
            arguments=(REQUEST_ID,),
            reply=(
                REQUEST_ID,
                PICK_ID,
                real("x_mm", "In the robot's base frame", 2),
                real("y_mm", "In the robot's base frame", 2),
                real("z_start_mm", "Move over the spot at this height, then descend", 2),
                real("z_limit_mm", "Give up at this height", 2),
                real("score", "Chance of success, 0 to 1", 4),
            ),
        ),
    },
    ros={"pixels": ros.table(("x", "y", "score"), _pixels), "aims": ros.table(("x", "y", "score"), _aims)},
    commands={"calibrate": ("Calibrate a lens from chessboard photos.", "cellsense.app.cli.pick:calibrate")},
    scripts=STATIC / "js/pick",
    templates=TEMPLATES / "pick",
    train="cellsense.training.pick.train:train",
    evaluate="cellsense.training.pick.evaluate:evaluate",
    simulate="cellsense.simulator.pick.dataset:simulate",
)
