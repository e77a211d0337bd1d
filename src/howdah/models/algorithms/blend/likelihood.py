"""Minimizing the softmax loss of each user's candidates, by projected Gauss-Newton steps.

A logit is temperature * log(max(0, weights · signals) + base) + coefficients · features.
"""

from typing import NamedTuple

import numpy as np

from howdah.core.parallel import map_slices
from howdah.core.sparse import Array

_PENALTY = 4.0  # of the squared distance from the defaults, which decide where examples are few
_MAX_STEPS = 25
_MIN_IMPROVEMENT = 0.1
_USERS_PER_SLICE = 192


class Examples(NamedTuple):
    signals: Array  # (user, signal, candidate)
    features: Array  # (user, feature, candidate)
    labels: Array  # (user, candidate); a negative one excludes its candidate


class _Loss(NamedTuple):
    value: float
    gradient: Array
    hessian: Array


def minimize_loss(examples: Examples, defaults: Array, lower_bounds: Array) -> Array:
    def compute_total_loss(point: Array) -> _Loss:
        shift = point - defaults
        penalty = _Loss(
            _PENALTY / 2 * shift @ shift, _PENALTY * shift, _PENALTY * np.eye(len(shift))
        )
        parts = map_slices(
            lambda users: _compute_loss(Examples(*(a[users] for a in examples)), point),
            len(examples.labels),
            _USERS_PER_SLICE,
        )
        value, gradient, hessian = (
            np.sum(terms, axis=0) for terms in zip(penalty, *parts, strict=True)
        )
        return _Loss(float(value), gradient, hessian)

    point, loss, step_size = defaults, compute_total_loss(defaults), 1.0
    for _ in range(_MAX_STEPS):
        is_free, step = (point > lower_bounds) | (loss.gradient < 0), np.zeros(len(point))
        step[is_free] = np.linalg.solve(loss.hessian[is_free][:, is_free], loss.gradient[is_free])
        if step_size * step @ loss.gradient < _MIN_IMPROVEMENT:
            break
        trial = np.maximum(point - step_size * step, lower_bounds)
        if (trial_loss := compute_total_loss(trial)).value < loss.value:
            point, loss, step_size = trial, trial_loss, min(1.0, 2 * step_size)
        else:
            step_size /= 2
    return point


def _compute_loss(examples: Examples, point: Array) -> _Loss:
    """Each user has their own matrix products, which are too small for BLAS to start threads."""
    signals, features, labels = examples
    count, point = signals.shape[1], point.astype(np.float32)
    base, temperature = np.exp(np.clip(point[count], -30, 30)), point[count + 1]
    sums = point[:count] @ signals
    totals = np.maximum(sums, 0) + base
    slopes = temperature / totals
    jacobian = np.empty((len(labels), len(point), labels.shape[1]), np.float32)
    np.multiply(signals, (slopes * (sums >= 0))[:, None], out=jacobian[:, :count])
    jacobian[:, count], jacobian[:, count + 1] = base * slopes, np.log(totals)
    jacobian[:, count + 2 :] = features
    logits = point[count + 1 :] @ jacobian[:, count + 1 :]
    logits -= np.where(labels >= 0, logits, -np.inf).max(axis=1, keepdims=True)
    # The lower limit keeps the products clear of subnormal numbers, which are slow.
    shares = np.exp(np.clip(logits, -30, 0)) * (labels >= 0)
    normalizers, targets = shares.sum(axis=1, keepdims=True), np.maximum(labels, 0)
    masses = targets.sum(axis=1, keepdims=True)
    value = (targets * (np.log(normalizers) - logits)).sum(dtype=np.float64)
    shares /= normalizers
    jacobian -= jacobian @ shares[:, :, None]
    gradient = -(jacobian @ targets[:, :, None]).sum(axis=(0, 2), dtype=np.float64)
    jacobian *= np.sqrt(masses * shares)[:, None]
    hessian = (jacobian @ jacobian.transpose(0, 2, 1)).sum(axis=0, dtype=np.float64)
    return _Loss(value, gradient, hessian)
