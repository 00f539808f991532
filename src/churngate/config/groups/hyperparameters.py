"""The settings of each kind of model."""

from pydantic import Field

from churngate.config.strict import Group, Share, Strict


class Trees(Strict):
    """Histogram gradient boosting."""

    max_iter: int = Field(300, ge=1, description="Most trees in each fit; it stops when held-out rows stop gaining.")
    learning_rate: float = Field(0.1, gt=0, description="Weight of each tree.")
    max_leaf_nodes: int = Field(16, ge=2, description="Most leaves in a tree.")
    max_depth: int | None = Field(None, ge=1, description="Greatest depth of a tree.")
    min_samples_leaf: int = Field(20, ge=1, description="Fewest rows in a leaf.")
    l2_regularization: float = Field(10.0, ge=0, description="Penalty on leaf values.")
    max_features: Share = Field(1.0, gt=0, le=1, description="Share of the columns that each split sees.")


class Linear(Strict):
    """Logistic regression."""

    C: float = Field(1.0, gt=0, description="Inverse strength of the L2 penalty.")
    max_iter: int = Field(300, ge=1, description="Most solver steps.")


class Forest(Strict):
    """A random forest."""

    n_estimators: int = Field(100, ge=1, description="Number of trees.")
    max_depth: int | None = Field(None, ge=1, description="Greatest depth of a tree.")
    min_samples_leaf: int = Field(5, ge=1, description="Fewest rows in a leaf.")
    max_features: Share | None = Field(
        None, gt=0, le=1, description="Share of the columns that each split sees; by default their square root."
    )


class Network(Strict):
    """A neural network with one hidden layer."""

    hidden_units: int = Field(10, ge=1, description="ReLU units in the hidden layer of each fit.")
    alpha: float = Field(10.0, ge=0, description="Strength of the L2 penalty.")
    max_iter: int = Field(150, ge=1, description="Most solver steps.")


class Booster(Strict):
    """What LightGBM and XGBoost share. The keys have the names of their scikit-learn classes' parameters."""

    n_estimators: int = Field(1000, ge=1, description="Most trees in each fit.")
    early_stopping_rounds: int = Field(30, ge=0, description="Trees without a gain before it stops; 0 never stops.")
    learning_rate: float = Field(0.05, gt=0, description="Weight of each tree.")
    min_child_weight: float | None = Field(None, ge=0, description="Least sum of second derivatives in a leaf.")
    subsample: Share = Field(1.0, gt=0, le=1, description="Share of the rows that each tree sees.")
    colsample_bytree: Share = Field(1.0, gt=0, le=1, description="Share of the columns that each tree sees.")
    reg_alpha: float = Field(0.0, ge=0, description="L1 penalty on leaf values.")
    reg_lambda: float = Field(5.0, ge=0, description="L2 penalty on leaf values.")
    max_bin: int | None = Field(None, ge=2, description="Most bins for a column of numbers.")


class LightGBM(Booster):
    """LightGBM's boosted trees."""

    num_leaves: int = Field(16, ge=2, le=131_072, description="Most leaves in a tree.")
    max_depth: int | None = Field(None, ge=-1, description="Greatest depth of a tree.")
    min_child_samples: int = Field(20, ge=1, description="Fewest rows in a leaf.")
    min_split_gain: float = Field(0.0, ge=0, description="Least gain for which a leaf is split.")


class XGBoost(Booster):
    """XGBoost's boosted trees."""

    max_depth: int = Field(4, ge=1, description="Greatest depth of a tree.")
    max_leaves: int | None = Field(None, ge=0, description="Most leaves in a tree.")
    gamma: float = Field(0.0, ge=0, description="Least gain for which a leaf is split.")


class Hyperparameters(Group):
    """A table for each kind of model."""

    heading, in_digest = "Hyperparameters", True

    trees: Trees = Field(default_factory=Trees)
    linear: Linear = Field(default_factory=Linear)
    forest: Forest = Field(default_factory=Forest)
    network: Network = Field(default_factory=Network)
    lightgbm: LightGBM = Field(default_factory=LightGBM)
    xgboost: XGBoost = Field(default_factory=XGBoost)
