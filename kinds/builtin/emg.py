from cellsense.core.assets import STATIC, TEMPLATES
from cellsense.kinds import ros
from cellsense.kinds.kind import Kind
from cellsense.kinds.layout import Layout, Value, at, real, word

INTENTS = {"relax": 1, "open": 2, "close": 3}
INTENT = word("intent", INTENTS)

KIND = Kind(
    pipeline="cellsense.inference.emg.pipeline:EmgPipeline",
    title="Muscles",
    workflow="cellsense.app.workflows.emg.workflow:Workflow",
    layout=Layout((INTENT, *(real(f"p_{name}", "Probability", 4, at("probabilities", name)) for name in INTENTS))),
    first_register=400,
    companion_layouts={
        "generated": Layout(
            (INTENT, Value("count", "INT", "How many rows follow", lambda result: len(result["samples"]))),
            "samples",
            tuple(real(f"emg{index}", "Envelope", 1, at(index)) for index in range(8)),
        )
    },
    ros={
        "intent": ros.plain("String", at("intent")),
        "probabilities": ros.table(list(INTENTS), lambda result: [[result["probabilities"][name] for name in INTENTS]]),
    },
    commands={
        "adapt": ("Fit the emg model to one wearer.", "cellsense.app.cli.emg:adapt"),
        "generate": ("Complete a prompt of EMG.", "cellsense.app.cli.emg:generate"),
    },
    scripts=STATIC / "js/emg",
    templates=TEMPLATES / "emg",
    train="cellsense.training.emg.train:train",
    evaluate="cellsense.training.emg.evaluate:evaluate",
    simulate="cellsense.simulator.emg.dataset:simulate",
)
