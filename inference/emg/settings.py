"""The keys of an emg pipeline's table in cell.toml."""

from pydantic import Field

from cellsense.inference.pipeline import PipelineSettings


class EmgSettings(PipelineSettings):
    learn_habits: bool = True
    """Sharpen the answers by learning, without cues, where the band sits and how the wearer's gestures look."""
    counts_per_unit: float | None = Field(None, gt=0)
    """Lets the model for any wearer serve another ring of eight channels: a firm grip should come to about 50 RMS."""
    generate_every_s: float = Field(1.0, ge=0.2, le=2.5)
    """How often the newest signal is completed while someone takes NAME.generated."""
