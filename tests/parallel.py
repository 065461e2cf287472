"""Work that a team's other processes must be able to import."""

from itertools import product

from support import trainer


def quiet_tuner(task, method, backend):
    """Without dropout, which differs from process to process."""
    tuner = method.learner(task, trainer(backend=backend), 1)
    network = tuner.model.network.eval()
    network.train = lambda: network
    return tuner


def first_gradients(task, methods, backends):
    found = {}
    for backend, method in product(backends, methods):
        tuner = quiet_tuner(task, method, backend)
        tuner.update(0)
        found[backend, type(method)] = [
            parameter.grad for parameter in tuner.model.network.parameters()
        ]
    return found
