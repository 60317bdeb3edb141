"""The square lattice's critical point, from where the Binder cumulants of three sizes cross."""

import math

import gpusw

models = [gpusw.Ising(gpusw.lattice((side, side)), beta=1) for side in (8, 16, 32)]
table = gpusw.scan(models, beta=[0.42, 0.44, 0.46], error=0.003, rng=1)
crossings = table.binder_crossings()
print(crossings.to_string(index=False))

# Small lattices cross a little away from the critical point, so the largest pair is the best.
best = crossings.iloc[-1]
critical = gpusw.Estimate(best["beta"], best["beta_error"])
print(f"critical beta {critical}; Onsager's is {math.log(1 + math.sqrt(2)) / 2:.5f}")
