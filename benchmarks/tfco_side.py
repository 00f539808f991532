"""TFCO's side of benchmark A, for an environment that has TensorFlow: `python tfco_side.py FOLDER SEED`."""

import sys
import time
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf
import tensorflow_constrained_optimization as tfco

STEPS, BATCH, BUDGET = 32_600, 100, 0.025


def train(data, seed, hidden_units=0, champion=None):
    """Return the scores on the training and the test rows, and the seconds that the steps took."""
    tf.reset_default_graph()
    tf.set_random_seed(seed)
    features = tf.placeholder(tf.float32, (None, data["train"].shape[1]))
    labels, old = tf.placeholder(tf.float32, (None, 1)), tf.placeholder(tf.float32, (None, 1))
    hidden = tf.layers.dense(features, hidden_units, tf.nn.relu) if hidden_units else features
    scores = tf.layers.dense(hidden, 1)
    constraints = [] if champion is None else [tfco.error_rate(tfco.rate_context(scores, old)) <= BUDGET]
    problem = tfco.RateMinimizationProblem(tfco.error_rate(tfco.rate_context(scores, labels)), constraints)
    step = tfco.LagrangianOptimizerV1(tf.train.AdamOptimizer(0.01)).minimize(problem)

    matrix, target = data["train"], data["labels"].reshape(-1, 1).astype(np.float32)
    decided = target if champion is None else (champion > 0).reshape(-1, 1).astype(np.float32)
    order = np.random.default_rng(seed).permutation(len(matrix))
    with tf.Session() as session:
        session.run([tf.global_variables_initializer(), tf.local_variables_initializer()])
        started = time.perf_counter()
        for number in range(STEPS):
            rows = order.take(np.arange(number * BATCH, (number + 1) * BATCH), mode="wrap")
            session.run(step, {features: matrix[rows], labels: target[rows], old: decided[rows]})
        seconds = time.perf_counter() - started
        return *(session.run(scores, {features: data[part]}).ravel() for part in ("train", "test")), seconds


if __name__ == "__main__":
    tf.disable_v2_behavior()
    folder, seed = Path(sys.argv[1]), int(sys.argv[2])
    data = dict(np.load(folder / "adult.npz"))
    network_train, network_test, _ = train(data, seed, hidden_units=10)
    linear_train, linear_test, seconds = train(data, seed, champion=network_train)
    np.savez(
        folder / f"{seed}.npz",
        network_train=network_train,
        network_test=network_test,
        linear_train=linear_train,
        linear_test=linear_test,
        seconds=seconds,
    )
