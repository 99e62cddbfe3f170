"""What operations on tensors share. A tensor becomes a `View`, so that what they mean on memrefs serves here too."""
