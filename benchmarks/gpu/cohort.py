"""Generated features, confounders and targets, from numpy alone."""

import numpy as np


def draw(rows, columns, link="logit"):
    """Features, confounder terms, and a target as the last layer takes it for this `link`.

    The features are like a wide network's pooled ones: rectified mixtures of factors of falling
    size. Age, sex and site move some factors, and age and sex also affect the target directly.
    """
    random = np.random.default_rng(0)
    age, sex = random.normal(size=rows), random.integers(2, size=rows)
    site = random.integers(4, size=rows)
    factors = random.normal(size=(rows, 256))
    factors[:, :12] += np.c_[age, sex, site == 0] @ random.normal(size=(3, 12)) / 2
    loadings = random.normal(size=(256, columns)) / np.arange(1, 257)[:, None] ** 0.75
    features = (factors @ loadings + 0.2 * random.normal(size=(rows, columns))).clip(0)
    effect = factors[:, :32] @ random.normal(size=32)
    margin = 1.5 * effect / effect.std() + 0.7 * age + 0.5 * sex - 1
    bends = (age[:, None] - np.linspace(-1.5, 1.5, 4)).clip(0)
    terms = np.c_[age, bends, sex, site[:, None] == [1, 2, 3]]
    latent = margin + random.logistic(size=rows)
    targets = {
        "identity": latent,
        "logit": latent > 0,
        "log": random.poisson(np.exp(margin / 2)),
        "softmax": np.eye(3)[np.digitize(latent, [-2, 0])],
        "cumulative": latent[:, None] > [-2, 0, 1],
    }
    return features, terms, targets[link].astype(float)
