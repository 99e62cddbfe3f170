"""Gives torch the device "cuda", in place of any that its build has.

Its tensors are CUDA tensors to all of torch, from autograd to Inductor, but their bytes are in the host. Each operator
on them runs torch's CPU kernel on those bytes.
"""
