"""Operations on tensors. A tensor decodes to a `View`, so that what an operation means on memrefs serves here too."""
