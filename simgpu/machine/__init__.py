"""The machine as `isa/` describes it: targets, matrix instructions and their register layouts."""
