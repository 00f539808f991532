"""A user's own files: a module of models, and a neighbour that it imports."""

OWN = ("pipeline", "lightgbm", "xgboost", "catboost")

FEATURES = """
import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

SMOOTHING = 1.0


class Ratios(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.typical_ = X["monthly_charges"].median()
        return self

    def transform(self, X):
        X["per_hour"] = np.log(X["monthly_charges"] / self.typical_ / (X["usage_hours"] + SMOOTHING))
        X["monthly_tickets"] = (X["contract"] == "monthly") * X["support_tickets"]
        return X
"""

MODELS = """
from features import Ratios
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler


def pipeline(last=None):
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")),
        remainder=make_pipeline(SimpleImputer(), StandardScaler()),
    )
    return make_pipeline(Ratios(), encoder, last or LogisticRegression(C=1.0))


def neighbours():
    from sklearn.neighbors import KNeighborsClassifier

    return pipeline(KNeighborsClassifier(40))


def lightgbm():
    from lightgbm import LGBMClassifier

    return LGBMClassifier(n_estimators=50, num_leaves=8)


def xgboost():
    from xgboost import XGBClassifier

    return XGBClassifier(n_estimators=30, max_depth=3)


def catboost():
    from catboost import CatBoostClassifier

    return CatBoostClassifier(iterations=30, depth=4, learning_rate=0.3)
"""


def write_models(folder):
    (folder / "features.py").write_text(FEATURES)
    (folder / "models.py").write_text(MODELS)
    return folder / "models.py"
