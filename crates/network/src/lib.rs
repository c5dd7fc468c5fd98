//! Runs ONNX networks on the simulated EPU.
