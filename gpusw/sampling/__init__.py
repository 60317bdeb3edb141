"""From a model to samples: the choice of method, the driver, and the result."""
