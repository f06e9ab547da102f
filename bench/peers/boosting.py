"""Gradient boosting on the hand-encoded columns that bench/accounts.py writes."""

import json
import sys

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import TargetEncoder


def main() -> None:
    data = np.load(sys.argv[1])
    columns, categories, labels = data["columns"], data["categories"][:, None], data["labels"]
    train, test = data["splits"] == "train", data["splits"] == "test"
    # fit_transform() cross-fits, so a row's own label does not enter its features.
    encoder = TargetEncoder(smooth=4.0, random_state=0)
    train_features = np.column_stack(
        [columns[train], encoder.fit_transform(categories[train], labels[train])]
    )
    test_features = np.column_stack([columns[test], encoder.transform(categories[test])])
    model = HistGradientBoostingClassifier(max_iter=500, early_stopping=True, random_state=0)
    model.fit(train_features, labels[train])
    print(json.dumps({"roc_auc": roc_auc_score(labels[test], model.predict_proba(test_features)[:, 1])}))


if __name__ == "__main__":
    main()
