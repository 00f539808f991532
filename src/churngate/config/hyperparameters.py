"""The settings of each kind of model."""

from pydantic import Field

from churngate.config.strict import Strict


class Trees(Strict):
    """Histogram gradient boosting."""

    max_iter: int = Field(300, ge=1, description="Most trees; boosting stops when held-back rows stop gaining.")
    learning_rate: float = Field(0.1, gt=0, description="Weight of each tree.")
    max_leaf_nodes: int = Field(16, ge=2, description="Most leaves in a tree.")
    max_depth: int | None = Field(None, ge=1, description="Greatest depth of a tree.")
    min_samples_leaf: int = Field(20, ge=1, description="Fewest rows in a leaf.")
    l2_regularization: float = Field(5.0, ge=0, description="Penalty on leaf values.")


class Linear(Strict):
    """Logistic regression."""

    C: float = Field(1.0, gt=0, description="Inverse strength of the L2 penalty.")
    max_iter: int = Field(300, ge=1, description="Most solver steps.")


class Forest(Strict):
    """A random forest."""

    n_estimators: int = Field(100, ge=1, description="Number of trees.")
    max_depth: int | None = Field(None, ge=1, description="Greatest depth of a tree.")
    min_samples_leaf: int = Field(5, ge=1, description="Fewest rows in a leaf.")


class Network(Strict):
    """A neural network with one hidden layer."""

    hidden_units: int = Field(10, ge=1, description="ReLU units in the hidden layer.")
    alpha: float = Field(10.0, ge=0, description="Strength of the L2 penalty.")
    max_iter: int = Field(150, ge=1, description="Most solver steps.")
