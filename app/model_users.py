"""How a workflow tells the model library what rests on a model."""


class ModelUser:
    """A workflow that stores something for a model subclasses this, and puts it in `Models.users`.

    The library calls `needs` and `forget` while it holds its lock, so they must not add, activate or remove a model.
    """

    @property
    def part(self) -> str | None:
        """The part that the live model and its history belong to, if the pipeline has parts."""
        return None

    def trained_for(self, model: str) -> str | None:
        """The part that a job trained this model for."""
        return None

    async def note_trained(self, model: str, part: str | None) -> None:
        """A job that began with this part in the bin has added this model."""

    async def needs(self, model: str) -> list[str]:
        """What cannot work without the model, in words. While there is any, the model cannot be removed."""
        return []

    async def belongings(self, model: str) -> list[str]:
        """What is removed with the model, in words."""
        return []

    async def forget(self, model: str) -> None:
        """Remove the model's belongings. The model itself goes next."""
