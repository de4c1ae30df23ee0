from cellsense.core.assets import STATIC, TEMPLATES
from cellsense.kinds import ros
from cellsense.kinds.kind import Kind
from cellsense.kinds.layout import Layout, Value, at, real

COLUMNS = ("x", "y", "confidence", "visible")

KIND = Kind(
    pipeline="cellsense.inference.points.pipeline:PointsPipeline",
    title="Keypoints",
    workflow="cellsense.app.workflows.points.workflow:Workflow",
    layout=Layout(
        (
            Value("plausible", "INT", "1 if the subject can take this placement"),
            Value("count", "INT", "How many points follow, in the model's order", lambda result: len(result["points"])),
        ),
        "points",
        (
            real("x_px", "In the picture; a guess unless visible", 2, at("x")),
            real("y_px", "In the picture", 2, at("y")),
            real("confidence", "0 to 1", 3),
            Value("visible", "INT", "1 if seen"),
        ),
    ),
    first_register=500,
    ros={
        "plausible": ros.plain("Bool", at("plausible")),
        "pixels": ros.table(COLUMNS, lambda result: [[point[key] for key in COLUMNS] for point in result["points"]]),
    },
    scripts=STATIC / "js/points",
    templates=TEMPLATES / "points",
    train="cellsense.training.points.train:train",
    evaluate="cellsense.training.points.evaluate:evaluate",
    simulate="cellsense.simulator.points.dataset:simulate",
)
