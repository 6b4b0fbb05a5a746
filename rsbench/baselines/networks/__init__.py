"""The networks."""

from rsbench.baselines.architectures import MimoShape, Shape, SrnShape
from rsbench.baselines.networks.base import Context, Network
from rsbench.baselines.networks.ebokehnet import EBokehNet
from rsbench.baselines.networks.mimo_unet import MimoUnet
from rsbench.baselines.networks.srn import Srn

__all__ = ["Context", "Network", "build_network"]


def build_network(shape: Shape) -> Network:
    if isinstance(shape, SrnShape):
        return Srn(shape)
    return MimoUnet(shape) if isinstance(shape, MimoShape) else EBokehNet(shape)
