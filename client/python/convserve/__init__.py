"""Client for convserve: batched conv2d, unfold and activations over gRPC.

with convserve.Client("localhost:50051") as client:
    edges = client.conv2d(image, weight, padding="same", activation="relu")
"""

from convserve._attributes import Activation
from convserve._client import AsyncClient, Client
from convserve._error import Error
from convserve._graph import Graph
from convserve._picture import Class, Picture
from convserve._reports import Model, ServerInfo, Stats, TensorSpec
from convserve._tensor import Handle, Value

__all__ = [
    "Activation",
    "AsyncClient",
    "Class",
    "Client",
    "Error",
    "Graph",
    "Handle",
    "Model",
    "Picture",
    "ServerInfo",
    "Stats",
    "TensorSpec",
    "Value",
]
__version__ = "0.1.0"
