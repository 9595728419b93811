"""Writes bessel.onnx: a PyTorch model with a function that ONNX has no op for."""

import pathlib

import torch


def bessel(x: torch.Tensor) -> torch.Tensor:
    if torch.onnx.is_in_onnx_export():
        return torch.onnx.ops.symbolic("example::Bessel", [x], {"order": 1}, dtype=x.dtype, shape=x.shape, version=1)
    return torch.special.bessel_j1(x)


class Model(torch.nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.first, self.second = torch.nn.Linear(3, 4), torch.nn.Linear(4, 2)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.second(bessel(self.first(x)))


def main() -> None:
    torch.manual_seed(0)
    model, x = Model().eval(), torch.tensor([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]])
    print(model(x))
    program = torch.onnx.export(model, (x,), input_names=["x"], output_names=["y"], dynamic_shapes=[{0: "batch"}])
    for node in program.model.graph:
        node.metadata_props.clear()  # the paths of the source files
    program.save(pathlib.Path(__file__).with_name("bessel.onnx"))


if __name__ == "__main__":
    main()
