"""From a function on tensors to kernels of one thread on memrefs: the passes `decompose` and `bufferize`."""
