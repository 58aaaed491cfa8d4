"""The forward pass of any PyTorch module. Only this folder needs PyTorch to be imported."""
