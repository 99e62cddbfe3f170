"""What the matrix cores compute.

`steps` says how each generation adds a few products to the accumulator, in the vector language of `..simd`. `tiles`
compiles the loops around a step, which `gathers` feeds. `matrices` and `registers` tell those loops, through `plans`,
where the elements lie.
"""
