"""The drop-in for torch.utils._pytree. Begin with nodes, registry and flatten."""
