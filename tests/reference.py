"""The criteria by brute force, on BoTorch's own posterior. Nothing here comes from the package."""

import torch
from scipy.stats import norm, qmc

FORMS = {
    "variance": lambda p: p * (1 - p),
    "misclassification": lambda p: torch.minimum(p, 1 - p),
    "entropy": lambda p: torch.special.entr(p) + torch.special.entr(1 - p),
}


def points_of(design, scenarios):
    return torch.cat([design.expand(len(scenarios), -1), scenarios], dim=1)


@torch.no_grad()
def reconditioner(model, points, batch, noise, num_paths, generator):
    """A function from standardised observations at `batch`, to paths at `points` given them."""
    joint = model.posterior(torch.cat([points, batch])).distribution
    n = len(points)
    covariance = joint.covariance_matrix.clone()
    covariance.diagonal()[n:] += noise
    values, vectors = torch.linalg.eigh(covariance)
    white = torch.randn(num_paths, len(values), dtype=torch.double, generator=generator)
    draws = white @ (vectors * values.clamp_min(0).sqrt()).T
    kriging = torch.linalg.solve(covariance[n:, n:], covariance[n:, :n])
    root = torch.linalg.cholesky(covariance[n:, n:])
    residuals = joint.mean[:n] + draws[:, :n] - draws[:, n:] @ kriging
    return lambda z: residuals + (root @ z) @ kriging


def fantasies(dim):
    if dim == 1:
        nodes = torch.linspace(-4, 4, 64, dtype=torch.double)
        return nodes[:, None], (-nodes.square() / 2).softmax(0)
    nodes = torch.tensor(norm.ppf(qmc.Sobol(dim, rng=5).random(512)))
    return nodes, torch.full((512,), 1 / 512, dtype=torch.double)


def updated_probabilities(models, limits, points, batch, summarise, noise, num_paths):
    """`summarise` of where each output holds on the paths, for each fantasy; and their weights."""
    generator = torch.Generator().manual_seed(0)
    outputs = [reconditioner(m, points, batch, noise, num_paths, generator) for m in models]
    nodes, weights = fantasies(len(models) * len(batch))
    results = []
    for node in nodes.view(len(nodes), len(models), -1):
        holds = []
        for paths_given, z, (lower, upper) in zip(outputs, node, limits.T, strict=True):
            paths = paths_given(z)
            holds.append((paths >= lower) & (paths <= upper))
        results.append(summarise(torch.stack(holds)).double().mean(0))
    return torch.stack(results), weights


def rbi_gain(models, problem, designs, scenarios, batches, noise=0.0, num_paths=20_000):
    """For each form, U_n - E[U_{n+1}] of each batch."""
    alphas = problem.alpha.values() if isinstance(problem.alpha, dict) else [problem.alpha]
    needed = torch.tensor([round(alpha * len(scenarios), 9) for alpha in alphas])

    def reliable(holds):
        together = holds if len(needed) > 1 else holds.all(0, keepdim=True)
        return (together.sum(-1) >= needed[:, None]).all(0)

    gains = {form: torch.zeros(len(batches), dtype=torch.double) for form in FORMS}
    for i, batch in enumerate(batches):
        for design in designs:
            p, weights = updated_probabilities(
                models,
                problem.limits,
                points_of(design, scenarios),
                batch,
                reliable,
                noise,
                num_paths,
            )
            for form, H in FORMS.items():
                gains[form][i] += (H(weights @ p) - weights @ H(p)) / len(designs)
    return gains


def bect_gain(models, problem, designs, scenarios, batches, num_paths):
    points = torch.cat([points_of(design, scenarios) for design in designs])
    gains = []
    for batch in batches:
        p, weights = updated_probabilities(
            models, problem.limits, points, batch, lambda holds: holds.all(0), 0.0, num_paths
        )
        gains.append((weights @ (p - weights @ p).square()).mean())
    return torch.stack(gains)
