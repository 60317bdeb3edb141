"""The posterior of a Potts model's beta, given one image, by the exchange algorithm.

The likelihood's ln Z is unknown. An exact sample at each proposed beta cancels it from the
acceptance ratio; an approximate sample would bias the posterior.
"""

import numpy as np

import gpusw

TRUE_BETA, PRIOR, STEP = 0.8, (0, 1.2), 0.1

rng = np.random.default_rng(1)
model = gpusw.Potts(gpusw.lattice((16, 16), boundary="free"), q=3, beta=TRUE_BETA)
observed = model.energy(gpusw.sample(model, 1, rng=rng).spins[0])

beta, chain = 0.6, []
for _ in range(1500):
    proposed = rng.normal(beta, STEP)
    if PRIOR[0] < proposed < PRIOR[1]:
        image = gpusw.sample(model.with_beta(proposed), 1, rng=rng, method="bond-heat-bath")
        if np.log(rng.random()) < (proposed - beta) * (model.energy(image.spins[0]) - observed):
            beta = proposed
    chain.append(beta)

posterior = np.array(chain[100:])
print(f"beta is {posterior.mean():.2f} ± {posterior.std():.2f}; the image was made at {TRUE_BETA}")
