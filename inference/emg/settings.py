"""The keys of an emg pipeline's table in cell.toml."""

from pydantic import Field

from cellsense.inference.pipeline import PipelineSettings


class EmgSettings(PipelineSettings):
    learn_habits: bool = True
    """Sharpen the answers by learning, without cues, how the present wearer's gestures look."""
    generate_every_s: float = Field(1.0, ge=0.2, le=2.5)
    """How often the newest signal is completed while someone takes NAME.generated."""
