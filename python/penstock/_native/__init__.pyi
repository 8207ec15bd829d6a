from . import dataset as dataset

__all__ = ["__version__", "dataset"]
__version__: str
