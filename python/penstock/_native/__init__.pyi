from . import dataset as dataset
from . import function as function
from . import graph as graph

__all__ = ["__version__", "dataset", "function", "graph"]
__version__: str
